"""Compiles and launches kernels, ours and users', on a `Device`: an NVIDIA GPU or the emulator.

Imports point down this list: magic; module; costs; emulator/, nvidia/ and views; device; program and packing;
source/ and limits.
"""
