"""The verdict on one output of any function, entry by entry against a reference, and the cause of a failure."""

import numpy as np

from workbench.checks.fitting import CLEAR, FEWEST_ENTRIES, Entries, clearly_wrong_items, fit, scaled_by
from workbench.checks.location import Location
from workbench.checks.narrow import fitting_precision
from workbench.checks.symptoms import NonFinite, WrongEntry, WrongValue, as_index
from workbench.checks.trial import per_item
from workbench.checks.verdict import Cause, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.precision import Arithmetic
from workbench.operations.allowance import COARSEST, FEWEST_IN_A_ROW, LIMIT, Allowance
from workbench.operations.ratios import quotient
from workbench.operations.sensitivity import Sensitivity

OF_THE_WHOLE = ("zero", "scale", "conjugate", "transpose")
"""The causes that give back the right answer, and so leave nothing else to explain."""
SPARED = 0.03
"""An entry whose error is below this share of the worst one's, each in its own tolerance, has not got that fault."""


def judge_output(sensitivity: Sensitivity, place: int, label: int) -> Verdict:
    """The verdict on the output at `place` among those measured, which is output `label` of the user's function."""
    allowance = sensitivity.allowance(place)
    returned, got, right, measure = allowance.returned, allowance.got, allowance.right, allowance.measure()
    wrong = ~(measure.ratios < measure.limit)
    if not wrong.any():
        if np.any(measure.admits_anything):
            return Verdict(
                "inconclusive", _why_undecided(allowance, np.asarray(measure.admits_anything)), limit=measure.limit
            )
        return Verdict("pass", "", None, float(measure.ratios.max(initial=0)), measure.limit)

    if (bad := wrong & np.isfinite(right) & ~np.isfinite(got)).any():
        verdict = non_finite("output", returned, bad).verdict
        assert isinstance(verdict.symptom, NonFinite)
        return verdict._replace(symptom=verdict.symptom._replace(where=Location.of(bad).places))
    worst, location = as_index(np.unravel_index(np.argmax(measure.ratios), wrong.shape)), Location.of(wrong)
    entry = WrongEntry(worst, got[worst].item(), right[worst].item(), is_worst=bool(worst))
    if dtypes.is_integer(returned.dtype) or not np.isfinite(right[wrong]).all():
        relative_error = np.inf
        cause = Cause("zero", "Every entry is zero.") if not got.any() else _of_tail(location) or Cause()
    else:
        truth = Entrywise(got, right, allowance.tolerance)
        if _is_as_good_as_the_reference(sensitivity, place, truth):
            words = (
                f"f errs by {truth.relative_error:.1g} relative, but so does the reference when it is run in float32"
            )
            return Verdict("inconclusive", f"{words}; if that is meant, say so with accuracy=", limit=measure.limit)
        relative_error, cause = truth.relative_error, _cause(sensitivity, place, truth, location)
    symptom = WrongValue(label, relative_error, entry, where=str(location))
    return Verdict("fail", symptom, cause, float(measure.ratios[worst]), measure.limit)


def _is_as_good_as_the_reference(sensitivity: Sensitivity, place: int, truth: "Entrywise") -> bool:
    """A coordinate that is computed from an index, as in resampling, errs by the axis's length in rounding errors.

    No step in the inputs shows that. The reference may share f's code and its faults, so this earns no pass.
    """
    longest = max(max(np.shape(x), default=1) for x in (*sensitivity.inputs, truth.got))
    if not truth.relative_error < min(LIMIT * longest * dtypes.eps(sensitivity.dtype), COARSEST):
        return False
    allowance = sensitivity.allowance(place)
    return bool((allowance.errors < allowance.tolerance + LIMIT * sensitivity.error_in_single(place).max()).all())


def _why_undecided(allowance: Allowance, marked: np.ndarray) -> str:
    right, dtype = allowance.right, allowance.returned.dtype
    where = "" if marked.all() else f" in {marked.sum():,} of {marked.size:,} entries"
    if np.isnan(right[marked]).any():
        return f"the reference is NaN{where}, so nothing says what f should give there"
    if not np.isfinite(allowance.tolerance).any():
        return "f differs from the reference, which fails on inputs that are moved by a rounding error"
    if allowance.is_integer or allowance.crossed_jumps().any():
        return f"f differs from the reference at ties or jumps, where rounding may decide either way{where}"
    if abs(right[marked]).max() < max(dtypes.smallest_normal(dtype), allowance.rounding.arithmetic.flushed_below):
        return f"the right answer underflows{where}, so zeros would pass as well"
    return f"these inputs are too ill-conditioned for this precision: rounding them could explain any result{where}"


class Entrywise(Entries):
    """The truth, with a tolerance for each entry. Those that are not finite are taken for zero."""

    def __init__(self, got: np.ndarray, right: np.ndarray, tolerance: np.ndarray) -> None:
        finite = np.isfinite(got) & np.isfinite(right)
        super().__init__(np.where(finite, got, 0), np.where(finite, right, 0), tolerance)
        row = self.worst_entry()[:-1]
        self.relative_error = float(quotient(self._errors[row].max(), self._sizes[row].max()))

    def worst_entry(self) -> tuple[int, ...]:
        return as_index(np.unravel_index(quotient(self._errors, self._tolerance).argmax(), self.got.shape))

    def factor(self) -> float:
        return self._factors(None).item()

    def _factors(self, axis: int | None) -> np.ndarray:
        """By least squares, with each entry in units of its tolerance."""
        right, got = self._right / self._tolerance, self.got / self._tolerance
        products = (right.conj() * got).real.sum(axis, keepdims=True)
        return quotient(products, np.square(abs(right)).sum(axis, keepdims=True))

    def wrong_items(self) -> np.ndarray | None:
        if self.got.ndim < 3:
            return None
        batch = self.got.shape[:-2]
        excess = per_item(np.maximum, quotient(self._errors, self._tolerance), batch)
        sizes = per_item(np.maximum, quotient(self._sizes, self._tolerance), batch)
        return clearly_wrong_items(excess, np.ones(batch), sizes)

    def errs_throughout(self) -> bool:
        """Whether many entries err nearly as much as the worst. Rounding would not have spared them."""
        ratios = quotient(self._errors, self._tolerance)[(self._sizes > 0) | (self._errors > 0)]
        return bool(np.quantile(ratios, 0.75) > SPARED * self.excess)

    def is_mended_as(self, candidate: np.ndarray) -> bool:
        """Whether a change takes away most of the error. Any change may bring a near miss within the tolerance."""
        after, before = (np.linalg.norm((y - self._right) / self._tolerance) for y in (candidate, self.got))
        return self.agrees(candidate) and bool(CLEAR * after < before)

    def of_rows(self) -> Cause | None:
        """The cause, if each row is the right one but for a factor or a shift: what a wrong reduction leaves."""
        if self.got.ndim == 0 or self.got.shape[-1] < FEWEST_IN_A_ROW:
            return None
        if (factors := self._factors(-1)).all() and self.is_mended_as(self.got / factors):
            span = f"{factors.min():.5g} to {factors.max():.5g}"
            return Cause(
                "scale", f"Each row is the right one times a factor, from {span}: look at the sum it is divided by."
            )
        weights = np.square(self._tolerance.min(-1, keepdims=True) / self._tolerance)
        shifts = (weights * (self.got - self._right)).sum(-1, keepdims=True) / weights.sum(-1, keepdims=True)
        if self.is_mended_as(self.got - shifts):
            return Cause("unknown", "Each row is the right one plus a constant.")
        return None

    def is_reordered(self) -> bool:
        got, right = self.got.ravel(), self._right.ravel()
        order = np.argsort(right)
        # Many values of one distribution lie close together when they are sorted, whatever they are.
        is_sharp = np.median(self._tolerance) < right.std() / right.size**0.5 / 10
        return bool(is_sharp and (abs(np.sort(got) - right[order]) <= self._tolerance.ravel()[order]).all())


def _cause(sensitivity: Sensitivity, place: int, truth: Entrywise, location: Location) -> Cause:
    def passes(arithmetic: Arithmetic) -> bool:
        measure = sensitivity.allowance(place, arithmetic).measure()
        return bool((measure.ratios < measure.limit).all())

    returned = sensitivity.outputs[place]
    is_widespread = not location.spans and truth.errs_throughout()
    fitted = fit(returned, truth, lambda: is_widespread and truth.excess > CLEAR)
    narrow = fitting_precision(sensitivity.dtype, passes, returned)
    if narrow and narrow.name == "subnormal":
        return narrow
    if fitted.name in OF_THE_WHOLE:
        return fitted
    if truth.got.size >= FEWEST_ENTRIES and truth.is_mended_as(truth.got / truth.factor()):
        return scaled_by(truth.factor())
    if tail := _of_tail(location):
        return tail
    if rows := truth.of_rows():
        return rows
    if narrow and (is_widespread or fitted.name == "precision"):
        evidence = f"{fitted.evidence} {narrow.evidence}" if fitted.name == "precision" else narrow.evidence
        return narrow._replace(evidence=evidence, pattern=fitted.pattern)
    if fitted.name in ("diagonal", "triangle") and not _could_fill(fitted, location):
        return Cause()
    if fitted.is_blank and location.wrong > 1 and truth.is_reordered():
        return Cause("layout", "It holds the right values, in other places.")
    return fitted


def _could_fill(part: Cause, location: Location) -> bool:
    """Whether there are enough wrong entries for that part of a matrix. A few may lie in it by chance."""
    rows, columns = location.shape[-2:]
    return 2 * location.wrong >= (min(rows, columns) if part.pattern == "wrong diagonal" else rows * columns / 4)


def _of_tail(location: Location) -> Cause | None:
    if (span := location.tail) is None:
        return None
    return Cause("shape", f"Axis {span.axis} is right up to its last multiple of {span.tile}, and wrong beyond it.")
