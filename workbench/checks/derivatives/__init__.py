"""Verdicts on gradients, against reference rules and finite differences."""
