"""Working through a batch in pieces, so that temporaries stay in cache and do not grow with it."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from workbench import dtypes
from workbench.arrays import Shape, broadcast_axes, broadcast_shapes

PIECE_BYTES = 2**21
LEAST_ITEMS = 32
"""Enough to fill the lanes of two threads."""

Where = tuple[slice, ...]


def pieces(batch: Shape, item_bytes: int) -> Iterator[Where]:
    """Slices of every batch axis, which together cover the batch in order."""
    items = max(PIECE_BYTES // max(item_bytes, 1), LEAST_ITEMS if item_bytes <= PIECE_BYTES // 16 else 1)
    if prod(batch) <= items:
        yield (slice(None),) * len(batch)
        return
    axis = next(axis for axis in range(len(batch)) if prod(batch[axis + 1 :]) <= items)
    step, rest = items // prod(batch[axis + 1 :]), (slice(None),) * (len(batch) - axis - 1)
    for index in np.ndindex(batch[:axis]):
        for first in range(0, batch[axis], step):
            yield (*(slice(i, i + 1) for i in index), slice(first, first + step), *rest)


def part(x: np.ndarray, rank: int, where: Where) -> np.ndarray:
    """What a piece of the batch sees of an array that is broadcast to it. `rank` axes make one item."""
    own = where[len(where) - (x.ndim - rank) :]
    index: list[Any] = [slice(None) if extent == 1 else cut for extent, cut in zip(x.shape, own, strict=False)]
    return x[*index, ...]


def batch_of(arrays: Sequence[np.ndarray], ranks: Sequence[int]) -> Shape:
    return broadcast_shapes(*(x.shape[: x.ndim - rank] for x, rank in zip(arrays, ranks, strict=True)))


def item_bytes(arrays: Sequence[np.ndarray], ranks: Sequence[int]) -> int:
    return max(prod(x.shape[x.ndim - rank :]) * x.itemsize for x, rank in zip(arrays, ranks, strict=True))


def fill(out: np.ndarray, function: Callable[..., np.ndarray], inputs: Sequence[np.ndarray], rank: int) -> np.ndarray:
    """`out[...] = function(*inputs)`, where `rank` axes make one item of each."""
    batch = out.shape[: out.ndim - rank]
    for where in pieces(batch, 4 * item_bytes([out, *inputs], [rank] * (1 + len(inputs)))):
        part(out, rank, where)[...] = function(*(part(x, rank, where) for x in inputs))
    return out


def sum_to(x: np.ndarray, shape: Shape) -> np.ndarray:
    """In double precision, since along a leading axis NumPy adds term by term."""
    axes = tuple(broadcast_axes(x.shape, shape))
    return np.asarray(x.sum(axis=axes, dtype=dtypes.lifted(x.dtype))).reshape(shape)
