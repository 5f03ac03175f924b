"""From a case and a backend to results."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from workbench import backends
from workbench.backends import Backend
from workbench.cases.case import Case
from workbench.checks.accuracy import check_forward
from workbench.checks.derivatives.gradient import Record, check_gradients
from workbench.checks.trial import Trial
from workbench.checks.verdict import EarlyVerdict, Judged, Verdict
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.operations.operation import NoReference
from workbench.reports.result import Check


def judge(
    case: Case, backend: Backend, checks: Collection[Check], objection: str | None = None, record: Record | None = None
) -> list[Judged]:
    """The verdicts on one case. `objection` is a reason, already known, why the case cannot be run.

    A `record` receives what the gradient check measures.
    """
    checks = [check for check in checks if check in backend.checks]
    if "forward" not in checks and not ("gradient" in checks and case.has_gradient):
        return []
    if objection is None and not backend.implements(case.op):
        objection = f"the {backend.name} backend has no {case.op.name}"
    if objection is not None:
        return [Judged("forward" if "forward" in checks else "gradient", None, Verdict("unsupported", objection))]
    with np.errstate(all="ignore"):  # NaN and overflow are findings here, not accidents
        try:
            return list(_judge(Trial(case, backend), checks, record))
        except NoReference as error:
            return judge(case, backend, checks, str(error))


def judge_behind(case: Case, backend: Backend, checks: Collection[Check], judged: Sequence[Judged]) -> list[Judged]:
    """Further verdicts, on the values of calls that failed by changing an argument or by their results' type.

    Otherwise a waiver for such a fault would cover any wrong answer too.
    """
    hidden = [(check, operand) for check, operand, verdict in judged if _hides_values(verdict)]
    if not hidden:
        return []
    with np.errstate(all="ignore"):
        again = list(_judge(Trial(case, backend, values_only=True), [c for c in checks if c in backend.checks], None))
    # A failed forward pass may have kept the gradients from being judged at all.
    asked = {(check, operand) for check, operand, _ in judged}
    return [
        Judged(check, f"{operand} (its values)" if operand else "the values", verdict)
        for check, operand, verdict in again
        if ((check, operand) in hidden or (check, operand) not in asked) and not _hides_values(verdict)
    ]


def _hides_values(verdict: Verdict) -> bool:
    return verdict.cause is not None and (
        verdict.cause.name == "input-modified" or verdict.cause.pattern == "wrong type"
    )


def _judge(trial: Trial, checks: Collection[Check], record: Record | None) -> Iterator[Judged]:
    try:
        outputs, info = trial.forward()
        forward = check_forward(trial, outputs, info)
    except EarlyVerdict as early:
        forward = early.verdict
    if "forward" in checks:
        yield Judged("forward", None, forward._replace(note=trial.note))
    if "gradient" not in checks or not trial.case.has_gradient:
        return

    places = differentiable_places(trial.case)
    try:
        if forward.status in ("unsupported", "inconclusive"):
            raise EarlyVerdict(forward.status, forward.symptom)
        if forward.status == "fail" and trial.backend.uses_autodiff:
            if "forward" in checks:
                return
            raise EarlyVerdict("inconclusive", f"autodiff has no right forward pass to follow: {forward.message}")
        if forward.status == "fail":  # the VJP is still judged, on its own
            outputs = backends.get("scipy").forward(trial.op, trial.inputs, trial.options)[0]
            if not all(np.isfinite(lift(y)).all() for y in outputs):
                raise EarlyVerdict("inconclusive", "there is no right forward result to start from")
        verdicts = check_gradients(trial, outputs, record)
    except EarlyVerdict as early:
        verdicts = dict.fromkeys(places, early.verdict)
    for place in places:
        yield Judged("gradient", trial.op.operands[place].name, verdicts[place])


def differentiable_places(case: Case) -> list[int]:
    return [place for place, spec in enumerate(case.input_specs) if not dtypes.is_integer(spec.dtype)]


def dry_run(case: Case, checks: Collection[Check], backend: Backend) -> None:
    """Makes the calls that `judge` would, on arrays of the right shapes that hold nothing."""
    inputs = tuple(np.empty(*spec) for spec in case.input_specs)
    outputs, _ = backend.forward(case.op, inputs, case.options)
    if "gradient" in checks and case.has_gradient:
        needs = tuple(not dtypes.is_integer(x.dtype) for x in inputs)
        backend.backward(case.op, inputs, outputs, outputs, needs, case.options)
