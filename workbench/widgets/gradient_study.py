"""The gradient experiment: the verdict on one case, and what the two references saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench import backends
from workbench.checks.derivatives.differences import FIRST_STEP, SHRINK
from workbench.checks.derivatives.forms import hermitian_part
from workbench.checks.derivatives.gradient import HALF_LIMIT, LIMIT, draw_cotangents
from workbench.checks.derivatives.references import Estimate, References
from workbench.checks.runner import judge
from workbench.checks.symptoms import as_index
from workbench.checks.trial import Trial, per_item
from workbench.checks.verdict import EarlyVerdict
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.operations.ratios import quotient
from workbench.reports.grid import WORST_FIRST
from workbench.reports.report import Report
from workbench.reports.result import Result
from workbench.widgets.subject import Setup

STEPS = 15
PLAIN_SIZE = 4
UNSURE = {"unknown", "transpose"}
"""Only a plain random case tells these from a dropped conjugate."""


class Evidence(NamedTuple):
    """About one matrix of one input."""

    label: str
    tested: np.ndarray
    reference: np.ndarray
    allowed: float
    """The error in an entry at which it would fail."""
    ladder: pd.DataFrame
    fault_is_idle: bool
    """Whether a fault was planted that changes no gradient here."""


def examine(setup: Setup, operand: str | None) -> tuple[list[Result], Evidence | None]:
    """The verdicts before any cause is sought, and the evidence about one input."""
    case, backend = setup.case(), setup.subject.backend(setup.op)
    if "gradient" not in backend.checks:
        raise ValueError("a forward function on NumPy or CuPy arrays needs a vjp, or there is no gradient to check")
    with setup.arithmetic():
        judged = judge(case, backend, ["gradient"], setup.objection())
    results = [
        Result(case.op.name, backend.name, case.id, case.dtype.name, check, operand=name, **verdict.in_words())
        for check, name, verdict in judged
    ]
    if not results:
        raise ValueError(f"{setup.description} has no gradient to check")
    if (name := shown(results, operand).operand) is None:
        return results, None
    with setup.arithmetic():
        try:
            return results, _gather(setup, Trial(case, backend), [each.name for each in case.op.operands].index(name))
        except EarlyVerdict:  # the call itself went wrong, as the verdict says
            return results, None


def shown(results: Sequence[Result], operand: str | None) -> Result:
    """Of the input that is named, or else of the first with the worst status."""
    named = [result for result in results if result.operand == operand] or results
    return min(named, key=lambda result: WORST_FIRST.index(result.status))


def conclude(setup: Setup) -> Report:
    report = setup.verify("gradient")
    if report.causes & UNSURE and (setup.matrix or setup.family != "random"):
        _borrow_causes(report, setup)
    return report


def _borrow_causes(report: Report, setup: Setup) -> None:
    """Some causes are told by varying a plain random case, so the same call is tried on a small one."""
    plain = replace(setup, matrix=None, family="random", size=min(setup.size, PLAIN_SIZE)).verify("gradient")
    named = {each.operand: each for each in plain.results if each.status == "fail" and each.cause != "unknown"}
    report.results = tuple(
        replace(
            result,
            cause=other.cause,
            evidence=f"That is the cause on a plain random matrix, which fails too. {other.evidence}",
        )
        if result.cause in UNSURE and (other := named.get(result.operand)) and other.cause != result.cause
        else result
        for result in report.results
    )


def _gather(setup: Setup, trial: Trial, place: int) -> Evidence:
    op, rng = trial.op, trial.case.rng("gradient")
    try:
        outputs = trial.forward()[0]
    except EarlyVerdict:
        outputs = backends.get("scipy").forward(op, trial.inputs, trial.options)[0]
    if not all(np.isfinite(lift(y)).all() for y in outputs):
        raise EarlyVerdict("inconclusive", "there is no forward result to start from")
    cotangents = draw_cotangents(trial, outputs, rng)
    references = References(op, trial.options, trial.inputs, outputs, cotangents, rng)
    gradients = trial.backward(outputs, cotangents, references.needs)
    tested, idle = lift(gradients[place]), False
    if setup.subject.fault:
        sound = Trial(trial.case, setup.subject.without_fault().backend(op))
        idle = all(map(np.array_equal, gradients, sound.backward(outputs, cotangents, references.needs)))
    # The inputs estimate in turn, as in the check, so that the direction is the one that it drew.
    estimate = [references.estimate(each) for each in range(place + 1) if references.needs[each]][-1]

    batch = references.batches[place]
    if op.hermitian_input and trial.backend.cholesky_gradient != "hermitian":
        tested = hermitian_part(tested)
    misses = quotient(per_item(np.maximum, abs(tested - estimate.gradient), batch), estimate.allowance)
    worst = as_index(np.unravel_index(np.argmax(misses), batch))
    label = op.operands[place].name + (str(list(worst)) if worst else "")
    shown = [np.atleast_2d(x[worst]) for x in (tested, estimate.gradient)]
    # An operand that is taken as a whole may have more axes than two.
    shown = [x.reshape(-1, x.shape[-1]) for x in shown]
    allowed = float(_limit(references) * estimate.allowance[worst])
    return Evidence(label, shown[0], shown[1], allowed, _ladder(references, place, estimate, tested, worst), idle)


def _ladder(
    references: References, place: int, estimate: Estimate, tested: np.ndarray, index: tuple[int, ...]
) -> pd.DataFrame:
    """Each step's slope against what each gradient predicts for it, relative to the gradient's largest entry.

    The check stops at the step that serves it. This goes on down the same ladder, to where rounding takes over.
    """
    x, direction = references.inputs[place], np.zeros_like(estimate.direction)
    direction[index] = estimate.direction[index]
    reach, size = np.nanmax(abs(x[index])) or 1.0, estimate.size[index] or 1.0

    def central(step: float) -> float:
        before, after = references.inputs[:place], references.inputs[place + 1 :]
        up, down = (references.forward(*before, x + sign * step * reach * direction, *after) for sign in (1, -1))
        terms = zip(references.cotangents, up, down, strict=True)
        rise = sum(np.vdot(y_bar, high - low).real for y_bar, high, low in terms if y_bar is not None)
        return rise / (2 * step * reach)

    taken = int(estimate.slope.step_errors.argmin(axis=0)[index])
    steps = FIRST_STEP / float(SHRINK) ** np.arange(max(STEPS, taken + 1) + 1)
    centrals = np.array([central(step) for step in steps])
    slopes = centrals[1:] + (centrals[1:] - centrals[:-1]) / (SHRINK**2 - 1)
    predicted = {"error": tested, "reference_error": estimate.gradient}
    errors = {name: abs(slopes - np.vdot(g[index], direction[index]).real) / size for name, g in predicted.items()}
    limit = _limit(references) * (estimate.allowance[index] + estimate.slope.error[index]) / size
    chosen = (np.arange(len(slopes)) == taken) & np.isfinite(estimate.slope.error[index])
    return pd.DataFrame({"step": steps[1:], "slope": slopes, **errors, "limit": limit, "chosen": chosen})


def _limit(references: References) -> float:
    return HALF_LIMIT if references.dtype in dtypes.HALF else LIMIT
