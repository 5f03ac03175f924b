"""The forms that the gradient of a Hermitian input may take. Steps within the structure see only its Hermitian part."""

from collections.abc import Sequence

import numpy as np

from workbench.checks.symptoms import BrokenRule
from workbench.checks.verdict import Cause, Verdict
from workbench.operations.ratios import hermitian_part


def judge_form(
    gradient: np.ndarray, tolerance: np.ndarray, claimed: str, unread: Sequence[np.ndarray | bool]
) -> Verdict | None:
    """A failure if the form is not the one claimed. `unread` masks each triangle that may be the empty one."""
    allowed = np.reshape(tolerance, np.shape(tolerance) + (1,) * (gradient.ndim - np.ndim(tolerance)))
    forms = {
        "hermitian": (abs(gradient - hermitian_part(gradient)) <= allowed).all(),
        "triangle": any((abs(np.where(mask, gradient, 0)) <= allowed).all() for mask in unread),
        "any": True,
    }
    if forms[claimed]:
        return None
    found = next(name for name, holds in forms.items() if holds)
    words = {"hermitian": "Hermitian", "triangle": "triangular", "any": "neither Hermitian nor triangular"}
    symptom = BrokenRule(
        f"its Hermitian part is right, but the gradient is {words[found]}, and the convention is {claimed!r}"
    )
    return Verdict(
        "fail", symptom, Cause("convention", f"It would pass with wb.Convention(cholesky_gradient={found!r}).")
    )
