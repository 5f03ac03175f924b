"""Requests that are refused at once, before anything is allocated."""

from collections.abc import Callable, Iterable
from math import prod

import numpy as np

from workbench.core.arrays import Shape

MAX_DIMENSION = 2**31 - 1
NOT_WORTH_ASKING_BYTES = 2**26


def check_dimensions(shapes: Iterable[Shape]) -> None:
    for shape in shapes:
        if shape and max(shape) > MAX_DIMENSION:
            raise ValueError(
                f"shape {shape} has a dimension of {max(shape)}, above the limit of {MAX_DIMENSION} (2³¹ − 1)"
            )


def total_bytes(arrays: Iterable[tuple[Shape, np.dtype]]) -> int:
    return sum(prod(shape) * dtype.itemsize for shape, dtype in arrays)


def check_memory(what: str, arrays: Iterable[tuple[Shape, np.dtype]], available: Callable[[], int]) -> None:
    needed = total_bytes(arrays)
    if needed > NOT_WORTH_ASKING_BYTES and needed > (free := available()):
        raise MemoryError(
            f"{what} needs at least {needed / 2**30:,.1f} GiB ({needed} bytes), and {free / 2**30:,.1f} GiB are free"
        )
