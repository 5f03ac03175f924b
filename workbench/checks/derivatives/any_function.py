"""The verdict on a gradient that has no reference rule, from finite differences alone."""

from typing import Any

import numpy as np

from workbench.checks.derivatives import structure as structures
from workbench.checks.derivatives.comparison import Comparison
from workbench.checks.derivatives.forms import judge_form
from workbench.checks.derivatives.ladder import CREDIBLE
from workbench.checks.derivatives.loss import Loss, rms
from workbench.checks.derivatives.numerical import NumericalGradient, over_rows
from workbench.checks.derivatives.subject import is_floating
from workbench.checks.symptoms import BrokenRule
from workbench.checks.verdict import Cause, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arrays import lift

WIDE_RANGE = 1e3
"""Entries that differ in size by more than this may each need a step of their own size."""


def judge(loss: Loss, place: int, structure: str | None, gradient: np.ndarray) -> tuple[Verdict, Comparison | None]:
    """The verdict on one input's gradient and, if its values are wrong, the comparison that may show why."""
    if gradient.size == 0 or not any(y.size for y in loss.centre):
        if lift(gradient).any():
            return Verdict("fail", BrokenRule("the output is empty, so the gradient should be zero"), Cause()), None
        return Verdict("pass", ratio=0, limit=1, resolution=0), None
    numerical = NumericalGradient(loss, place, structure)
    comparison = Comparison(numerical, gradient)
    if (bad := ~np.isfinite(comparison.got) & (numerical.reach > 0)).any():
        return _judge_non_finite(comparison, gradient, bad), None

    verdict = comparison.verdict()
    if verdict.status == "inconclusive" and not comparison.rough.any() and any(map(_is_graded, loss.point)):
        # Small entries may need small steps, as under a logarithm. But those see less of them, so they come second.
        other = Comparison(NumericalGradient(loss, place, structure, entrywise=True), gradient)
        if other.verdict().status != "inconclusive":
            comparison, verdict = other, other.verdict()

    if verdict.status == "fail":
        return verdict, comparison
    return (_judge_form(comparison, lift(gradient)) if verdict.status == "pass" else None) or verdict, None


def _is_graded(x: Any) -> bool:
    sizes = abs(x[np.isfinite(x) & (x != 0)]) if is_floating(x) else np.zeros(0)
    return bool(sizes.max(initial=0) > WIDE_RANGE * sizes.min(initial=np.inf))


def _judge_non_finite(comparison: Comparison, gradient: np.ndarray, bad: np.ndarray) -> Verdict:
    numerical, slopes = comparison.numerical, comparison.numerical.sample.slopes
    smooth = ((over_rows(slopes.error) < CREDIBLE * numerical.size) | slopes.flat.all(axis=0)) & (comparison.rough == 0)
    fits = numerical.size <= numerical.weighed(np.full((), dtypes.largest(gradient.dtype) / 16))
    if numerical.loss.all_finite and (bad.reshape(numerical.items, -1).any(axis=1) & smooth & fits).any():
        return non_finite("gradient", gradient, bad).verdict._replace(resolution=float(comparison.resolutions.min()))
    comparison.wrong[:] = False
    if comparison.rough.any():
        return comparison.verdict()
    return Verdict(
        "inconclusive", "the gradient is not finite, but f is not smooth and finite here either, or its slope overflows"
    )


def _judge_form(comparison: Comparison, gradient: np.ndarray) -> Verdict | None:
    """A failure, if the part of the gradient that steps within its structure cannot see is wrong."""
    numerical = comparison.numerical
    if numerical.structure is None:
        return None
    reach = np.min(
        numerical.reach.reshape(numerical.items, -1),
        axis=1,
        where=numerical.reach.reshape(numerical.items, -1) > 0,
        initial=np.inf,
    )
    tolerance = (comparison.limit * comparison.allowed / reach).reshape(numerical.batch)
    above = ~np.tri(gradient.shape[-2], gradient.shape[-1], dtype=bool)
    if numerical.structure == "hermitian":
        return judge_form(gradient, tolerance, numerical.loss.subject.convention.cholesky_gradient, [above, above.T])
    if numerical.structure == "symmetric":
        return None
    outside = gradient - comparison.got
    if (rms(outside, numerical.rank).reshape(numerical.batch) <= tolerance).all() and np.isfinite(outside).all():
        return None
    step = numerical.reach * structures.signs(numerical.loss.rng, numerical.x)
    if not numerical.sample_along([step - structures.project(numerical.structure, step)]).slopes.flat.all():
        return None  # f reads the other triangle, so a gradient there may be right
    other = "upper" if numerical.structure == "lower" else "lower"
    message = f"it is right in the {numerical.structure} triangle, but not zero in the {other} one, which f ignores"
    return Verdict("fail", BrokenRule(message), Cause("triangle", f"Only the {other} triangle is wrong."))
