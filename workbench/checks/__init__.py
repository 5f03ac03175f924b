"""Verdicts: error over the error that a correct implementation may make. No check knows an operation by name."""
