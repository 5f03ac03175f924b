"""The forward check: failures are reported, and healthy results meet LAPACK's test ratios."""

import functools
from math import prod

import numpy as np

from workbench import backends
from workbench.checks.entrywise import judge_output
from workbench.checks.fitting import Entries, fit, for_rank
from workbench.checks.narrow import fitting_flush, with_precision
from workbench.checks.symptoms import BrokenRule, OverLimit, first_marked
from workbench.checks.trial import Trial, per_item
from workbench.checks.verdict import Cause, EarlyVerdict, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.core.precision import Arithmetic
from workbench.operations.ratios import Measure
from workbench.operations.sensitivity import Sensitivity


def check_forward(trial: Trial, outputs: tuple, info: np.ndarray) -> Verdict:
    if trial.op.structure == "general":
        return _check_entries(trial, outputs)
    case, inputs, whole = trial.case, trial.inputs, outputs[0]
    outputs = trial.as_judged(outputs)
    healthy = _check_failures(trial, outputs, info)
    for x in outputs:
        bad = ~np.isfinite(lift(x)) & healthy.reshape(healthy.shape + (1,) * (x.ndim - healthy.ndim))
        if bad.any():
            if case.matrix is not None and not all(np.isfinite(lift(y)).all() for y in _reference(trial)[0]):
                raise EarlyVerdict("unsupported", f"the result overflows {case.dtype}")
            if trial.near_singular():
                raise EarlyVerdict(
                    "inconclusive", "the result overflowed on a matrix that is singular to this precision"
                )
            raise non_finite("output", x, bad)

    # A factorisation's measures loop over the batch; the others are as quick as the operation.
    chosen = trial.sample() if trial.op.can_fail else None
    if chosen is not None or not healthy.all():
        chosen = np.arange(prod(case.batch)) if chosen is None else chosen
        chosen = chosen[healthy.ravel()[chosen]]
        inputs, outputs = trial.select(inputs, chosen, trial.batches), trial.select(outputs, chosen)
    if not any(x.size for x in outputs):
        return Verdict("pass", ratio=0, limit=1)

    measures = _measures(trial, inputs, outputs, trial.arithmetic)
    failed = [measure for measure in measures if not _worst(measure) < measure.limit]
    if not failed:
        if lax := [measure.name for measure in measures if np.any(measure.admits_anything)]:
            return Verdict(
                "inconclusive", f"in this case and precision, the allowance for the {lax[0]} admits anything"
            )
        closest = max(reversed(measures), key=lambda measure: _worst(measure) / measure.limit)
        return Verdict("pass", closest.name, None, _worst(closest), closest.limit)
    measure = failed[0]
    wrong = ~(measure.ratios < measure.limit)
    first = first_marked(wrong)
    if chosen is not None and first:
        first = (int(chosen[first[0]]), *first[1:])
    symptom = OverLimit(
        measure.name, _worst(measure), measure.limit, int(wrong.sum()), wrong.size, first, measure.is_count
    )
    cause = Cause(measure.cause) if measure.cause else _erratic(trial, whole) or _cause(trial, inputs, outputs)
    return Verdict("fail", symptom, cause, symptom.ratio, measure.limit)


def _check_entries(trial: Trial, outputs: tuple) -> Verdict:
    """An operation with no test ratios is judged as `check` judges any function. Its worst output decides."""
    reference = functools.partial(trial.op.reference, **trial.options)
    sensitivity = Sensitivity(reference, trial.inputs, outputs, trial.arithmetic)
    sensitivity.look_closer()
    places = [place for place, y in enumerate(outputs) if y.size]
    verdicts = {place: judge_output(sensitivity, place, place, trial.outputs_at) for place in places}
    for place, verdict in verdicts.items():
        if verdict.status == "fail":
            cause = for_rank(verdict.cause or Cause(), outputs[place].ndim - len(trial.case.batch))
            is_finite = np.isfinite(lift(outputs[place])).all()
            return verdict._replace(cause=(is_finite and _erratic(trial, outputs[place], place)) or cause)
    worst = max(verdicts.values(), key=lambda verdict: (verdict.status != "pass", verdict.ratio), default=None)
    return worst or Verdict("pass", ratio=0, limit=1)


def _measures(trial: Trial, inputs: tuple, outputs: tuple, arithmetic: Arithmetic) -> list[Measure]:
    measures = trial.op.measures(inputs, outputs, trial.options, arithmetic)
    return [measure for measure in measures if not (measure.ours_only and trial.backend.foreign)]


def _passes(measures: list[Measure]) -> bool:
    return all(_worst(measure) < measure.limit and not np.any(measure.admits_anything) for measure in measures)


def _cause(trial: Trial, inputs: tuple, outputs: tuple) -> Cause:
    """What the wrong answer shows by itself. Flushing comes first, since it often spoils one triangle or one row."""

    def passes(other: Arithmetic) -> bool:
        return _passes(_measures(trial, inputs, outputs, other.on_top_of(trial.arithmetic)))

    dtype = trial.case.dtype
    return fitting_flush(dtype, passes) or with_precision(_fit(trial, inputs, outputs), outputs[0], dtype, passes)


def _erratic(trial: Trial, first: np.ndarray, place: int = 0) -> Cause | None:
    """The cause, if a second call gives another result. Sums in no fixed order may differ in their last digits."""
    change = abs(lift(trial.forward()[0][place]).astype(complex) - lift(first))
    last_digits = 0 if dtypes.is_integer(first.dtype) else 100 * dtypes.eps(first.dtype)
    if np.nanmax(change) > last_digits * np.nanmax(abs(lift(first))):
        return Cause("nondeterministic", "The same call gives another result each time.")
    return None


def _fit(trial: Trial, inputs: tuple, outputs: tuple) -> Cause:
    """How the worst output differs from the reference's, where that is unique enough to compare with."""
    op, options, scipy = trial.op, trial.options, backends.get("scipy")
    if not inputs or dtypes.is_integer(outputs[0].dtype):
        return Cause()
    exact = op.smooth_near(outputs, options) or (lambda *x: scipy.forward(op, x, options)[0])
    fits = []
    for got, right, spec in zip(outputs, exact(*map(lift, inputs)), trial.case.output_specs, strict=True):
        if not dtypes.is_integer(got.dtype):
            batch = got.shape[: got.ndim - len(spec.shape) + len(trial.case.batch)]
            own_error = abs(lift(scipy.forward(op, inputs, options)[0][0]) - right) if len(outputs) == 1 else 0
            tolerance = per_item(np.maximum, 30 * dtypes.eps(got.dtype) * abs(right) + 10 * own_error, batch)
            fits.append((got, Entries(lift(got), right, tolerance)))
    return fit(*max(fits, key=lambda pair: pair[1].excess))


def _worst(measure: Measure) -> float:
    return float(np.max(measure.ratios, initial=0))


def _reference(trial: Trial) -> tuple:
    return backends.get("scipy").forward(trial.op, trial.inputs, trial.options)


def _check_failures(trial: Trial, outputs: tuple, info: np.ndarray) -> np.ndarray:
    """Which items of the batch should have an answer. The others must be flagged in `info`, or be NaN."""
    batch = trial.case.batch
    expected = _reference(trial)[1] if trial.case.family.broken else np.zeros(batch, np.int32)
    healthy = np.asarray(expected == 0)
    if info[healthy].any():
        report = trial.op.describe_failure(np.where(healthy, info, 0))
        if trial.near_singular():
            raise EarlyVerdict(
                "inconclusive", "the matrix is singular to this precision, and the factorisation said so"
            )
        raise EarlyVerdict("fail", BrokenRule(f"it refused a healthy matrix: {report}"), Cause("error"))
    if healthy.all():
        return healthy

    all_finite = np.logical_and.reduce([per_item(np.logical_and, np.isfinite(x), batch, True) for x in outputs])
    hidden = ~healthy & (info == 0) & all_finite
    if trial.backend.foreign:
        hidden &= ~(np.asarray(trial.op.shows_failure(outputs)) | trial.case.family.has_limit)
        if trial.case.family.may_round_away and hidden.any():
            # Householder QR, say, meets a tiny pivot and no zero. Its huge answer solves a neighbouring system.
            chosen = np.flatnonzero(hidden)
            given = trial.select(trial.inputs, chosen, trial.batches), trial.select(outputs, chosen)
            hidden &= not _passes(_measures(trial, *given, trial.arithmetic))
    if hidden.any():
        what = trial.op.describe_failure(np.where(hidden, expected, 0))
        raise EarlyVerdict(
            "fail", BrokenRule(f"it gave a finite answer and no error, although in {what}"), Cause("unreported")
        )
    # Our own callables raise by `info`, so for them NaN alone is no report.
    misreported = (info != expected) & ((info != 0) | (not trial.backend.foreign))
    if misreported.any():
        words = f"info is {info[misreported][0]} where it should be {expected[misreported][0]}"
        raise EarlyVerdict("fail", BrokenRule(words), Cause("unreported"))
    return healthy
