"""How far a declared precision may move a result.

These errors are excused, and not multiplied by a test ratio's limit, which would admit four or five bits fewer than
were declared.
"""

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.core.precision import Arithmetic, Format

SPREAD = 1.5
"""A rounding error's standard deviation is about 0.22 of the most that it can be, so this is nearly seven of them."""
DRIFT = 1.25
"""Errors that do not cancel, as when a sum stalls, may be this many times those of a sum taken term by term."""


def of_terms(gauge: np.ndarray, expected: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
    """For a sum of two scaled terms at most, whose magnitudes add up to the gauge."""
    accumulator = Arithmetic(inputs=arithmetic.accumulator)
    rounding = 2 * arithmetic.input_error(gauge) + 2 * accumulator.input_error(gauge)
    return rounding + arithmetic.output_error(expected) + 2 * arithmetic.flushed_below


def of_product(a: np.ndarray, b: np.ndarray, arithmetic: Arithmetic) -> np.ndarray | float:
    """For each entry of a·b, before it is written.

    The worst case grows with the number of terms, and rounding errors only with its root, so the allowance follows
    the root. To that is added a bias, since cutting digits off always errs toward zero.
    """
    if not any(arithmetic):
        return 0
    a, b, terms = lift(a), lift(b), a.shape[-1]
    sizes, others, error = abs(a), abs(b), np.zeros(())
    if arithmetic.inputs:
        cut = Arithmetic(inputs=arithmetic.inputs).input_error
        spread = np.sqrt(cut(a) ** 2 @ others**2 + sizes**2 @ cut(b) ** 2)
        error = error + SPREAD * spread + 2 * arithmetic.inputs.eps * abs(a @ b)
    if narrow := arithmetic.accumulator:
        partial_sums = abs(a @ b) + 2 * np.sqrt(sizes**2 @ others**2) + narrow.smallest_normal
        error = error + narrow.eps / 2 * terms**0.5 * partial_sums + DRIFT * abs(_term_by_term(a, b, narrow) - a @ b)
    if arithmetic.flushed_below:
        flush = Arithmetic(flushed_below=arithmetic.flushed_below).input_error
        error = error + flush(a) @ others + sizes @ flush(b)
    return error


def of_residual(left: np.ndarray, right: np.ndarray, arithmetic: Arithmetic) -> np.ndarray | float:
    """For each entry of left·right less what it should equal, where a factorisation or a solve gave either factor.

    A result is an operand there, and any of the products that made it may have been flushed.
    """
    if not any(arithmetic):
        return 0
    coarser = max(filter(None, [arithmetic.inputs, arithmetic.output]), key=lambda each: each.eps, default=None)
    flushed = (left.shape[-1] + 1) * arithmetic.flushed_below * (1 + dtypes.is_complex(left.dtype))
    return of_product(left, right, arithmetic._replace(inputs=coarser)) + flushed


def _term_by_term(a: np.ndarray, b: np.ndarray, narrow: Format) -> np.ndarray:
    total = a[..., :0] @ b[..., :0, :]
    for k in range(a.shape[-1]):
        total = narrow.round(total + a[..., k, None] * b[..., k, None, :])
    return total
