"""The gradient check: each input's gradient against both of its references, within what its conditioning allows."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.cases.draw import Draw
from workbench.checks.derivatives.comparison import limits_for
from workbench.checks.derivatives.forms import judge_form
from workbench.checks.derivatives.general import GeneralCheck
from workbench.checks.derivatives.judge import FINITE_DIFFERENCES, REFERENCE_RULE, Discrepancy, Limits, judge
from workbench.checks.derivatives.references import Estimate, References
from workbench.checks.fitting import Entries, fit
from workbench.checks.narrow import with_precision
from workbench.checks.symptoms import BrokenRule, WrongEntry, WrongGradient, as_index
from workbench.checks.trial import Trial, per_item
from workbench.checks.verdict import Cause, EarlyVerdict, PartialCall, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.core.precision import Arithmetic
from workbench.operations.ratios import hermitian_part

LIMITS = Limits(ratio=10, coarsest=0.01, linear_up_to=0.1)
HALF_LIMITS = Limits(ratio=2, coarsest=0.1, linear_up_to=0.3)
"""A half type's error is a rounding or two of its own, and ten of those would hide almost anything."""
PARTIAL_CALLS_UP_TO = 200
"""The size of the first operand, up to which `needs` and None cotangents are tried too."""


class Measurement(NamedTuple):
    """One gradient of one input, beside its two references. It is all that a verdict rests on."""

    place: int
    how: PartialCall | None
    gradient: np.ndarray
    judged: np.ndarray
    """The part of the gradient that the references can judge, in their precision."""
    estimate: Estimate
    by_rule: Discrepancy
    by_differences: Discrepancy
    limits: Limits
    sample: np.ndarray | None
    """The flat indices of the matrices that were judged, if not all were."""


@dataclass
class Record:
    """A check's plain call of the VJP and its measurements, kept for a panel to draw."""

    outputs: tuple = ()
    cotangents: tuple = ()
    gradients: tuple = ()
    measurements: list[Measurement] = field(default_factory=list)


def check_gradients(trial: Trial, outputs: tuple, record: Record | None = None) -> dict[int, Verdict]:
    """A verdict for each floating input, by its place. The `record` is filled in, if one is given."""
    if trial.op.structure == "general":
        return _check_general(trial, outputs, record)
    rng = trial.case.rng("gradient")
    cotangents = _draw_cotangents(trial, outputs, rng)
    attempts = list(_attempts(trial, outputs, cotangents))
    if record is not None:
        _, plain = attempts[0]
        record.outputs, record.cotangents, record.gradients = outputs, cotangents, plain

    inputs, chosen = trial.inputs, trial.sample()
    # A shared operand's gradient draws on the whole batch, so it cannot be judged from a sample.
    sampled = chosen is not None and set(trial.batches) == {trial.case.batch}
    if chosen is not None and sampled:
        inputs, outputs, cotangents = (trial.select(group, chosen) for group in (inputs, outputs, cotangents))
    references = References(trial.op, trial.options, inputs, outputs, cotangents, rng, trial.arithmetic)

    verdicts = {}
    for place in np.flatnonzero(references.needs).tolist():
        candidates = [(how, gradients[place]) for how, gradients in attempts if gradients[place] is not None]
        try:
            if chosen is not None and sampled:
                for _, gradient in candidates:
                    if (bad := ~np.isfinite(lift(gradient))).any() and trial.case.matrix is None:
                        raise non_finite("gradient", gradient, bad)
                candidates = [(how, trial.select([gradient], chosen)[0]) for how, gradient in candidates]
            verdicts[place] = _judge_input(trial, references, place, candidates, chosen if sampled else None, record)
        except EarlyVerdict as early:
            verdicts[place] = early.verdict
    return verdicts


def _check_general(trial: Trial, outputs: tuple, record: Record | None) -> dict[int, Verdict]:
    """The allowances of `References` suit smooth functions of matrices, so any other is judged as by `gradcheck`."""
    check = GeneralCheck(trial, outputs)
    (_, plain), *others = _attempts(trial, outputs, check.loss.cotangents)
    verdicts = {}
    for place in np.flatnonzero(check.needs).tolist():
        partial = [(how, gradients[place]) for how, gradients in others if how and gradients[place] is not None]
        verdicts[place] = check.verdict(place, partial)
    if record is not None:
        record.outputs, record.cotangents, record.gradients = outputs, check.loss.cotangents, plain
        rng, limits = trial.case.rng("gradient"), limits_for(check.loss)
        references = References(trial.op, trial.options, trial.inputs, outputs, record.cotangents, rng)
        for place, allowances in check.entry_allowances.items():
            estimate = references.estimate(place, per_item(np.maximum, allowances, trial.batches[place]))
            got = lift(plain[place])
            record.measurements.append(
                Measurement(place, None, plain[place], got, estimate, *_weigh(got, estimate, limits), limits, None)
            )
    return verdicts


def _draw_cotangents(trial: Trial, outputs: tuple, rng: np.random.Generator) -> tuple:
    """Random ones, in the outputs' types, of a loss that has a gradient at these outputs."""
    drawn = tuple(None if dtypes.is_integer(y.dtype) else Draw(rng, y.dtype).normal(y.shape) for y in outputs)
    if trial.case.family.real:
        drawn = tuple(None if y_bar is None else y_bar.real for y_bar in drawn)
    if outputs[0].size:
        admit = trial.op.portable_cotangents if trial.backend.foreign else trial.op.admissible_cotangents
        drawn = admit(tuple(map(lift, outputs)), drawn)
    return tuple(None if x is None else cast(np.asarray(x), y.dtype) for x, y in zip(drawn, outputs, strict=True))


def _attempts(trial: Trial, outputs: tuple, cotangents: tuple) -> Iterator[tuple[PartialCall | None, tuple]]:
    """The same gradients, asked for in each of the ways that a framework asks."""
    needs = tuple(not dtypes.is_integer(x.dtype) for x in trial.inputs)
    yield None, trial.backward(outputs, cotangents, needs)
    if trial.inputs[0].size > PARTIAL_CALLS_UP_TO or not trial.backend.takes_needs:
        return
    if trial.backend.foreign and (trial.case.family_name, trial.case.layout) != ("random", "contiguous"):
        return  # such a call can end a framework's process, and each costs seconds to start again
    if sum(needs) > 1:
        for place in np.flatnonzero(needs):
            alone = tuple(bool(other == place) for other in range(len(needs)))
            yield PartialCall(alone), _attempt(PartialCall(alone), trial, outputs, cotangents, alone)
    given = [place for place, y_bar in enumerate(cotangents) if y_bar is not None]
    if len(given) > 1:
        parts = [
            _attempt(
                PartialCall(output=place),
                trial,
                outputs,
                tuple(y_bar if other == place else None for other, y_bar in enumerate(cotangents)),
                needs,
            )
            for place in given
        ]
        sums = tuple(sum(terms) if needed else None for *terms, needed in zip(*parts, needs, strict=True))
        yield PartialCall(), sums


def _attempt(how: PartialCall, trial: Trial, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple:
    try:
        return trial.backward(outputs, cotangents, needs)
    except EarlyVerdict as early:
        early.verdict = early.verdict._replace(variant=how)
        raise


def _judge_input(
    trial: Trial,
    references: References,
    place: int,
    candidates: Sequence[tuple[PartialCall | None, np.ndarray]],
    sample: np.ndarray | None,
    record: Record | None,
) -> Verdict:
    dtype = references.dtype
    limits = _limits(references.eps)
    if references.inputs[place].size == 0 or references.outputs[0].size == 0:
        if any(lift(gradient).any() for _, gradient in candidates):
            raise EarlyVerdict("fail", BrokenRule("the output is empty, so the gradient should be zero"), Cause())
        return Verdict("pass", ratio=0, limit=limits.ratio)

    if obstacle := references.op.gradient_obstacle(*references.given[:2]):
        raise EarlyVerdict("unsupported", obstacle)
    estimate = references.estimate(place)
    if np.isfinite(estimate.size).all() and not np.isfinite(lift(cast(estimate.gradient, dtype))).all():
        raise EarlyVerdict("unsupported", f"the gradient overflows {dtype}")
    if not np.all(limits.ratio * (estimate.allowance + estimate.slope.error) <= limits.coarsest * estimate.size):
        estimate = estimate._replace(size=np.maximum(estimate.size, references.typical_size(place)))

    unread = trial.op.unread(trial.case.shapes, trial.options).get(place, False)
    verdicts = []
    for how, gradient in candidates:
        judged = hermitian_part(lift(gradient)) if trial.op.hermitian_input else lift(gradient)
        by_rule, by_differences = _weigh(judged, estimate, limits)
        measurement = Measurement(place, how, gradient, judged, estimate, by_rule, by_differences, limits, sample)
        if record is not None:
            record.measurements.append(measurement)
        verdict = _judge(measurement, references)
        if verdict.status == "pass" and trial.op.hermitian_input:
            tolerance = limits.ratio * estimate.allowance
            verdict = judge_form(lift(gradient), tolerance, trial.backend.cholesky_gradient, [unread]) or verdict
        verdicts.append(verdict)
    verdict = max(verdicts, key=lambda v: (v.status == "fail", v.status != "pass", v.status == "pass" and v.ratio))
    if verdict.status == "pass" or verdict.resolution <= limits.coarsest:
        return verdict
    # Too ill-conditioned to judge the digits is not too ill-conditioned to expect a number.
    if np.all(
        estimate.size + estimate.allowance < dtypes.largest(dtype) * dtypes.eps(dtype)
    ) and not trial.near_singular(equilibrated=True):
        for _, gradient in candidates:
            if (bad := ~np.isfinite(lift(gradient))).any():
                raise non_finite("gradient", gradient, bad)
    return verdict


def _weigh(gradient: np.ndarray, estimate: Estimate, limits: Limits) -> tuple[Discrepancy, Discrepancy]:
    """The gradient against the reference rule, and against finite differences."""
    size, allowance, slope = estimate.size, estimate.allowance, estimate.slope
    misses = per_item(np.maximum, abs(gradient - estimate.gradient), size.shape)
    along = per_item(np.add, (gradient.conj() * estimate.direction).real, size.shape)
    # A gradient that is exactly zero has no size to be relative to, and the rule gives it no allowance.
    vanishes = (size == 0) & (allowance == 0)
    return (
        Discrepancy.weigh(REFERENCE_RULE, misses, allowance, size, vanishes, limits),
        Discrepancy.weigh(
            FINITE_DIFFERENCES, abs(along - slope.value), allowance + slope.error, size, vanishes, limits
        ),
    )


def _judge(measured: Measurement, references: References) -> Verdict:
    limits, discrepancies = measured.limits, (measured.by_rule, measured.by_differences)
    too_coarse = f"too ill-conditioned at this precision to resolve an error of {limits.coarsest:.0%} in the gradient"
    verdict = judge(discrepancies, limits, lambda: too_coarse)
    if verdict.status == "pass" and verdict.resolution == 0:  # the gradient is zero, so no error is relative to it
        return verdict._replace(resolution=np.nan)
    if not isinstance(verdict.symptom, WrongGradient):
        return verdict

    got, estimate = measured.judged, measured.estimate
    failed = next(each for each in discrepancies if each.wrong.any())
    if not np.isfinite(got[failed.wrong]).all():
        raise non_finite("gradient", measured.gradient, ~np.isfinite(got))
    if failed is measured.by_rule:
        symptom = verdict.symptom._replace(entry=_worst_entry(measured))
        cause = fit(measured.gradient, Entries(got, estimate.gradient, limits.ratio * estimate.allowance))
        cause = with_precision(
            cause, measured.gradient, measured.gradient.dtype, functools.partial(_would_pass, measured, references)
        )
        verdict = verdict._replace(symptom=symptom, cause=cause)
    return verdict._replace(variant=measured.how)


def _limits(eps: float) -> Limits:
    return HALF_LIMITS if eps >= dtypes.eps(dtypes.FLOAT16) else LIMITS


def _would_pass(measured: Measurement, references: References, narrower: Arithmetic) -> bool:
    """Whether the gradient would be near enough to the rule's, had this been declared too."""
    estimate, other = measured.estimate, narrower.on_top_of(references.arithmetic)
    misses = per_item(np.maximum, abs(measured.judged - estimate.gradient), estimate.size.shape)
    allowance = estimate.allowance * references.room(measured.place, other) + other.flushed_below
    limits = _limits(references.eps_in(other))
    # The allowance of an 8-bit type would admit a gradient with no right digit, which earns no pass.
    has_digits = not narrower.eps or (misses <= limits.coarsest * estimate.size).all()
    return bool(has_digits and (misses <= limits.ratio * allowance).all())


def _worst_entry(measured: Measurement) -> WrongEntry:
    """The entry that is furthest from the rule's, in the matrix that fares worst."""
    worst = measured.by_rule.worst
    got, right = measured.judged[worst], measured.estimate.gradient[worst]
    entry = np.unravel_index(np.argmax(abs(got - right)), got.shape)
    matrix = worst if measured.sample is None else measured.sample[list(worst)]
    return WrongEntry(as_index((*matrix, *entry)), got[entry], right[entry], True)
