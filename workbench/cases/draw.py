"""Random arrays in double precision, real or complex to suit a case's dtype."""

import math

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Shape
from workbench.operations.ratios import adjoint_of


class Draw:
    def __init__(self, rng: np.random.Generator, dtype: np.dtype) -> None:
        self.rng, self.dtype, self.is_complex = rng, dtype, dtypes.is_complex(dtype)

    def normal(self, shape: Shape) -> np.ndarray:
        """Standard normal entries, except for int8, which is uniform over its whole range."""
        if dtypes.is_integer(self.dtype):
            return self.rng.integers(-128, 128, shape)
        if self.is_complex:
            return self.rng.standard_normal((*shape, 2)).view(complex)[..., 0]
        return self.rng.standard_normal(shape)

    def unitary(self, shape: Shape) -> np.ndarray:
        q, r = np.linalg.qr(self.normal(shape))
        return q * np.sign(r.diagonal(axis1=-2, axis2=-1))[..., None, :]

    def conditioned(self, shape: Shape, condition: float, *, positive: bool = False) -> np.ndarray:
        """A square matrix with singular values in geometric progression down to the largest over `condition`."""
        left = self.unitary(shape)
        largest = self.rng.uniform(1, 2, (*shape[:-2], 1, 1))
        a = (left * (largest * np.geomspace(1, 1 / condition, shape[-1]))) @ adjoint_of(
            left if positive else self.unitary(shape)
        )
        return (a + adjoint_of(a)) / 2 if positive else a

    def spaced(self, shape: Shape) -> np.ndarray:
        """Real numbers in (−1, 1), shuffled, no two along the last axis closer than one over their count."""
        places = np.arange(shape[-1]) + self.rng.uniform(0.25, 0.75, shape)
        return self.rng.permuted(2 * places / max(shape[-1], 1) - 1, axis=-1)

    def scattered(self, shape: Shape) -> np.ndarray:
        """Complex numbers that are kept apart: each has a cell of a square grid to itself."""
        side = max(math.ceil(shape[-1] ** 0.5), 1)
        cells = self.rng.permuted(np.broadcast_to(np.arange(side * side), (*shape[:-1], side * side)), axis=-1)
        x, y = 2 * (np.divmod(cells[..., : shape[-1]], side) + self.rng.uniform(0.25, 0.75, (2, *shape))) / side - 1
        return x + 1j * y
