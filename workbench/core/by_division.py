"""Elimination and substitution with true divisions, for the rare matrix with a pivot at an end of the range.

OpenBLAS multiplies by a pivot's reciprocal, which overflows for a subnormal one, or skips the column without a
word. Reference LAPACK divides there, and so do these.
"""

import numpy as np

from workbench.core import dtypes


def has_extreme_pivot(factors: np.ndarray) -> bool:
    tiny = 4 * dtypes.smallest_normal(factors.dtype)
    sizes = abs(factors.diagonal()).tolist()
    if sizes and tiny <= min(sizes) <= max(sizes) <= 1 / tiny:
        return False
    return any(0 < size < tiny or size > 1 / tiny for size in sizes)


def _divide(x: np.ndarray, pivot: np.generic) -> np.ndarray:
    """NumPy's complex division takes a reciprocal too, so both sides are first scaled, exactly."""
    parts = np.array([pivot]).view(dtypes.real_of(x.dtype))
    exponent = -np.frexp(abs(parts).max())[1]
    return np.ldexp(x.copy().view(parts.dtype), exponent).view(x.dtype) / np.ldexp(parts, exponent).view(x.dtype)


def factor(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lu, pivots = a.copy(), np.empty(len(a), np.int32)
    for k in range(len(a)):
        pivots[k] = k + np.argmax(abs(lu[k:, k].real) + abs(lu[k:, k].imag))
        lu[[k, pivots[k]]] = lu[[pivots[k], k]]
        if lu[k, k] != 0:
            lu[k + 1 :, k] = _divide(lu[k + 1 :, k], lu[k, k])
            lu[k + 1 :, k + 1 :] -= np.outer(lu[k + 1 :, k], lu[k, k + 1 :])
    return lu, pivots


def substitute(a: np.ndarray, b: np.ndarray, *, lower: bool, unit_diagonal: bool) -> np.ndarray:
    x = b.copy()
    for i in range(len(a)) if lower else reversed(range(len(a))):
        known = np.s_[:i] if lower else np.s_[i + 1 :]
        x[i] -= a[i, known] @ x[known]
        x[i] = x[i] if unit_diagonal else _divide(x[i], a[i, i])
    return x
