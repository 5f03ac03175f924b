"""JAX: its arrays, its autodiff and its linear algebra."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.frameworks.base import FrameworkBackend
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape
from workbench.frameworks.libraries import Library
from workbench.operations.operation import Operation

CALLS_REMEMBERED = 200


class Arrays(Library):
    name = "jax"
    has_autodiff = True
    layouts = ("contiguous",)

    def __init__(self, like: Array = None) -> None:
        import jax

        self.jax, self.module = jax, jax.numpy
        self.calls = itertools.count()
        self.programs: dict[str, Callable[..., Any]] = {}

    @property
    def device(self) -> str:
        first = self.jax.devices()[0]
        return "the CPU" if first.platform == "cpu" else first.device_kind

    def array(self, x: np.ndarray) -> Array:
        return self.jax.device_put(np.array(x))

    def precision_for(self, kinds: Sequence[np.dtype]) -> AbstractContextManager[Any]:
        """Unless told otherwise, JAX narrows 64-bit types in silence."""
        wide = any(kind in (dtypes.FLOAT64, dtypes.COMPLEX128) for kind in kinds)
        return self.jax.enable_x64(True) if wide else nullcontext()

    def differentiate(
        self,
        function: Callable[..., tuple],
        inputs: Sequence[Array],
        cotangents: Sequence[Array],
        needs: Sequence[bool],
    ) -> tuple[Array | None, ...]:
        def of_wanted(*wanted: Array) -> list[Array]:
            given = iter(wanted)
            outputs = function(*(next(given) if needed else x for x, needed in zip(inputs, needs, strict=True)))
            return [y for y, y_bar in zip(outputs, cotangents, strict=True) if y_bar is not None]

        pull_back = self.jax.vjp(of_wanted, *(x for x, needed in zip(inputs, needs, strict=True) if needed))[1]
        # JAX's complex gradients are the conjugates of ours.
        found = iter(pull_back([y_bar.conj() for y_bar in cotangents if y_bar is not None]))
        return tuple(next(found).conj() if needed else None for needed in needs)


class JaxBackend(FrameworkBackend):
    name, title = "jax", "JAX"
    convention = Convention()

    def call_forward(self, op: Operation, inputs: Sequence[Array], options: Mapping[str, Any]) -> Any:
        # On a GPU, the default is TF32.
        with self.library.jax.default_matmul_precision("highest"):
            return self._compiled(
                ("forward", op, options), lambda *x: FrameworkBackend.call_forward(self, op, x, options)
            )(*inputs)

    def call_vjp(
        self, op: Operation, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, options: Mapping[str, Any]
    ) -> Any:
        def vjp(inputs: tuple, cotangents: tuple) -> Any:
            return FrameworkBackend.call_vjp(self, op, inputs, (), cotangents, needs, options)

        with self.library.jax.default_matmul_precision("highest"):
            return self._compiled(("vjp", op, options, needs), vjp)(inputs, cotangents)

    def _compiled(self, key: tuple, function: Callable[..., Any]) -> Callable[..., Any]:
        """As one program: run eagerly, each primitive would be compiled by itself for each new shape."""
        if next(self.library.calls) % CALLS_REMEMBERED == 0:  # each shape's program takes megabytes
            self.library.programs.clear()
        return self.library.programs.setdefault(repr(key), self.library.jax.jit(function))

    @property
    def _lax(self) -> Any:
        return self.library.jax.lax.linalg

    def spread(self, x: Array, shape: Sequence[int]) -> Array:
        return self.module.broadcast_to(x, shape)

    def scal(self, x: Array, *, alpha: complex) -> Array:
        if alpha != 1 and x.dtype in dtypes.HALF:
            raise self.lacks("half-precision product with a single-precision scalar")
        return x * alpha

    def copy(self, x: Array) -> Array:
        return self.module.copy(x)

    def trsm(
        self, a: Array, b: Array, *, alpha: complex, side: str, lower: bool, trans: str, unit_diagonal: bool
    ) -> Array:
        return self._lax.triangular_solve(
            *self.on_one_batch([a, b * alpha], [2, 2]),
            left_side=side == "left",
            lower=lower,
            transpose_a=trans != "N",
            conjugate_a=trans == "C",
            unit_diagonal=unit_diagonal,
        )

    def lu_factor(self, a: Array) -> tuple:
        return tuple(self._lax.lu(a)[:2])

    def lu_solve(self, lu: Array, pivots: Array, b: Array, *, trans: str) -> Array:
        from jax.scipy.linalg import lu_solve

        lu, pivots, b = self.on_one_batch([lu, pivots, b], [2, 1, 2])
        return lu_solve((lu, pivots), b, trans="NTC".index(trans))

    def lu_inverse(self, lu: Array, pivots: Array) -> Array:
        return self.lu_solve(lu, pivots, self.module.eye(lu.shape[-1], dtype=lu.dtype), trans="N")

    def solve(self, a: Array, b: Array, *, adjoint: bool) -> Array:
        return self.module.linalg.solve(self.adjoint(a) if adjoint else a, b)

    def inv(self, a: Array) -> Array:
        return self.module.linalg.inv(a)

    def cholesky(self, a: Array, *, upper: bool) -> Array:
        # Its rule is for Hermitian steps, so the matrix is built from the one triangle that counts.
        lower = self.module.tril(self.adjoint(a) if upper else a)
        factor = self._lax.cholesky(lower + self.adjoint(self.module.tril(lower, -1)), symmetrize_input=False)
        return self.adjoint(factor) if upper else factor

    def eig(self, a: Array) -> tuple:
        return tuple(self._lax.eig(a, compute_left_eigenvectors=False, enable_eigvec_derivs=True))

    def real(self, z: Array) -> Array:
        return z.real

    def imag(self, z: Array) -> Array:
        return z.imag

    def transpose(self, a: Array, *, axes: Shape | None) -> Array:
        return a.mT if axes is None else a.transpose(axes)

    def eye(self, *, rows: int, columns: int | None, batch: Shape, dtype: np.dtype) -> Array:
        identity = self.module.eye(rows, columns, dtype=dtype)
        return self.spread(identity, batch + identity.shape)

    def diag_part(self, a: Array, *, k: Any, padding: complex) -> Array:
        return a.diagonal(self.single_offset(k), -2, -1)

    def set_diag(self, a: Array, diagonals: Array, *, k: Any) -> Array:
        rows, columns = np.eye(a.shape[-2], a.shape[-1], self.single_offset(k)).nonzero()
        a, diagonals = self.on_one_batch([a, diagonals], [2, 1])
        return a.at[..., rows, columns].set(diagonals)

    def complex(self, re: Array, im: Array) -> Array:
        return self.library.jax.lax.complex(*self.module.broadcast_arrays(re, im))
