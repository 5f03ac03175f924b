"""Working through a batch in pieces, so that temporaries stay in cache and do not grow with it."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import ceil, prod
from typing import Any

import numpy as np

from workbench.backends.cpu.threads import allowed_threads, side_by_side
from workbench.core import dtypes
from workbench.core.arrays import Shape, broadcast_axes, broadcast_shapes
from workbench.operations.step import Step

PIECE_BYTES = 2**21
"""The size of a piece of the largest array, chosen so that its temporaries stay in cache."""
BYTES_FOR_A_THREAD = 2**22
"""A thread is started only for at least this much work."""
LEAST_ITEMS = 32
"""A piece of small items has at least this many, which is enough to fill the vector lanes of two threads."""

Piece = tuple[slice, ...]
"""A piece of a batch, as a slice of each batch axis."""


def pieces(batch: Shape, item_bytes: int, piece_bytes: int | None = None) -> Iterator[Piece]:
    """Yields pieces that together cover the batch, in order."""
    are_small = item_bytes <= PIECE_BYTES // 16  # then the least number of items overfills a piece at most twice
    items = max((piece_bytes or PIECE_BYTES) // max(item_bytes, 1), LEAST_ITEMS if are_small else 1)
    if prod(batch) <= items:
        yield (slice(None),) * len(batch)
        return
    axis = next(axis for axis in range(len(batch)) if prod(batch[axis + 1 :]) <= items)
    step, rest = items // prod(batch[axis + 1 :]), (slice(None),) * (len(batch) - axis - 1)
    for index in np.ndindex(batch[:axis]):
        for first in range(0, batch[axis], step):
            yield (*(slice(i, i + 1) for i in index), slice(first, first + step), *rest)


def part(x: np.ndarray, rank: int, piece: Piece) -> np.ndarray:
    """Returns the view of x for one piece of the batch that x is broadcast to. `rank` axes make one item."""
    own = piece[len(piece) - (x.ndim - rank) :]
    index: list[Any] = [slice(None) if extent == 1 else cut for extent, cut in zip(x.shape, own, strict=False)]
    return x[*index, ...]


def batch_of(arrays: Sequence[np.ndarray], ranks: Sequence[int]) -> Shape:
    return broadcast_shapes(*(x.shape[: x.ndim - rank] for x, rank in zip(arrays, ranks, strict=True)))


def item_bytes(arrays: Sequence[np.ndarray], ranks: Sequence[int]) -> int:
    return max(prod(x.shape[x.ndim - rank :]) * x.itemsize for x, rank in zip(arrays, ranks, strict=True))


def write(
    function: Callable[..., object],
    out: np.ndarray,
    inputs: Sequence[np.ndarray],
    rank: int,
    *,
    one_pass: bool = False,
    threaded: bool = True,
) -> np.ndarray:
    """Has `function(out, *inputs)` fill each piece of `out`, where `rank` axes make one item.

    NumPy releases the GIL, and one core cannot draw all of the memory's bandwidth, so a long batch is shared among
    threads. With `one_pass`, the function has no temporaries to keep in cache, so each thread's share is one piece.
    """
    arrays, batch = [out, *inputs], out.shape[: out.ndim - rank]
    size = item_bytes(arrays, [rank] * len(arrays))
    total = size * prod(batch)
    threads = min(allowed_threads(), total // BYTES_FOR_A_THREAD) if threaded and total > BYTES_FOR_A_THREAD else 1
    if total <= PIECE_BYTES or (one_pass and threads == 1):
        function(*arrays)
        return out

    def work(share: list[Piece]) -> None:
        for piece in share:
            function(*(part(x, rank, piece) for x in arrays))

    every = list(pieces(batch, size, total // threads + size if one_pass else None))
    length = ceil(len(every) / threads)
    side_by_side([functools.partial(work, every[first : first + length]) for first in range(0, len(every), length)])
    return out


def by_reference(step: Step, options: Mapping[str, Any]) -> Callable[..., None]:
    """Returns a function for `write` that fills a piece by the step's reference."""
    return lambda out, *inputs: np.copyto(out, step.reference(*inputs, **options)[0])


def sum_to(x: np.ndarray, shape: Shape) -> np.ndarray:
    """Sums over the broadcast axes in double precision, since along a leading axis NumPy adds term by term."""
    axes = tuple(broadcast_axes(x.shape, shape))
    return np.asarray(x.sum(axis=axes, dtype=dtypes.lifted(x.dtype))).reshape(shape)
