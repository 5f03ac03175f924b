"""The operations in PaddlePaddle's own functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.frameworks.base import FrameworkBackend
from workbench.core.arrays import Array, Shape
from workbench.operations.operation import Operation


class PaddleBackend(FrameworkBackend):
    name, title = "paddle", "Paddle"
    convention = Convention(pivot_base=1)
    rounds_scalars_to_half = True

    def call_forward(self, op: Operation, inputs: Sequence[Array], options: Mapping[str, Any]) -> Any:
        return self._if_registered(super().call_forward, op, inputs, options)

    def call_vjp(self, *arguments: Any) -> Any:
        return self._if_registered(super().call_vjp, *arguments)

    def _if_registered(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Makes the call. Paddle tells of a kernel that it lacks only in the text of a RuntimeError."""
        try:
            return call(*arguments)
        except RuntimeError as error:
            if "is not registered" not in str(error):
                raise
            kernel = str(error).partition("of kernel `")[2].partition("`")[0]
            raise self.lacks(f"{kernel} kernel for this dtype and device") from None

    def oriented(self, a: Array, trans: str) -> Array:
        a = a if trans == "N" else a.mT
        return a.conj() if trans == "C" and a.is_complex() else a

    def copy(self, x: Array) -> Array:
        return x.clone()

    def trsm(
        self, a: Array, b: Array, *, alpha: complex, side: str, lower: bool, trans: str, unit_diagonal: bool
    ) -> Array:
        a = a.conj() if trans == "C" and a.is_complex() else a
        right = side == "right"  # x·A = b is Aᵀ·xᵀ = bᵀ
        b = b if alpha == 1 else b * alpha
        x = self.module.linalg.triangular_solve(
            a, b.mT if right else b, upper=not lower, transpose=(trans != "N") != right, unitriangular=unit_diagonal
        )
        return x.mT if right else x

    def lu_factor(self, a: Array) -> tuple:
        return tuple(self.module.linalg.lu(a))

    def lu_solve(self, lu: Array, pivots: Array, b: Array, *, trans: str) -> Array:
        lu, pivots, b = self.on_one_batch([lu, pivots, b], [2, 1, 2])
        return self.module.linalg.lu_solve(b, lu, pivots, trans)

    def real(self, z: Array) -> Array:
        return self.module.real(self._complex_only(z))

    def imag(self, z: Array) -> Array:
        return self.module.imag(self._complex_only(z))

    def _complex_only(self, z: Array) -> Array:
        if not z.is_complex():
            raise self.lacks("parts of a real tensor")
        return z

    def eye(self, *, rows: int, columns: int | None, batch: Shape, dtype: np.dtype) -> Array:
        identity = self.module.eye(rows, columns, dtype=dtype.name)
        return self.broadcast_to(identity, [*batch, *identity.shape])
