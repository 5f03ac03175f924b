"""Declared structures: which steps keep an input within its own."""

from typing import Any

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.operations.ratios import adjoint_of

STRUCTURES = ("hermitian", "symmetric", "lower", "upper", "triangular")


def resolve(name: str, declared: Any, x: np.ndarray) -> str:
    """One of "hermitian", "symmetric" (complex only), "lower" and "upper". Raises if x is plainly not so."""
    if declared not in STRUCTURES:
        raise ValueError(f"the structure of {name} must be one of {', '.join(map(repr, STRUCTURES))}, not {declared!r}")
    if x.ndim < 2 or (declared in STRUCTURES[:2] and x.shape[-1] != x.shape[-2]):
        raise ValueError(f"{name} cannot be {declared}: its shape is {x.shape}")
    if declared == "triangular":
        if np.triu(x, 1).any() and np.tril(x, -1).any():
            raise ValueError(f"{name} has entries in both triangles: say which counts, 'lower' or 'upper'")
        return "upper" if np.triu(x, 1).any() else "lower"
    return "hermitian" if declared == "symmetric" and not dtypes.is_complex(x.dtype) else declared


def project(structure: str | None, x: np.ndarray) -> np.ndarray:
    if structure in ("lower", "upper"):
        return np.tril(x) if structure == "lower" else np.triu(x)
    if structure is None:
        return x
    return x / 2 + (adjoint_of(x) if structure == "hermitian" else x.swapaxes(-1, -2)) / 2


def is_mirrored(structure: str | None) -> bool:
    return structure in ("hermitian", "symmetric")


def signs(rng: np.random.Generator, like: np.ndarray, structure: str | None = None) -> np.ndarray:
    """Random entries of size about 1, none small: a single wrong entry cannot then hide behind a small weight."""

    def draw() -> np.ndarray:
        values = rng.uniform(-0.5, 0.5, like.shape)
        return np.asarray(values + np.copysign(0.75, values))

    values = np.asarray((draw() + 1j * draw()) / 2**0.5) if dtypes.is_complex(like.dtype) else draw()
    if is_mirrored(structure):
        values = np.tril(values) + np.tril(values, -1)
    return lift(project(structure, values))
