"""One record for each operation: its contract, reference, gradient rule and test ratios. None knows a backend."""
