"""The launches that a GPU refuses. kernels/emulator/supervisor/launch.h holds a host function to the same."""

import operator
from math import prod
from typing import Any

Shape3 = tuple[int, int, int]

MOST_THREADS = 1024
LARGEST_BLOCK, LARGEST_GRID = (1024, 1024, 64), (2**31 - 1, 65_535, 65_535)
DEFAULT_SHARED_BYTES, MOST_SHARED_BYTES = 48 * 1024, 227 * 1024


def three_extents(what: str, given: Any) -> Shape3:
    try:
        extents = [operator.index(extent) for extent in (given if hasattr(given, "__len__") else (given,))]
    except TypeError:
        extents = []
    if not 1 <= len(extents) <= 3:
        raise TypeError(f"the {what} must be one to three integers, not {given!r}")
    x, y, z = (*extents, 1, 1)[:3]
    return x, y, z


def why_refused(grid: Shape3, block: Shape3) -> str | None:
    for what, extents, largest in (("grid", grid, LARGEST_GRID), ("block", block, LARGEST_BLOCK)):
        for axis, extent, most in zip("xyz", extents, largest, strict=True):
            if not 1 <= extent <= most:
                return f"{what}.{axis} is {extent:,}, and must be from 1 to {most:,}"
    if prod(block) > MOST_THREADS:
        return f"a block of {block} has {prod(block):,} threads, and may have {MOST_THREADS:,}"
    return None


def byte_count(what: str, given: Any) -> int:
    try:
        count = operator.index(given)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {given!r}") from None
    if not 0 <= count <= MOST_SHARED_BYTES:
        raise ValueError(f"{what} is {count:,}, but a block's shared memory is from 0 to {MOST_SHARED_BYTES:,} bytes")
    return count
