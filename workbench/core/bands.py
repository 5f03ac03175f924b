"""Arithmetic on diagonals. Diagonal d holds the entries with column − row = d."""

from typing import TypeAlias

from workbench.core.arrays import Shape

Offsets: TypeAlias = int | tuple[int, int]
"""One diagonal, or a band `(low, high)`."""

BEYOND = 2**31 - 1
"""An offset that no matrix reaches."""


def band_of(k: Offsets) -> tuple[int, int]:
    return (k, k) if isinstance(k, int) else k


def kept_band(lower: int, upper: int) -> tuple[int, int]:
    """From counts of diagonals, in which −1 means all."""
    return -BEYOND if lower < 0 else -lower, BEYOND if upper < 0 else upper


def stack_shape(matrix: Shape, k: Offsets) -> Shape:
    """`(length,)` for one diagonal; for a band, `(diagonals, the longest one's length)`."""
    (rows, columns), (low, high) = matrix, band_of(k)
    nearest = min(max(0, low), high)
    length = max(min(rows + min(nearest, 0), columns - max(nearest, 0)), 0)
    return (length,) if isinstance(k, int) else (high - low + 1, length)
