"""The verdict on one output of any function, entry by entry against a reference, and the cause of a failure."""

from functools import cache

import numpy as np

from workbench.checks.fitting import CLEAR, FEWEST_ENTRIES, Entries, clearly_wrong_items, fit, roughness, scaled_by
from workbench.checks.location import Location
from workbench.checks.narrow import fitting_precision
from workbench.checks.symptoms import NonFinite, WrongEntry, WrongValue, as_index
from workbench.checks.trial import per_item
from workbench.checks.verdict import Cause, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.core.precision import Arithmetic
from workbench.operations.allowance import COARSEST, FEWEST_IN_A_ROW, LIMIT, Allowance, finite_part
from workbench.operations.ratios import quotient
from workbench.operations.sensitivity import Reference, Sensitivity

OF_THE_WHOLE = ("zero", "scale", "conjugate", "transpose")
"""The causes that give back the right answer, and so leave nothing else to explain."""
SPARED = 0.03
"""An entry whose error is below this share of the worst one's, each in its own tolerance, has not got that fault."""
LONGEST_STEP = 2.0**-5
"""Four of these cross a rounding boundary of an 8-bit type, and still show little of a smooth function's curvature."""
OWN_NOISE = 0.1
"""The noise of the dtype's own rounding, in tolerances, is below this."""
ROUGH_SHARE = 1 / 30
"""Digits that are cut off make a bias too, so their noise may be only this share of the error."""


def judge_output(sensitivity: Sensitivity, place: int, label: int, f: Reference) -> Verdict:
    """The verdict on the output at `place` among those measured, which is output `label` of the user's function.

    `f` gives those outputs at other inputs. It is called only to tell rounding from a wrong formula, after a failure.
    """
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
        cause = Cause("zero", "Every entry is zero.") if not got.any() else _of_tiles(location) or Cause()
    else:
        truth = Entrywise(got, right, allowance.tolerance, allowance.near.counts | wrong)
        if _is_as_good_as_the_reference(sensitivity, place, truth):
            words = (
                f"f errs by {truth.relative_error:.1g} relative, but so does the reference when it is run in float32"
            )
            return Verdict("inconclusive", f"{words}; if that is meant, say so with accuracy=", limit=measure.limit)
        relative_error, cause = truth.relative_error, _cause(sensitivity, place, truth, wrong, f)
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

    def __init__(self, got: np.ndarray, right: np.ndarray, tolerance: np.ndarray, counts: np.ndarray) -> None:
        """The relative error is that of the worst row, among the entries that `counts` marks."""
        finite = np.isfinite(got) & np.isfinite(right)
        super().__init__(np.where(finite, got, 0), np.where(finite, right, 0), tolerance)
        row = self.worst_entry()[:-1]
        self.relative_error = float(quotient((self._errors * counts)[row].max(), (self._sizes * counts)[row].max()))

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

    def could_come_from(self, noise: np.ndarray) -> bool:
        """Whether this noise in f is more than its dtype's, and enough to matter beside the error."""
        rough, error = (np.sqrt(np.square(abs(finite_part(x)) / self._tolerance).mean()) for x in (noise, self._errors))
        return bool(rough > max(OWN_NOISE, ROUGH_SHARE * error))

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


def _cause(sensitivity: Sensitivity, place: int, truth: Entrywise, wrong: np.ndarray, f: Reference) -> Cause:
    def passes(arithmetic: Arithmetic) -> bool:
        measure = sensitivity.allowance(place, arithmetic).measure()
        return bool((measure.ratios < measure.limit).all())

    @cache
    def rounds() -> bool:
        is_widespread = not location.spans and truth.errs_throughout()
        return is_widespread and _is_staircase(sensitivity, place, truth, f)

    returned, location = sensitivity.outputs[place], Location.of(wrong)
    fitted = fit(returned, truth, lambda: truth.excess > CLEAR and rounds())
    narrow = fitting_precision(sensitivity.dtype, passes, returned)
    if narrow and narrow.name == "subnormal":
        return narrow
    if fitted.name in OF_THE_WHOLE:
        return fitted
    if truth.got.size >= FEWEST_ENTRIES and truth.is_mended_as(truth.got / truth.factor()):
        return scaled_by(truth.factor())
    if tiles := _of_tiles(location):
        return tiles
    if rows := truth.of_rows():
        return rows
    if narrow and (fitted.name == "precision" or rounds()):
        evidence = f"{fitted.evidence} {narrow.evidence}" if fitted.name == "precision" else narrow.evidence
        return narrow._replace(evidence=evidence, pattern=fitted.pattern)
    if fitted.name in ("diagonal", "triangle") and not _could_fill(fitted, wrong):
        return Cause()
    if fitted.is_blank and location.wrong > 1 and truth.is_reordered():
        return Cause("layout", "It holds the right values, in other places.")
    return fitted


def _is_staircase(sensitivity: Sensitivity, place: int, truth: Entrywise, f: Reference) -> bool:
    """Whether f is rough on the scale of its error. Some narrow type would admit almost any wrong formula."""
    rng = np.random.default_rng(0)
    pairs = [(x, rng.uniform(-1.5, 1.5, x.shape)) for x in sensitivity.inputs]

    def moved(by: float) -> np.ndarray:
        inputs = (
            x if dtypes.is_integer(x.dtype) else cast(np.asarray(lift(x) * (1 + by * move)), x.dtype)
            for x, move in pairs
        )
        return lift(f(*inputs)[place])

    try:
        return truth.could_come_from(roughness(moved, truth.got, min(LIMIT * truth.relative_error, LONGEST_STEP)))
    except Exception:  # a step may leave f's domain
        return False


def _could_fill(part: Cause, wrong: np.ndarray) -> bool:
    """Whether the wrong entries make up that part of a matrix. A few, or its last columns, may just lie in it."""
    rows, columns = wrong.shape[-2:]
    reaches_diagonal = any(wrong.diagonal(offset, -2, -1).any() for offset in (-1, 0, 1))
    entries = min(rows, columns) if part.pattern == "wrong diagonal" else rows * columns / 4
    return reaches_diagonal and bool(2 * wrong.sum() >= entries)


def _of_tiles(location: Location) -> Cause | None:
    if span := location.tail:
        return Cause("shape", f"Axis {span.axis} is right up to its last multiple of {span.tile}, and wrong beyond it.")
    if span := next((span for span in location.spans if span.first_tile), None):
        return Cause("shape", f"Axis {span.axis} is right in its first tile of {span.first_tile}, and wrong beyond it.")
    return None
