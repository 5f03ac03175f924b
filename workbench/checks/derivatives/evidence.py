"""What lies behind the verdict on a catalogue case's gradient, for a panel to draw."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench import backends
from workbench.backends import Backend
from workbench.checks.derivatives.differences import FIRST_STEP, SHRINK
from workbench.checks.derivatives.gradient import HALF_LIMIT, LIMIT, draw_cotangents
from workbench.checks.derivatives.references import Estimate, References
from workbench.checks.symptoms import as_index
from workbench.checks.trial import Trial, per_item
from workbench.checks.verdict import EarlyVerdict
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.operations.ratios import hermitian_part, quotient

STEPS = 15
"""The ladder is followed at least this far, to show where rounding takes over."""


class Evidence(NamedTuple):
    """The tested and the reference gradient of one matrix of one input, and the slope at each step."""

    label: str
    tested: np.ndarray
    reference: np.ndarray
    allowed: float
    """The error in an entry at which it would fail."""
    ladder: pd.DataFrame
    fault_is_idle: bool
    """Whether a fault was planted that changes no gradient here."""


def gather(trial: Trial, place: int, without_fault: Backend | None) -> Evidence:
    """`without_fault` is the same backend, where the trial's has had a fault planted in it."""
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
    if without_fault:
        sound = Trial(trial.case, without_fault)
        idle = all(map(np.array_equal, gradients, sound.backward(outputs, cotangents, references.needs)))
    # The inputs are taken in turn, as in the check, so that the direction is the one that it drew.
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
