"""Judges f's own outputs against those of the user's reference, entry by entry."""

from collections.abc import Sequence

import numpy as np

from workbench.checks.derivatives.arguments import is_floating
from workbench.checks.derivatives.comparison import limits_for
from workbench.checks.derivatives.loss import Loss, rms
from workbench.checks.derivatives.numerical import SHAKES, SHORT_SUM, over_rows
from workbench.checks.derivatives.structure import signs
from workbench.checks.fitting import Entries, fit
from workbench.checks.symptoms import WrongEntry, WrongResults, WrongValue, as_index, first_marked
from workbench.checks.verdict import Cause, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.operations.ratios import quotient
from workbench.reports.wording import counted


def judge_values(loss: Loss) -> Verdict | None:
    """A failure, if an output errs by more than rounding f's inputs and its own sums explains."""
    expected = _of_reference(loss, loss.point)
    assert expected is not None  # the loss has already been measured there
    # A reference may leave out indices at the end, which have no gradient.
    if len(expected) > len(loss.outputs) or any(map(is_floating, loss.outputs[len(expected) :])):
        words = f"it returned {counted(len(loss.outputs), 'output')}, and the reference {len(expected)}"
        return Verdict("fail", WrongResults(words), Cause("shape"))
    samples = _shaken(loss, loss.eps)
    for place, (got, right) in enumerate(zip(loss.outputs, expected, strict=False)):
        if right is None:
            continue
        if got is None or got.shape != right.shape:
            return Verdict(
                "fail", WrongResults(f"output {place} is not of the reference's shape {right.shape}"), Cause("shape")
            )
        if is_floating(got):
            verdict = _judge_floats(loss, place, got, lift(right), [lift(sample[place]) for sample in samples])
        else:
            verdict = _judge_integers(loss, place, got, right)
        if verdict:
            return verdict
    return None


def _of_reference(loss: Loss, point: Sequence) -> list | None:
    """All its outputs, with the loss's free choices made in those that have a cotangent. None where it fails."""
    if (chosen := loss.values(point)) is None:
        return None
    by_place = dict(zip(loss.floating, chosen, strict=True))
    if len(by_place) == len(loss.outputs) and point is not loss.point:
        return chosen
    return [by_place.get(place, y) for place, y in enumerate(loss.subject.forward(point, loss.reference))]


def _shaken(loss: Loss, eps: float) -> list[list]:
    """The reference's outputs, each time with every entry of the inputs moved by this relative error."""
    points = (
        [
            np.asarray(x + eps * np.nan_to_num(abs(x), posinf=0) * signs(loss.rng, x)) if is_floating(x) else x
            for x in loss.point
        ]
        for _ in range(SHAKES)
    )
    return [outputs for point in points if (outputs := _of_reference(loss, point)) is not None]


def _judge_floats(
    loss: Loss, place: int, returned: np.ndarray, right: np.ndarray, samples: list[np.ndarray]
) -> Verdict | None:
    got, rounded, limit = lift(returned), lift(cast(right, returned.dtype)), limits_for(loss).ratio
    finite = np.isfinite(rounded)
    if (bad := finite & ~np.isfinite(got)).any():
        return non_finite("output", returned, bad).verdict
    # The reference's infinities, as under a mask, are exact. One that only rounding brings about is not compared.
    if (unlike := np.isinf(right) & (got != right)).any():
        first = first_marked(unlike)
        return Verdict("fail", WrongValue(place, np.inf, WrongEntry(first, got[first], right[first])), Cause())
    if not got.size:
        return None

    longest = max((max(x.shape, default=1) for x in loss.inputs if is_floating(x)), default=1)
    growth = 1 if loss.dtype in dtypes.HALF else max(1, (longest / SHORT_SUM) ** 0.5)
    moves = np.array([sample - right for sample in samples] or [np.full(right.shape, np.inf)])
    sensitivity = np.nan_to_num(over_rows(moves), nan=np.inf, posinf=np.inf)
    # A small entry may be what is left of a sum of terms the size of its neighbours in the row.
    row, eps = max(right.ndim - 1, 0), max(loss.eps, dtypes.eps(returned.dtype))
    allowed = sensitivity + rms(sensitivity, row) + eps * growth * (abs(right) + rms(right, row))
    allowed = allowed + dtypes.smallest_normal(returned.dtype)
    ratios = np.where(finite, quotient(abs(got - right), allowed), 0)
    if (ratios < limit).all():
        return None
    worst = as_index(np.unravel_index(np.argmax(ratios), ratios.shape))
    got, right = np.where(finite, got, 0), np.where(finite, right, 0)
    truth = Entries(got, right, limit * np.max(allowed, where=np.isfinite(allowed), initial=0))
    symptom = WrongValue(place, truth.relative_error, WrongEntry(worst, got[worst], right[worst], True))
    return Verdict("fail", symptom, fit(returned, truth), float(ratios[worst]), limit)


def _judge_integers(loss: Loss, place: int, got: np.ndarray, right: np.ndarray) -> Verdict | None:
    """Indices must be equal, unless rounding could change some of them, as it can at a tie."""
    if (got == right).all():
        return None
    samples = [sample for step in (1, limits_for(loss).ratio) for sample in _shaken(loss, step * loss.eps)]
    if not all(np.array_equal(sample[place], right) for sample in samples):
        return None
    first = first_marked(got != right)
    return Verdict("fail", WrongValue(place, np.inf, WrongEntry(first, int(got[first]), int(right[first]))), Cause())
