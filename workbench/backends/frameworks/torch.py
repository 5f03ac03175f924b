"""The operations in PyTorch's own functions."""

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.frameworks.base import FrameworkBackend
from workbench.core.arrays import Array, Shape


class TorchBackend(FrameworkBackend):
    name, title = "torch", "PyTorch"
    convention = Convention(pivot_base=1)

    def copy(self, x: Array) -> Array:
        return x.clone(memory_format=self.module.contiguous_format)

    def trsm(
        self, a: Array, b: Array, *, alpha: complex, side: str, lower: bool, trans: str, unit_diagonal: bool
    ) -> Array:
        return self.module.linalg.solve_triangular(
            self.oriented(a, trans),
            b * alpha,
            upper=lower == (trans != "N"),
            left=side == "left",
            unitriangular=unit_diagonal,
        )

    def lu_factor(self, a: Array) -> tuple:
        return tuple(self.module.linalg.lu_factor(a))

    def lu_solve(self, lu: Array, pivots: Array, b: Array, *, trans: str) -> Array:
        lu, pivots = self.on_one_batch([lu, pivots], [2, 1])
        if trans == "T":
            return self.lu_solve(lu, pivots, b.conj(), trans="C").conj()
        return self.module.linalg.lu_solve(lu, pivots.contiguous(), b, adjoint=trans == "C")

    def lu_inverse(self, lu: Array, pivots: Array) -> Array:
        return self.lu_solve(lu, pivots, self.module.eye(lu.shape[-1], dtype=lu.dtype, device=lu.device), trans="N")

    def imag(self, z: Array) -> Array:
        if not z.is_complex():
            raise self.lacks("imaginary part of a real tensor")
        return z.imag

    def transpose(self, a: Array, *, axes: Shape | None) -> Array:
        return a.mT if axes is None else a.permute(axes)

    def eye(self, *, rows: int, columns: int | None, batch: Shape, dtype: np.dtype) -> Array:
        shape, torch = (rows, rows if columns is None else columns), self.module
        return torch.eye(*shape, dtype=getattr(torch, dtype.name), device=self.library.place).expand(*batch, *shape)
