"""Mutation testing of kernels/cuda: how many faults, made by rule, does `verify` find? See docs/mutants.md."""
