"""Which entries of a result are made of terms of like size, so that each may be held to the others' scale."""

from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import Shape

MOST_PROMINENT = 8
"""An input that stands out further from its row is more likely a mask than a term."""


class Neighbourhoods:
    """An entry's neighbours are those of its row, along the last axis. A row's peers have inputs of about its size.

    The last axis of a reduction's result is a batch, in which a large item must not hide a small one. There each entry
    is a row of its own, and its peers are its neighbours. The entries marked `apart` are nobody's neighbours.
    """

    def __init__(self, shape: Shape, inputs: Sequence[np.ndarray], apart: np.ndarray) -> None:
        self.counts = ~apart
        self._aligned = [x for x in inputs if x.shape == shape]
        is_reduced = any(_summed_axes(shape, x.shape) for x in inputs)
        self._is_batch = not shape or (is_reduced and not self._aligned)
        rows = shape if self._is_batch else (*shape[:-1], 1)
        exponents = np.zeros(rows)
        for x in inputs:
            if (axes := _summed_axes(rows, x.shape)) is not None:
                largest = np.max(abs(x), axis=axes, where=np.isfinite(x), initial=np.finfo(float).smallest_normal)
                exponents = exponents + np.log2(largest).reshape(rows)
        self._binades = np.asarray(exponents - exponents.min(initial=np.inf)).astype(int)

    def mean(self, sizes: np.ndarray) -> np.ndarray:
        """The mean over each entry's neighbours, in a shape that broadcasts against the result."""
        sizes = np.where(self.counts, sizes, 0)
        if self._is_batch:
            return self.over_peers(sizes)
        return (sizes / np.maximum(self.counts.sum(-1, keepdims=True), 1)).sum(-1, keepdims=True)

    def largest(self, sizes: np.ndarray) -> np.ndarray:
        """The largest of each row."""
        return sizes if self._is_batch else sizes.max(-1, keepdims=True, initial=0, where=self.counts)

    def prominence(self) -> np.ndarray:
        """How many times its neighbours' the input in each entry's own place is, and at least 1."""
        found = np.ones(())
        for x in self._aligned:
            sizes = np.where(np.isfinite(x), abs(x), 0)
            found = np.fmax(found, sizes / np.maximum(self.mean(sizes), np.finfo(float).smallest_normal))
        return np.minimum(found, MOST_PROMINENT)

    def over_peers(self, sizes: np.ndarray) -> np.ndarray:
        """From a number for each row, its mean over the rows whose inputs are in the same binade or the next."""
        if sizes.size <= 1:
            return sizes
        binades = self._binades.ravel()
        totals, counts = (
            np.convolve(np.bincount(binades, weights), np.ones(3))[binades + 1]
            for weights in (sizes.ravel() / sizes.size, None)
        )
        return (totals / counts * sizes.size).reshape(sizes.shape)


def _summed_axes(result: Shape, operand: Shape) -> tuple[int, ...] | None:
    """The axes of an operand that a result lacks. None if the result has others, beside those of length one."""
    wanted, summed = [n for n in result if n != 1], []
    for axis, extent in enumerate(operand):
        if wanted and extent == wanted[0]:
            wanted.pop(0)
        elif extent != 1:
            summed.append(axis)
    return None if wanted else tuple(summed)
