"""One adapter for each array library. Everything above sees only NumPy's arrays."""
