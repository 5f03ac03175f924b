"""Kernels on the host: compiled by its C++ compiler, and run with a fiber for each thread."""
