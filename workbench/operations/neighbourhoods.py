"""Which entries of a result are made of terms of like size, so that each may be held to the others' scale."""

from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import Shape


class Neighbourhoods:
    """An entry's neighbours are those of its row, along the last axis.

    But the last axis of a reduction's result is a batch, in which a large item must not hide a small one. There the
    neighbours are the entries whose inputs are of about the same size.
    """

    def __init__(self, shape: Shape, inputs: Sequence[np.ndarray]) -> None:
        self._binades: np.ndarray | None = None
        sizes = [size for x in inputs if (size := _reduced_to(shape, x)) is not None]
        if sizes and sizes[0].size and not any(x.shape == shape for x in inputs):
            binades = sum(np.log2(np.maximum(size, np.finfo(float).smallest_normal)) for size in sizes)
            self._binades = np.ravel(binades - np.min(binades)).astype(int)

    def mean(self, sizes: np.ndarray) -> np.ndarray:
        """The mean over each entry's neighbours, in a shape that broadcasts against the result."""
        if not sizes.ndim or not sizes.size:
            return sizes
        if self._binades is None:
            return (sizes / sizes.shape[-1]).sum(axis=-1, keepdims=True)
        totals, counts = (
            np.convolve(np.bincount(self._binades, weights), np.ones(3))[self._binades + 1]
            for weights in (sizes.ravel() / sizes.size, None)
        )
        return (totals / counts * sizes.size).reshape(sizes.shape)


def _reduced_to(shape: Shape, x: np.ndarray) -> np.ndarray | None:
    """The largest entry of x behind each entry of a result, if the result's shape is that of x less some axes."""
    wanted, summed = [n for n in shape if n != 1], []
    for axis, extent in enumerate(x.shape):
        if wanted and extent == wanted[0]:
            wanted.pop(0)
        elif extent != 1:
            summed.append(axis)
    if wanted or not summed:
        return None
    return np.max(abs(x), axis=tuple(summed), where=np.isfinite(x), initial=0).reshape(shape)
