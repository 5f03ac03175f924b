"""A gradient against a survey of its input: the verdict, and the evidence that a cause is fitted to."""

from functools import cached_property

import numpy as np

from workbench.checks.derivatives.ladder import JUMP
from workbench.checks.derivatives.structure import is_mirrored, project
from workbench.checks.derivatives.survey import SHARPEST_BEND, Sounding, Survey, over_rows
from workbench.checks.fitting import Projection, clearly_some
from workbench.checks.trial import Verdict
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
    def __init__(self, survey: Survey, gradient: np.ndarray) -> None:
        self.survey = survey
        self.got = project(survey.structure, lift(gradient))
        half = survey.loss.eps > 1e-4
        self.limit, self.coarsest = (HALF_LIMIT, HALF_COARSEST) if half else (LIMIT, COARSEST)
        self._weigh()
        if self.wrong.any() and not (self.ratios[self.wrong] > CLOSE * self.limit).any():
            survey.shake_again()
            self._weigh()

    def _misses(self, sounding: Sounding, candidate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The error along the directions, and what is allowed of it."""
        misses = over_rows(sounding.along(candidate) - sounding.slopes.value)
        return misses, over_rows(sounding.slopes.error) + self._rounding

    def _weigh(self) -> None:
        survey, slopes, limit = self.survey, self.survey.sounding.slopes, self.limit
        self._rounding = survey.rounding(np.nan_to_num(self.got, posinf=0, neginf=0))
        self.errors, allowed = self._misses(survey.sounding, self.got)
        finest_errors = over_rows(survey.sounding.along(self.got) - slopes.finest_value)
        finest_allowed = over_rows(slopes.finest_error) + self._rounding
        suits_finest = finest_errors <= limit * finest_allowed

        self.sizes, self.rough = survey.typical(survey.size), slopes.roughness.max(axis=0)
        flat, trusted = slopes.flat.all(axis=0), slopes.trusted.all(axis=0)
        judgeable = (flat | (trusted & (limit * allowed < LINEAR_UP_TO * self.sizes))) & (self.rough == 0)
        disagrees = judgeable & ~(quotient(self.errors, allowed) < limit)
        self.wrong = (disagrees & ~suits_finest) | self._vanished()
        self.two_faced = disagrees & ~self.wrong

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
        survey, slopes = self.survey, self.survey.sounding.slopes
        slope = np.minimum(over_rows(slopes.value), over_rows(slopes.finest_value))
        blur = over_rows(slopes.error) + survey.loss.eps * survey.magnitude * SHARPEST_BEND
        underflow = survey.weighed(np.full((), dtypes.smallest_normal(survey.loss.dtype)))
        return (slope > np.maximum(self.limit * blur, underflow)) & (self.rough == 0) & ~self.got.any()

    def _resolutions(self, use_finest: np.ndarray) -> np.ndarray:
        survey, slopes, own_size = self.survey, self.survey.sounding.slopes, self.survey.weighed(self.got)
        flat = slopes.flat.all(axis=0)
        sizes = survey.typical(np.fmax(np.where(use_finest, 0, survey.size), np.where(self.wrong & ~flat, 0, own_size)))
        # A gradient that vanishes has no size to be relative to.
        level = flat | (use_finest & ~slopes.finest_value.any(axis=0))
        level |= (
            slopes.trusted.all(axis=0)
            & (over_rows(slopes.value) <= self.limit * over_rows(slopes.error))
            & (own_size == 0)
        )
        level &= ~(survey.saturated & flat) | (survey.size + own_size == 0)
        is_zero = level & ~self.wrong & (own_size <= self.limit * self._rounding)
        return np.nan_to_num(
            np.where(is_zero, 0, quotient(self.limit * self.allowed, sizes)), nan=np.inf, posinf=np.inf
        )

    def _at(self, marked: np.ndarray) -> str:
        first = tuple(int(axis) for axis in np.unravel_index(np.argmax(marked), self.survey.batch))
        return f" at {first}" + (f" and {marked.sum() - 1:,} more" if marked.sum() > 1 else "") if first else ""

    def verdict(self) -> Verdict:
        survey, resolution = self.survey, float(self.resolutions.max())
        if self.wrong.any():
            worst = self._worst
            flat = not survey.size[worst] or (survey.sounding.slopes.flat[:, worst].all() and self.got.any())
            if flat:
                message = "it is not zero where finite differences show that f does not change"
            else:
                amount, resolves = self.errors[worst] / survey.size[worst], self.resolutions[worst]
                message = f"error {amount:.2g} relative against finite differences; this run resolves {resolves:.1g}"
            return Verdict(
                "fail", message, "unknown", float(self.ratios[worst]), self.limit, float(self.resolutions[worst])
            )
        if self.rough.any():
            kind = "jump" if self.rough.max() == JUMP else "kink"
            message = f"f has a {kind} at this input{self._at(self.rough > 0)}: it has no gradient there to check"
        elif self.two_faced.any():
            message = f"f's slope depends on the step{self._at(self.two_faced)}; the gradient suits only the finest"
        elif resolution <= self.coarsest and (self.ratios < self.limit).all():
            return Verdict("pass", "", None, float(self.ratios.max()), self.limit, resolution)
        else:
            message = self._why_coarse()
        return Verdict("inconclusive", message, None, np.nan, self.limit, max(resolution, self.coarsest))

    def _why_coarse(self) -> str:
        survey, loss = self.survey, self.survey.loss
        undefined = np.asarray(~survey.sounding.slopes.defined.all(axis=0))
        goal = f"to resolve an error of {self.coarsest:.0%} in the gradient"
        if undefined.any():
            return f"f fails, or is not finite, however small a step is taken from this input{self._at(undefined)}"
        again = loss.values(loss.point)
        if again is None or not all(
            np.array_equal(*pair, equal_nan=True) for pair in zip(again, loss.centre, strict=True)
        ):
            return f"f gives another result each time, by too much {goal}"
        if survey.saturated[self.resolutions.argmax()]:
            return f"f is saturated here, so its gradient is too small beside its own rounding {goal}"
        if survey.amplification.max() > 100 and loss.reference is not None:
            return f"f and its reference differ by too much {goal}"
        if survey.amplification.max() > 100 and loss.lifted:
            return f"f itself loses too many digits in {loss.dtype} {goal}"
        if loss.working_eps > 1e-10:
            return (
                f"f runs in low precision only, which is too coarse here {goal}; give it a float64 twin as reference="
            )
        return f"too ill-conditioned, or too rough, at this precision {goal}"

    # The truth, for fitting a cause to

    @cached_property
    def _fresh(self) -> Sounding:
        """A fit must hold on more directions than it has freedom to please."""
        return self.survey.sounding.joined(self.survey.sound([self.survey.direction() for _ in range(MORE_DIRECTIONS)]))

    def agrees(self, candidate: np.ndarray, projection: Projection | None = None) -> bool:
        survey = self.survey
        if projection is None:
            return self._bears_out(survey.sounding, candidate) and self._bears_out(self._fresh, candidate)
        first, *others = (projection(v) for v in survey.sounding.directions)
        if is_mirrored(survey.structure):
            first, *others = (np.where(v.swapaxes(-1, -2) == 0, 0, v) for v in (first, *others))
        if not first.any() or not self._bears_out(sounding := survey.sound([first]), candidate, CLOSE**0.5):
            return False
        return self._bears_out(sounding.joined(survey.sound(others)), candidate)

    def _bears_out(self, sounding: Sounding, candidate: np.ndarray, leeway: float = 1) -> bool:
        """And is fine enough to have shown the error that was found."""
        misses, allowed = self._misses(sounding, candidate)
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
        survey, item = self.survey, self._worst
        misses = (survey.sounding.along(self.got) - survey.sounding.slopes.value)[:, item]
        v, total = survey.sounding.directions[int(np.argmax(abs(misses)))], misses[np.argmax(abs(misses))]
        usable = (np.tril(v) if is_mirrored(survey.structure) else v).reshape(survey.items, -1)
        suspects = np.flatnonzero(usable[item]) + item * usable.shape[1]
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            part = survey.sound([v * self._marking(first)])
            miss = (part.along(self.got) - part.slopes.value)[0, item]
            suspects, total = (first, miss) if abs(miss) >= abs(total - miss) else (second, total - miss)
        return tuple(int(axis) for axis in np.unravel_index(suspects[0], v.shape))

    def _marking(self, flat_indices: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.got.shape, bool)
        mask.reshape(-1)[flat_indices] = True
        return mask | mask.swapaxes(-1, -2) if is_mirrored(self.survey.structure) else mask

    def worst_entry(self) -> tuple[int, ...]:
        return self._located

    def example(self) -> str:
        """A wrong entry, beside what finite differences make of it."""
        index, survey = self._located, self.survey
        unit = np.zeros(self.got.shape, self.got.dtype)
        unit[index] = 1
        turns = [1, 1j] if dtypes.is_complex(unit.dtype) else [1]
        directions = [project(survey.structure, turn * unit) * survey.reach for turn in turns]
        right = np.dot(turns, survey.sound(directions).slopes.value[:, self._worst]) / survey.reach[index]
        return f"{f'at {index}: ' if index else ''}{self.got[index]:.6g} in place of {right:.6g}"

    def wrong_items(self) -> np.ndarray | None:
        if self.got.size == self.survey.items:
            return None
        wrong = clearly_some(self.errors, self.limit * self.allowed, self.survey.size)
        return None if wrong is None else wrong.reshape(self.survey.batch)
