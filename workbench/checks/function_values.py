"""The forward check of any function: a verdict for each of its outputs, against those of its reference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from workbench.checks.derivatives.arguments import is_floating
from workbench.checks.derivatives.freedom import Freedom, candidates
from workbench.checks.entrywise import judge_output
from workbench.checks.fitting import significant_bits
from workbench.checks.pairing import Pair
from workbench.checks.symptoms import WrongResults, WrongValue
from workbench.checks.trial import fetch
from workbench.checks.verdict import Cause, EarlyVerdict, Verdict
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.core.precision import FORMATS, Arithmetic, Precision
from workbench.operations.operation import Spec
from workbench.operations.sensitivity import MOST_CALLS, Sensitivity, working_dtype
from workbench.reports.wording import counted

SINGLE_BITS = range(22, 25)
"""The digits of results that were computed in float32. With fewer, they are round numbers."""
FEW_ROUNDINGS = 100


class Outcome(NamedTuple):
    verdicts: dict[int | None, Verdict]
    """By the output's place. Under None is one on the call as a whole."""
    notes: list[str]
    dtype: np.dtype


def check_values(pair: Pair, precision: Precision | None, accuracy: float, seed: int) -> Outcome:
    try:
        outputs = pair.run()
    except EarlyVerdict as early:
        return Outcome({None: early.verdict}, [], working_dtype(pair.arrays, ()))
    dtype, expected = working_dtype(pair.arrays, outputs), pair.expected()
    if len(outputs) != len(expected):
        words = f"it returned {counted(len(outputs), 'output')}, and the reference {len(expected)}"
        return Outcome({None: Verdict("fail", WrongResults(words), Cause("shape"))}, [], dtype)

    notes = [f"Output {place} shares memory with the input {name}." for place, name in pair.aliases.items()]
    verdicts: dict[int | None, Verdict] = {}
    places = []
    for place, (got, right) in enumerate(zip(outputs, expected, strict=True)):
        if right is None:
            notes += [f"Output {place} was not checked: the reference gives None for it."] * (got is not None)
        elif misfit := _misfit(place, got, right, dtype, precision):
            verdicts[place] = misfit
        elif got.size:
            places.append(place)
            notes += _of_types(place, got, pair.arrays)
    if not places:
        nothing = Verdict("inconclusive", "there is no entry to compare: every output is empty, or None")
        return Outcome(verdicts or {None: nothing}, notes, dtype)

    got, right = [outputs[place] for place in places], [expected[place] for place in places]
    choices = _Choices(pair.arrays, got, right, dtype)

    def reference(*operands: np.ndarray) -> list[np.ndarray]:
        returned = pair.reference(*operands)
        return choices.as_made_by_f([returned[place] for place in places])

    def f(*operands: np.ndarray) -> list[np.ndarray]:
        returned = pair.forward(pair.with_operands(operands))
        return [returned[place] for place in places]

    arithmetic, rng = Arithmetic.of(precision, dtype), np.random.default_rng(seed)
    calls = MOST_CALLS - pair.reference_calls
    sensitivity = Sensitivity(reference, pair.arrays, got, arithmetic, accuracy, rng, choices.expected, calls)
    for index, place in enumerate(places):
        verdict = choices.revised(judge_output(sensitivity, index, place, f), sensitivity, index)
        if verdict.status == "pass" and precision in (None, Precision()):
            verdict = _at_its_own_precision(verdict, sensitivity, index)
        verdicts[place] = _beside_a_coarse_reference(verdict, got[index], right[index])
        notes += _of_coverage(place, sensitivity, index) if verdicts[place].status == "pass" else []
    return Outcome(dict(sorted(_unless_erratic(pair, outputs, verdicts).items())), notes, dtype)


def _misfit(
    place: int, got: np.ndarray | None, right: np.ndarray, dtype: np.dtype, precision: Precision | None
) -> Verdict | None:
    """The failure of an output whose shape is not the reference's, or whose type cannot be right."""
    own = dtype if got is None else got.dtype
    # Floating numbers are no indices, and real ones lose the imaginary part. Whole numbers may stand for either.
    if dtypes.is_integer(right.dtype) and not dtypes.is_integer(own):
        own = right.dtype
    elif dtypes.is_complex(right.dtype) and not dtypes.is_complex(own) and right.imag.any():
        own = dtypes.complex_of(dtypes.arithmetic(dtype))
    try:
        fetch(f"output {place}", [got], [Spec(right.shape, own)])
    except EarlyVerdict as early:
        return early.verdict
    if dtypes.is_integer(own):
        return None
    declared = FORMATS[precision.output].eps if precision and precision.output else 0
    if dtypes.eps(own) > max(dtypes.eps(dtype), declared):
        narrow = dtypes.real_of(own)
        evidence = (
            f"If its type is meant to be narrower than the inputs', say precision=wb.Precision(output='{narrow}')."
        )
        return Verdict("fail", WrongResults(f"output {place} is {own}, from {dtype} inputs"), Cause("shape", evidence))
    if not dtypes.is_integer(right.dtype) and dtypes.eps(right.dtype) > dtypes.eps(dtype):
        raise ValueError(f"reference must compute in double precision, but its output {place} is {right.dtype}")
    return None


def _of_types(place: int, got: np.ndarray, operands: Sequence[np.ndarray]) -> list[str]:
    """Half types often give their sums in float32. A float64 result of narrower inputs is more often a slip."""
    is_double = [dtypes.real_of(x.dtype) == dtypes.FLOAT64 for x in (got, *operands)]
    if operands and is_double[0] and not any(is_double[1:]):
        return [f"Output {place} is {got.dtype}, although no input is. It was held to the inputs' precision."]
    return []


def _of_coverage(place: int, sensitivity: Sensitivity, index: int) -> list[str]:
    right, notes = sensitivity.expected[index], []
    if undefined := int(np.isnan(right).sum()):
        notes.append(f"Output {place} is NaN in {undefined:,} of {right.size:,} entries, as the reference's is.")
    if not right.any():
        notes.append(f"Output {place} is zero at these inputs, as the reference's is, which shows little.")
    elif 2 * (hidden := int(((right != 0) & (abs(right) < sensitivity.allowance(index).tolerance)).sum())) > right.size:
        notes.append(f"In {hidden:,} of the {right.size:,} entries of output {place}, a zero would have passed too.")
    return notes


def _at_its_own_precision(passed: Verdict, sensitivity: Sensitivity, index: int) -> Verdict:
    """Beside an input in a half type, a wider result of a wider input may owe its pass to digits that f never lost.

    An update of float32 weights by bfloat16 gradients would pass with either sign.
    """
    narrow, own = sensitivity.dtype, sensitivity.outputs[index].dtype
    wider = [x.dtype for x in sensitivity.inputs if is_floating(x) and x.ndim and x.dtype not in dtypes.HALF]
    if narrow not in dtypes.HALF or own in dtypes.HALF or dtypes.is_integer(own) or not wider:
        return passed
    measure = sensitivity.allowance(index, dtype=dtypes.FLOAT32).measure()
    if (measure.ratios < measure.limit).all():
        return passed
    words = f"this {own} result is right only to the digits of {narrow}, which an input has"
    return Verdict(
        "inconclusive", f"{words}; if that is meant, say precision=wb.Precision(inputs='{narrow}')", limit=passed.limit
    )


def _beside_a_coarse_reference(verdict: Verdict, got: np.ndarray, right: np.ndarray) -> Verdict:
    """A reference that works in float32 on the way cannot judge a result in double precision."""
    if not isinstance(verdict.symptom, WrongValue) or dtypes.real_of(got.dtype) != dtypes.FLOAT64:
        return verdict
    is_small = verdict.symptom.relative_error < FEW_ROUNDINGS * dtypes.eps(dtypes.FLOAT32)
    if is_small and significant_bits(right) in SINGLE_BITS and significant_bits(got) > SINGLE_BITS[-1]:
        return Verdict("inconclusive", "the reference has only the digits of float32, and f agrees with it that far")
    return verdict


def _unless_erratic(pair: Pair, first: tuple, verdicts: dict[int | None, Verdict]) -> dict[int | None, Verdict]:
    """Names the cause where a second call gives another result. Sums in no fixed order may differ a little."""
    wrong = {place: v.symptom for place, v in verdicts.items() if isinstance(v.symptom, WrongValue)}
    try:
        second = pair.run() if wrong else ()
    except EarlyVerdict:
        second = ()
    for place, symptom in wrong.items():
        assert place is not None
        is_comparable = len(second) == len(first) and np.shape(second[place]) == first[place].shape
        entry = symptom.entry
        if not is_comparable or abs(second[place][entry.at].item() - entry.got) > abs(entry.got - entry.expected) / 10:
            cause = Cause("nondeterministic", "The same call gives another result each time.")
            verdicts[place] = verdicts[place]._replace(cause=cause)
    return verdicts


class _Choices:
    """The signs or phases of a basis, and the order of complex eigenvalues, which a library may choose as it likes.

    The reference is made to choose as f did. A function that does fix them looks the same, so that gives no pass.
    """

    def __init__(
        self, operands: Sequence[np.ndarray], got: list[np.ndarray], right: list[np.ndarray], dtype: np.dtype
    ) -> None:
        self._got, self._freedom = [lift(y) for y in got], Freedom()
        if all(map(is_floating, (*got, *right))) and all(np.isfinite(y).all() for y in (*got, *right)):
            is_spectrum = dtypes.is_complex(got[0].dtype) and any(
                x.shape[-2:] == 2 * got[0].shape[-1:] for x in operands
            )
            found = candidates([lift(y) for y in right], self._got[:1] * is_spectrum, dtypes.eps(dtypes.FLOAT32))
            self._freedom = next(found, Freedom())
        self.expected = self.as_made_by_f(right)
        # A phase that is fitted to a right answer differs from 1 by rounding alone.
        self._differ = any(self._freedom) and not all(
            np.allclose(y, z, dtypes.eps(dtype) ** 0.5, 0) for y, z in zip(self.expected, right, strict=True)
        )
        self.expected = self.expected if self._differ else right

    def as_made_by_f(self, outputs: list[np.ndarray]) -> list[np.ndarray]:
        return self._freedom.as_chosen_in(self._got, [lift(y) for y in outputs]) if any(self._freedom) else outputs

    def revised(self, verdict: Verdict, sensitivity: Sensitivity, index: int) -> Verdict:
        """The rows of a QR factorisation's R turn with the columns of its Q, so only their sizes can be compared."""
        if not self._differ:
            return verdict
        is_free = index in self._freedom.phases or (self._freedom.order and index == 0)
        sizes_agree = (
            abs(abs(self._got[index]) - abs(self.expected[index])) < sensitivity.allowance(index).tolerance
        ).all()
        if (
            verdict.status == "pass"
            if is_free
            else verdict.status == "fail" and sizes_agree and self._got[index].ndim > 1
        ):
            what = "order, sign or phase" if self._freedom.order else "sign or phase"
            words = f"f and the reference differ only in the {what} of eigenvalues or basis vectors, which may be free"
            return Verdict("inconclusive", f"{words}; for a pass, check a function that ignores it, such as abs(v)")
        return verdict
