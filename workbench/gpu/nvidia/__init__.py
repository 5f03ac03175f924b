"""Kernels on an NVIDIA card: compiled by NVRTC, and launched through CuPy."""
