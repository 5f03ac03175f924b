"""A gradient against finite differences: the verdict, and the evidence that a cause is fitted to."""

from functools import cached_property

import numpy as np

from workbench.checks.derivatives.ladder import JUMP
from workbench.checks.derivatives.numerical import SHARPEST_BEND, NumericalGradient, Sample, over_rows
from workbench.checks.derivatives.structure import is_mirrored, project
from workbench.checks.fitting import Projection, clearly_wrong_items
from workbench.checks.symptoms import WrongEntry, WrongGradient, as_index
from workbench.checks.verdict import Cause, Verdict
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.operations.ratios import quotient

LIMIT, COARSEST = 10, 0.01
HALF_LIMIT, HALF_COARSEST = 3, 0.1
LINEAR_UP_TO = 1.0
"""At a coarser resolution, first-order error analysis says nothing, and nothing can fail."""
CLOSE = 10
MORE_DIRECTIONS = 4


class Comparison:
    def __init__(self, numerical: NumericalGradient, gradient: np.ndarray) -> None:
        self.numerical = numerical
        self.got = project(numerical.structure, lift(gradient))
        half = numerical.loss.eps > 1e-4
        self.limit, self.coarsest = (HALF_LIMIT, HALF_COARSEST) if half else (LIMIT, COARSEST)
        self._weigh()
        if self.wrong.any() and not (self.ratios[self.wrong] > CLOSE * self.limit).any():
            numerical.shake_again()
            self._weigh()

    def _misses(self, sample: Sample, candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The error along the directions, and what is allowed of it."""
        misses = over_rows(sample.along(candidate) - sample.slopes.value)
        return misses, over_rows(sample.slopes.error) + self._rounding

    def _weigh(self) -> None:
        numerical, slopes, limit = self.numerical, self.numerical.sample.slopes, self.limit
        self._rounding = numerical.rounding(np.nan_to_num(self.got, posinf=0, neginf=0))
        self.errors, allowed = self._misses(numerical.sample, self.got)
        finest_errors = over_rows(numerical.sample.along(self.got) - slopes.finest_value)
        finest_allowed = over_rows(slopes.finest_error) + self._rounding
        suits_finest = finest_errors <= limit * finest_allowed

        self.sizes, self.rough = numerical.typical(numerical.size), slopes.roughness.max(axis=0)
        flat, trusted = slopes.flat.all(axis=0), slopes.trusted.all(axis=0)
        judgeable = (flat | (trusted & (limit * allowed < LINEAR_UP_TO * self.sizes))) & (self.rough == 0)
        disagrees = judgeable & ~(quotient(self.errors, allowed) < limit)
        self.wrong = (disagrees & ~suits_finest) | self._vanished()
        self.step_dependent = disagrees & ~self.wrong

        # Beside a kink, the finest steps may resolve what the others cannot.
        use_finest = suits_finest & (finest_allowed < allowed) & ~disagrees
        self.allowed = np.where(use_finest, finest_allowed, np.where(trusted | flat, allowed, np.inf))
        self.ratios = np.where(use_finest, quotient(finest_errors, finest_allowed), quotient(self.errors, allowed))
        self.resolutions = self._resolutions(use_finest)
        self._worst = int(np.argmax(np.where(self.wrong, np.nan_to_num(self.ratios, nan=np.inf), -1)))
        self.excess = float(self.ratios[self._worst] / self.limit)
        self.relative_error = float(quotient(self.errors, self.sizes)[self._worst])

    def _vanished(self) -> np.ndarray:
        """No rounding makes a zero of every entry, however ill-conditioned the problem, unless f saturates."""
        numerical, slopes = self.numerical, self.numerical.sample.slopes
        slope = np.minimum(over_rows(slopes.value), over_rows(slopes.finest_value))
        blur = over_rows(slopes.error) + numerical.loss.eps * numerical.magnitude * SHARPEST_BEND
        underflow = numerical.weighed(np.full((), dtypes.smallest_normal(numerical.loss.dtype)))
        return (slope > np.maximum(self.limit * blur, underflow)) & (self.rough == 0) & ~self.got.any()

    def _resolutions(self, use_finest: np.ndarray) -> np.ndarray:
        numerical, slopes, own_size = self.numerical, self.numerical.sample.slopes, self.numerical.weighed(self.got)
        flat = slopes.flat.all(axis=0)
        sizes = numerical.typical(
            np.fmax(np.where(use_finest, 0, numerical.size), np.where(self.wrong & ~flat, 0, own_size))
        )
        # A gradient that vanishes has no size to be relative to.
        level = flat | (use_finest & ~slopes.finest_value.any(axis=0))
        level |= (
            slopes.trusted.all(axis=0)
            & (over_rows(slopes.value) <= self.limit * over_rows(slopes.error))
            & (own_size == 0)
        )
        level &= ~(numerical.saturated & flat) | (numerical.size + own_size == 0)
        is_zero = level & ~self.wrong & (own_size <= self.limit * self._rounding)
        return np.nan_to_num(
            np.where(is_zero, 0, quotient(self.limit * self.allowed, sizes)), nan=np.inf, posinf=np.inf
        )

    def _at(self, marked: np.ndarray) -> str:
        first = as_index(np.unravel_index(np.argmax(marked), self.numerical.batch))
        return f" at {first}" + (f" and {marked.sum() - 1:,} more" if marked.sum() > 1 else "") if first else ""

    def verdict(self) -> Verdict:
        numerical, resolution = self.numerical, float(self.resolutions.max())
        if self.wrong.any():
            worst = self._worst
            flat = not numerical.size[worst] or (numerical.sample.slopes.flat[:, worst].all() and self.got.any())
            size, resolution = 0 if flat else float(numerical.size[worst]), float(self.resolutions[worst])
            symptom = WrongGradient("finite differences", float(self.errors[worst]), size, resolution)
            return Verdict("fail", symptom, Cause(), float(self.ratios[worst]), self.limit, resolution)
        if self.rough.any():
            kind = "jump" if self.rough.max() == JUMP else "kink"
            message = f"f has a {kind} at this input{self._at(self.rough > 0)}: it has no gradient there to check"
        elif self.step_dependent.any():
            message = (
                f"f's slope depends on the step{self._at(self.step_dependent)}; the gradient suits only the finest"
            )
        elif resolution <= self.coarsest and (self.ratios < self.limit).all():
            return Verdict("pass", "", None, float(self.ratios.max()), self.limit, resolution)
        else:
            message = self._why_coarse()
        return Verdict("inconclusive", message, None, np.nan, self.limit, max(resolution, self.coarsest))

    def _why_coarse(self) -> str:
        numerical, loss = self.numerical, self.numerical.loss
        undefined = np.asarray(~numerical.sample.slopes.defined.all(axis=0))
        goal = f"to resolve an error of {self.coarsest:.0%} in the gradient"
        if undefined.any():
            return f"f fails, or is not finite, however small a step is taken from this input{self._at(undefined)}"
        again = loss.values(loss.point)
        if again is None or not all(
            np.array_equal(*pair, equal_nan=True) for pair in zip(again, loss.centre, strict=True)
        ):
            return f"f gives another result each time, by too much {goal}"
        if numerical.saturated[self.resolutions.argmax()]:
            return f"f is saturated here, so its gradient is too small beside its own rounding {goal}"
        if numerical.amplification.max() > 100 and loss.reference is not None:
            return f"f and its reference differ by too much {goal}"
        if numerical.amplification.max() > 100 and loss.lifted:
            return f"f itself loses too many digits in {loss.dtype} {goal}"
        if loss.working_eps > 1e-10:
            return (
                f"f runs in low precision only, which is too coarse here {goal}; give it a float64 twin as reference="
            )
        return f"too ill-conditioned, or too rough, at this precision {goal}"

    # The truth, for fitting a cause to

    @cached_property
    def _fresh(self) -> Sample:
        """A fit must hold on more directions than it has freedom to please."""
        return self.numerical.sample.joined(
            self.numerical.sample_along([self.numerical.direction() for _ in range(MORE_DIRECTIONS)])
        )

    def agrees(self, candidate: np.ndarray, projection: Projection | None = None) -> bool:
        numerical = self.numerical
        if projection is None:
            return self._bears_out(numerical.sample, candidate) and self._bears_out(self._fresh, candidate)
        first, *others = (projection(v) for v in numerical.sample.directions)
        if is_mirrored(numerical.structure):
            first, *others = (np.where(v.swapaxes(-1, -2) == 0, 0, v) for v in (first, *others))
        if not first.any() or not self._bears_out(sample := numerical.sample_along([first]), candidate, CLOSE**0.5):
            return False
        return self._bears_out(sample.joined(numerical.sample_along(others)), candidate)

    def _bears_out(self, sample: Sample, candidate: np.ndarray, leeway: float = 1) -> bool:
        """Whether the candidate agrees with these slopes, which are fine enough to have shown the error found."""
        misses, allowed = self._misses(sample, candidate)
        return bool(
            (misses <= leeway * self.limit * allowed).all() and (self.limit * allowed < self.errors)[self.wrong].any()
        )

    def factor(self) -> float:
        weights = np.where(self.wrong, 1 / np.maximum(self.allowed, 1e-16 * self.errors), 0)
        right, got = (
            np.where(self.wrong, x * weights, 0) for x in (self._fresh.slopes.value, self._fresh.along(self.got))
        )
        return float((right * got).sum() / (right * right).sum())

    @cached_property
    def _located(self) -> tuple[int, ...]:
        """By halving: the error along a direction is the sum of that along its parts."""
        numerical, item = self.numerical, self._worst
        misses = (numerical.sample.along(self.got) - numerical.sample.slopes.value)[:, item]
        v, total = numerical.sample.directions[int(np.argmax(abs(misses)))], misses[np.argmax(abs(misses))]
        usable = (np.tril(v) if is_mirrored(numerical.structure) else v).reshape(numerical.items, -1)
        suspects = np.flatnonzero(usable[item]) + item * usable.shape[1]
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            part = numerical.sample_along([v * self._marking(first)])
            miss = (part.along(self.got) - part.slopes.value)[0, item]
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
        directions = [project(numerical.structure, turn * unit) * numerical.reach for turn in turns]
        right = np.dot(turns, numerical.sample_along(directions).slopes.value[:, self._worst]) / numerical.reach[index]
        return WrongEntry(index, self.got[index], right)

    def wrong_items(self) -> np.ndarray | None:
        if self.got.size == self.numerical.items:
            return None
        wrong = clearly_wrong_items(self.errors, self.limit * self.allowed, self.numerical.size)
        return None if wrong is None else wrong.reshape(self.numerical.batch)
