"""The right gradient as far as finite differences show it, for fitting a cause to a wrong one."""

from functools import cached_property

import numpy as np

from workbench.checks.derivatives.comparison import CLOSE
from workbench.checks.derivatives.numerical import Sample
from workbench.checks.derivatives.reverse import ReverseComparison
from workbench.checks.derivatives.structure import is_mirrored, project
from workbench.checks.fitting import Projection, clearly_wrong_items
from workbench.checks.symptoms import WrongEntry, as_index
from workbench.core import dtypes

FRESH_DIRECTIONS = 4


class SampledTruth:
    """A `fitting.Truth` that knows only inner products, and samples more of them as it is asked."""

    def __init__(self, comparison: ReverseComparison) -> None:
        self.comparison, self.numerical, self.got = comparison, comparison.numerical, comparison.got
        self._found, self._limit = comparison.discrepancy, comparison.limits.ratio
        (self._item,) = self._found.worst
        self.excess = float(self._found.ratios[self._item] / self._limit)
        self.relative_error = comparison.relative_error

    @cached_property
    def _fresh(self) -> Sample:
        """A fit must hold on more directions than it has freedom to please."""
        numerical = self.numerical
        return numerical.sample.joined(numerical.sample_along([numerical.direction() for _ in range(FRESH_DIRECTIONS)]))

    def agrees(self, candidate: np.ndarray, projection: Projection | None = None) -> bool:
        numerical = self.numerical
        if projection is None:
            return self._bears_out(numerical.sample, candidate) and self._bears_out(self._fresh, candidate)
        first, *others = (projection(v) for v in self._fresh.directions[:3])
        if is_mirrored(numerical.structure):
            first, *others = (np.where(v.swapaxes(-1, -2) == 0, 0, v) for v in (first, *others))
        if not first.any() or not self._bears_out(sample := numerical.sample_along([first]), candidate, CLOSE**0.5):
            return False
        return self._bears_out(sample.joined(numerical.sample_along(others)), candidate)

    def _bears_out(self, sample: Sample, candidate: np.ndarray, leeway: float = 1) -> bool:
        """Whether the candidate agrees with these slopes, which are fine enough to have shown the error found."""
        misses, allowed = (
            self.comparison.misses(sample, candidate=candidate),
            self._limit * self.comparison.allowance(sample),
        )
        return bool((misses <= leeway * allowed).all() and (allowed < self._found.errors)[self._found.wrong].any())

    def factor(self) -> float:
        wrong = self._found.wrong
        weights = np.where(wrong, 1 / np.maximum(self._found.allowed, 1e-16 * self._found.errors), 0)
        right, got = (
            np.where(wrong, x * weights, 0) for x in (self.comparison.slopes(self._fresh), self._fresh.along(self.got))
        )
        return float((right * got).sum() / (right * right).sum())

    def _miss(self, sample: Sample) -> np.ndarray:
        return (sample.along(self.got) - self.comparison.slopes(sample))[:, self._item]

    @cached_property
    def _located(self) -> tuple[int, ...]:
        """A wrong entry, found by halving: the error along a direction is the sum of that along its parts."""
        numerical, misses = self.numerical, self._miss(self.numerical.sample)
        v, total = numerical.sample.directions[int(np.argmax(abs(misses)))], misses[np.argmax(abs(misses))]
        usable = (np.tril(v) if is_mirrored(numerical.structure) else v).reshape(numerical.items, -1)
        suspects = np.flatnonzero(usable[self._item]) + self._item * usable.shape[1]
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            (miss,) = self._miss(numerical.sample_along([v * self._marking(first)]))
            suspects, total = (first, miss) if abs(miss) >= abs(total - miss) else (second, total - miss)
        return as_index(np.unravel_index(suspects[0], v.shape))

    def _marking(self, flat_indices: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.got.shape, bool)
        mask.reshape(-1)[flat_indices] = True
        return mask | mask.swapaxes(-1, -2) if is_mirrored(self.numerical.structure) else mask

    def worst_entry(self) -> tuple[int, ...]:
        return self._located

    def example(self) -> WrongEntry:
        """A wrong entry, beside what finite differences make of it."""
        index, numerical = self._located, self.numerical
        unit = np.zeros(self.got.shape, self.got.dtype)
        unit[index] = 1
        turns = [1, 1j] if dtypes.is_complex(unit.dtype) else [1]
        sample = numerical.sample_along([project(numerical.structure, turn * unit) * numerical.reach for turn in turns])
        right = np.dot(turns, self.comparison.slopes(sample)[:, self._item]) / numerical.reach[index]
        return WrongEntry(index, self.got[index], right)

    def wrong_items(self) -> np.ndarray | None:
        if self.got.size == self.numerical.items:
            return None
        wrong = clearly_wrong_items(
            self._found.errors, self._limit * self._found.allowed, self.comparison.expected_size()
        )
        return None if wrong is None else wrong.reshape(self.numerical.batch)
