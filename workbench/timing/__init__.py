"""Throughput: contenders are checked, then timed in turn, and set against the machine's roofline."""
