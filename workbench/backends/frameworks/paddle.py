"""PaddlePaddle: its tensors, its autograd and its linear algebra."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.frameworks.base import FrameworkBackend
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape
from workbench.frameworks.libraries import Library
from workbench.operations.operation import Operation


class Arrays(Library):
    name = "paddle"
    has_autodiff = True
    layouts = ("contiguous", "fortran", "column-major", "batch-swapped")

    def __init__(self, like: Array = None) -> None:
        with warnings.catch_warnings(action="ignore"):  # it warns of a missing ccache
            import paddle

        self.module, self.place = paddle, None if like is None else like.place

    @property
    def device(self) -> str:
        return "the CPU" if self.module.get_device() == "cpu" else self.module.device.cuda.get_device_name()

    def array(self, x: np.ndarray) -> Array:
        order = np.argsort([-abs(step) for step in x.strides], kind="stable") if x.size else np.arange(x.ndim)
        packed = x.transpose(order).copy()
        # To Paddle, NumPy's uint16 is bfloat16.
        tensor = self.module.to_tensor(
            packed.view(np.uint16) if x.dtype == dtypes.BFLOAT16 else packed, place=self.place
        )
        return tensor if x.flags.c_contiguous else tensor.transpose(np.argsort(order).tolist())

    def numpy(self, x: Array) -> np.ndarray:
        values = x.numpy()
        return values.view(dtypes.BFLOAT16) if x.dtype == self.module.bfloat16 else values

    def differentiate(
        self,
        function: Callable[..., tuple],
        inputs: Sequence[Array],
        cotangents: Sequence[Array],
        needs: Sequence[bool],
    ) -> tuple[Array | None, ...]:
        leaves = [x.detach() if needed else x for x, needed in zip(inputs, needs, strict=True)]
        for x in itertools.compress(leaves, needs):
            x.stop_gradient = False
        pairs = [
            (y, y_bar)
            for y, y_bar in zip(function(*leaves), cotangents, strict=True)
            if y_bar is not None and not y.stop_gradient
        ]
        if pairs:
            self.module.autograd.backward([y for y, _ in pairs], [y_bar for _, y_bar in pairs])
        return tuple(x.grad if needed else None for x, needed in zip(leaves, needs, strict=True))


class PaddleBackend(FrameworkBackend):
    name, title = "paddle", "Paddle"
    convention = Convention(pivot_base=1)

    def call_forward(self, op: Operation, inputs: Sequence[Array], options: Mapping[str, Any]) -> Any:
        return self._if_registered(super().call_forward, op, inputs, options)

    def call_vjp(self, *arguments: Any) -> Any:
        return self._if_registered(super().call_vjp, *arguments)

    def _if_registered(self, call: Callable[..., Any], *arguments: Any) -> Any:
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

    def spread(self, x: Array, shape: Sequence[int]) -> Array:
        return super().spread(x, list(shape))

    def scal(self, x: Array, *, alpha: complex) -> Array:
        if alpha != 1 and "16" in str(x.dtype):
            raise self.lacks("half-precision product with a single-precision scalar")
        return x * alpha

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

    def solve(self, a: Array, b: Array, *, adjoint: bool) -> Array:
        # With one axis fewer than a, b could be read as a batch of vectors.
        b = b.reshape([1] * (a.ndim - b.ndim) + list(b.shape)) if b.ndim < a.ndim else b
        return self.module.linalg.solve(self.adjoint(a) if adjoint else a, b)

    def inv(self, a: Array) -> Array:
        return self.module.linalg.inv(a)

    def cholesky(self, a: Array, *, upper: bool) -> Array:
        return self.module.linalg.cholesky(a, upper)

    def eig(self, a: Array) -> tuple:
        return tuple(self.module.linalg.eig(a))

    def real(self, z: Array) -> Array:
        return self.module.real(self._complex_only(z))

    def imag(self, z: Array) -> Array:
        return self.module.imag(self._complex_only(z))

    def _complex_only(self, z: Array) -> Array:
        if not z.is_complex():
            raise self.lacks("parts of a real tensor")
        return z

    def transpose(self, a: Array, *, axes: Shape | None) -> Array:
        return a.mT if axes is None else a.transpose(list(axes))

    def eye(self, *, rows: int, columns: int | None, batch: Shape, dtype: np.dtype) -> Array:
        identity = self.module.eye(rows, columns, dtype=dtype.name)
        return self.spread(identity, [*batch, *identity.shape])

    def diag_part(self, a: Array, *, k: Any, padding: complex) -> Array:
        return self.module.diagonal(a, self.single_offset(k), -2, -1)

    def set_diag(self, a: Array, diagonals: Array, *, k: Any) -> Array:
        offset = self.single_offset(k)
        a, diagonals = self.on_one_batch([a, diagonals], [2, 1])
        return self.module.diagonal_scatter(a, diagonals, offset, a.ndim - 2, a.ndim - 1)

    def complex(self, re: Array, im: Array) -> Array:
        return self.module.complex(re, im)
