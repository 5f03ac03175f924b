"""PyTorch: its tensors, its autograd and its linear algebra."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.frameworks.base import FrameworkBackend
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape
from workbench.frameworks.libraries import Library


class Arrays(Library):
    name = "torch"
    has_autodiff = True
    layouts = ("contiguous", "fortran", "column-major", "batch-swapped", "sliced", "zero-stride", "offset")

    def __init__(self, like: Array = None) -> None:
        import torch

        self.module = torch
        self.place = like.device if like is not None else torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @property
    def device(self) -> str:
        return self.module.cuda.get_device_name(self.place) if self.place.type == "cuda" else "the CPU"

    def array(self, x: np.ndarray) -> Array:
        torch = self.module
        x = x.copy() if min(x.strides, default=0) < 0 or not x.flags.writeable else x
        tensor = (
            torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
            if x.dtype == dtypes.BFLOAT16
            else torch.from_numpy(x)
        )
        if self.place.type == "cpu" or x.size == 0:
            return tensor.to(self.place)
        span = 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        return tensor.as_strided((span,), (1,)).to(self.place).as_strided(tensor.shape, tensor.stride())

    def numpy(self, x: Array) -> np.ndarray:
        if x.dtype == self.module.bfloat16:
            return x.detach().view(self.module.int16).numpy(force=True).view(dtypes.BFLOAT16)
        return x.numpy(force=True)

    def in_double(self, function: Callable[..., Any]) -> Callable[..., Any] | None:
        if not isinstance(function, self.module.nn.Module):
            return None
        try:
            return copy.deepcopy(function).double()
        except (RuntimeError, TypeError):  # not every module can be copied
            return None

    def differentiate(
        self,
        function: Callable[..., tuple],
        inputs: Sequence[Array],
        cotangents: Sequence[Array],
        needs: Sequence[bool],
    ) -> tuple[Array | None, ...]:
        torch = self.module
        leaves = [x.detach().requires_grad_() if needed else x for x, needed in zip(inputs, needs, strict=True)]
        with torch.enable_grad():
            copies = [x.clone() if isinstance(x, torch.Tensor) else x for x in leaves]
            try:
                results = function(*leaves)  # with their own layout
            except RuntimeError:  # a leaf may not be written in place
                results = function(*copies)
        pairs = [
            (y, y_bar) for y, y_bar in zip(results, cotangents, strict=True) if y_bar is not None and y.requires_grad
        ]
        wanted = [x for x, needed in zip(leaves, needs, strict=True) if needed]
        if not pairs:
            return (None,) * len(inputs)
        outputs, weights = zip(*pairs, strict=True)
        found = iter(torch.autograd.grad(outputs, wanted, weights, allow_unused=True))
        return tuple(next(found) if needed else None for needed in needs)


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

    def solve(self, a: Array, b: Array, *, adjoint: bool) -> Array:
        # With one axis fewer than a, b could be read as a batch of vectors.
        return self.module.linalg.solve(a.mH if adjoint else a, b[(None,) * max(a.ndim - b.ndim, 0)])

    def inv(self, a: Array) -> Array:
        return self.module.linalg.inv(a)

    def cholesky(self, a: Array, *, upper: bool) -> Array:
        return self.module.linalg.cholesky(a, upper=upper)

    def eig(self, a: Array) -> tuple:
        return tuple(self.module.linalg.eig(a))

    def real(self, z: Array) -> Array:
        return z.real

    def imag(self, z: Array) -> Array:
        if not z.is_complex():
            raise self.lacks("imaginary part of a real tensor")
        return z.imag

    def transpose(self, a: Array, *, axes: Shape | None) -> Array:
        return a.mT if axes is None else a.permute(axes)

    def eye(self, *, rows: int, columns: int | None, batch: Shape, dtype: np.dtype) -> Array:
        shape, torch = (rows, rows if columns is None else columns), self.module
        return torch.eye(*shape, dtype=getattr(torch, dtype.name), device=self.library.place).expand(*batch, *shape)

    def diag_part(self, a: Array, *, k: Any, padding: complex) -> Array:
        return a.diagonal(self.single_offset(k), -2, -1)

    def set_diag(self, a: Array, diagonals: Array, *, k: Any) -> Array:
        offset = self.single_offset(k)
        return self.module.diagonal_scatter(*self.on_one_batch([a, diagonals], [2, 1]), offset, -2, -1)

    def complex(self, re: Array, im: Array) -> Array:
        return self.module.complex(re, im)
