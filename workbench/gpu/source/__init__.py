"""Turns a .cu file, as people write them, into the part of it that one function needs."""
