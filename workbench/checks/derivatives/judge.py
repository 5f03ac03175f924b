"""The one judge of derivatives: an error, over what a right implementation may commit, for each item of a batch.

`verify`, `gradcheck` and the gradient panel measure discrepancies, in any mode and order, and bring them here.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from workbench.checks.symptoms import Index, WrongGradient, as_index
from workbench.checks.verdict import Cause, Verdict
from workbench.operations.ratios import quotient

FINITE_DIFFERENCES = "finite differences"
REFERENCE_RULE = "the reference rule"
GROSS_ERROR = 0.5
"""The relative error that a wrong index leaves, at least. A check with a coarser resolution shows nothing."""


class Limits(NamedTuple):
    ratio: float
    """An error of this many allowances fails."""
    coarsest: float
    """A check that could not see a relative error this large is inconclusive."""
    linear_up_to: float
    """At a coarser resolution, first-order error analysis says nothing, and nothing can fail."""


class Discrepancy(NamedTuple):
    """A derivative beside one reference. Each array has an entry for each item."""

    against: str
    errors: np.ndarray
    allowed: np.ndarray
    sizes: np.ndarray
    """Those of the right derivative, which make an error relative."""
    resolutions: np.ndarray
    """The smallest relative error that would fail."""
    wrong: np.ndarray

    @classmethod
    def weigh(
        cls,
        against: str,
        errors: np.ndarray,
        allowed: np.ndarray,
        sizes: np.ndarray,
        vanishes: np.ndarray,
        limits: Limits,
    ) -> "Discrepancy":
        """Where the right derivative `vanishes` it has no size, and any error beyond the limit fails."""
        resolutions = np.where(vanishes & np.isfinite(allowed), 0, quotient(limits.ratio * allowed, sizes))
        wrong = ~(quotient(errors, allowed) < limits.ratio) & (resolutions < limits.linear_up_to)
        return cls(against, errors, allowed, sizes, resolutions, wrong)

    @property
    def ratios(self) -> np.ndarray:
        return quotient(self.errors, self.allowed)

    @property
    def worst(self) -> Index:
        """The wrong item with the largest ratio."""
        ratios = np.where(self.wrong, np.nan_to_num(self.ratios, nan=np.inf), -1)
        return as_index(np.unravel_index(np.argmax(ratios), ratios.shape))


def judge(
    discrepancies: Sequence[Discrepancy], limits: Limits, why_coarse: Callable[[], str], obstacle: str | None = None
) -> Verdict:
    """A failure against the first reference that shows one, with its cause still to be found.

    Otherwise it is a pass, unless there is an `obstacle` to one, or some reference is too coarse.
    """
    for each in discrepancies:
        if each.wrong.any():
            error, size, resolution, ratio = (
                float(x[each.worst]) for x in (each.errors, each.sizes, each.resolutions, each.ratios)
            )
            symptom = WrongGradient(each.against, error, size, resolution)
            return Verdict("fail", symptom, Cause(), ratio, limits.ratio, resolution)
    ratio = float(np.max([each.ratios for each in discrepancies]))
    resolution = float(np.max([each.resolutions for each in discrepancies]))
    if obstacle is None and resolution <= limits.coarsest and ratio < limits.ratio:
        return Verdict("pass", "", None, ratio, limits.ratio, resolution)
    return Verdict(
        "inconclusive", obstacle or why_coarse(), None, np.nan, limits.ratio, max(resolution, limits.coarsest)
    )
