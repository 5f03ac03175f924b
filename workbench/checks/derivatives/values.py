"""Judges f's own outputs against those of the user's reference, entry by entry."""

import numpy as np

from workbench.checks.derivatives.arguments import is_floating
from workbench.checks.derivatives.comparison import limits_for
from workbench.checks.derivatives.loss import Loss, rms
from workbench.checks.derivatives.numerical import SHAKES, SHORT_SUM, over_rows
from workbench.checks.derivatives.structure import signs
from workbench.checks.fitting import Entries, fit
from workbench.checks.symptoms import WrongEntry, WrongValue, as_index
from workbench.checks.verdict import Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.operations.ratios import quotient


def judge_values(loss: Loss) -> Verdict | None:
    """A failure, if an output errs by more than rounding f's inputs and its own sums explains."""
    limit = limits_for(loss).ratio
    samples = [values for _ in range(SHAKES) if (values := loss.values(_shaken(loss))) is not None]
    longest = max((max(x.shape, default=1) for x in loss.inputs if is_floating(x)), default=1)
    growth = 1 if loss.dtype in dtypes.HALF else max(1, (longest / SHORT_SUM) ** 0.5)
    for index, (place, got, right) in enumerate(zip(loss.floating, loss.given, loss.centre, strict=True)):
        returned = loss.outputs[place]
        comparable = np.isfinite(lift(cast(right, returned.dtype)))
        if (bad := comparable & ~np.isfinite(got)).any():
            return non_finite("output", returned, bad).verdict
        if not got.size:
            continue
        moves = np.array([sample[index] - right for sample in samples] or [np.full(right.shape, np.inf)])
        sensitivity = np.nan_to_num(over_rows(moves), nan=np.inf)
        # A small entry may be what is left of a sum of terms the size of its neighbours in the row.
        row = max(right.ndim - 1, 0)
        allowed = sensitivity + rms(sensitivity, row) + loss.eps * growth * (abs(right) + rms(right, row))
        allowed = allowed + dtypes.smallest_normal(returned.dtype)
        ratios = np.where(comparable, quotient(abs(got - right), allowed), 0)
        if not (ratios < limit).all():
            worst = as_index(np.unravel_index(np.argmax(ratios), ratios.shape))
            got, right = np.where(comparable, got, 0), np.where(comparable, right, 0)
            truth = Entries(got, right, limit * np.max(allowed, where=np.isfinite(allowed), initial=0))
            symptom = WrongValue(place, truth.relative_error, WrongEntry(worst, got[worst], right[worst], True))
            return Verdict("fail", symptom, fit(returned, truth), float(ratios[worst]), limit)
    return None


def _shaken(loss: Loss) -> list:
    """The inputs, each entry moved by a rounding error."""
    return [
        np.asarray(x + loss.eps * np.nan_to_num(abs(x), posinf=0) * signs(loss.rng, x)) if is_floating(x) else x
        for x in loss.point
    ]
