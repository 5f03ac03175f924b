"""A framework's own functions and autodiff. A subclass has a method for each operation, by its name."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends.claims import Claim
from workbench.backends.foreign import ForeignBackend
from workbench.core import dtypes
from workbench.core.arrays import Array, stacked
from workbench.frameworks.libraries import library_class
from workbench.operations.operation import Operation, Options
from workbench.operations.step import Step


class FrameworkBackend(ForeignBackend):
    uses_autodiff = True
    title: str
    cholesky_gradient = "any"

    def __init__(self) -> None:
        self.arrays = self.name
        library_class(self.name)  # raises if it is not installed; only workers import it
        packages = importlib.metadata.packages_distributions().get(self.name, [])
        version = importlib.metadata.version(packages[0]) if packages else ""
        self.description = f"{self.title} {version}: its own functions and autodiff; no kernel of ours ran"

    @classmethod
    def implements(cls, step: Step) -> bool:
        return isinstance(step, Operation) and hasattr(cls, step.name)

    def claim(self, op: Operation) -> Claim:
        return Claim(op, layouts=library_class(self.name).layouts)

    def device_in_use(self) -> str:
        return self.library.device

    def lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{self.title} has no {what}")

    def call_forward(self, op: Operation, inputs: Sequence[Array], options: Mapping[str, Any]) -> Any:
        if op.takes_vector and inputs[-1].ndim == 1:  # frameworks disagree on what a 1-D b means
            x = self.call_forward(op, (*inputs[:-1], op.as_matrix(inputs[-1], options)), options)
            return x.reshape((*x.shape[:-2], *inputs[-1].shape))
        if op.structure == "product":
            self._require_fused(inputs[0], options)
        return getattr(self, op.name)(*inputs, **options)

    def _require_fused(self, a: Array, options: Options) -> None:
        """Scaling a half-precision product afterwards would round it twice, which the operation does not allow."""
        if "int8" in str(a.dtype):
            raise self.lacks("int8 product with an int32 result")
        if options.get("accumulate"):
            raise self.lacks("choice of accumulator")
        if "16" in str(a.dtype) and (options["alpha"], options["beta"]) != (1, 0):
            raise self.lacks("half-precision product that is scaled before it is rounded")

    def gemv(self, a: Array, x: Array, y: Array = None, *, alpha: complex, beta: complex, trans: str) -> Array:
        addend = None if y is None else y[..., None]
        return self.gemm(a, x[..., None], addend, alpha=alpha, beta=beta, trans_a=trans, trans_b="N")[..., 0]

    def gemm(
        self,
        a: Array,
        b: Array,
        c: Array = None,
        *,
        alpha: complex,
        beta: complex,
        trans_a: str,
        trans_b: str,
        **_: Any,
    ) -> Array:
        product = self.matmul(self.oriented(a, trans_a), self.oriented(b, trans_b))
        product = product if alpha == 1 else product * alpha
        if c is None:
            return product
        if beta != 0:
            return product + c * beta
        return self.spread(product, np.broadcast_shapes(tuple(product.shape), tuple(c.shape)))

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b

    def oriented(self, a: Array, trans: str) -> Array:
        return a if trans == "N" else a.mT if trans == "T" else a.mT.conj()

    def spread(self, x: Array, shape: Sequence[int]) -> Array:
        return x if tuple(x.shape) == tuple(shape) else x.broadcast_to(shape)

    def on_one_batch(self, arrays: Sequence[Array], ranks: Sequence[int]) -> list[Array]:
        """For a function that does not broadcast."""
        splits = [
            (tuple(x.shape[: x.ndim - rank]), tuple(x.shape[x.ndim - rank :]))
            for x, rank in zip(arrays, ranks, strict=True)
        ]
        batch = np.broadcast_shapes(*(leading for leading, _ in splits))
        return [self.spread(x, batch + core) for x, (_, core) in zip(arrays, splits, strict=True)]

    def single_offset(self, k: Any) -> int:
        if not isinstance(k, int):
            raise self.lacks("stack of diagonals")
        return k

    def adjoint(self, a: Array) -> Array:
        return self.oriented(a, "C")

    def symmetrize(self, a: Array) -> Array:
        return (a + self.adjoint(a)) / 2

    def scal(self, x: Array, *, alpha: complex) -> Array:
        return x * alpha

    def axpy(self, x: Array, y: Array, *, alpha: complex) -> Array:
        if alpha != 1 and "16" in str(x.dtype):
            raise self.lacks("half-precision axpy that rounds once")
        return x * alpha + y

    def band_part(self, a: Array, *, lower: int, upper: int, edge_scale: complex) -> Array:
        if edge_scale != 1:
            raise self.lacks("edge_scale")
        a = a if lower < 0 else self.module.triu(a, -lower)
        return a if upper < 0 else self.module.tril(a, upper)

    @property
    def module(self) -> Any:
        """Its NumPy-like namespace."""
        return self.library.module

    # As a backend of `wb.ops`, which promises `info` where a framework raises, or worse.

    def run(self, step: Step, *inputs: Array, **options: Any) -> tuple[Array, ...]:
        if not (isinstance(step, Operation) and self.implements(step)):
            raise self.lacks(step.name)
        arrays = [np.array(stacked(x)) for x in inputs]
        if not step.can_fail:
            return self.forward(step, arrays, options)[0]
        with np.errstate(all="ignore"):
            *expected, info = step.reference(*arrays, **options)
        if not info.any():
            return *self.forward(step, arrays, options)[0], info
        healthy = info == 0
        ranks = step.ranks([x.shape for x in arrays], options)
        items = [
            np.broadcast_to(x, info.shape + x.shape[x.ndim - rank :])[healthy]
            for x, rank in zip(arrays, ranks, strict=True)
        ]
        for whole, part in zip(expected, self.forward(step, items, options)[0] if healthy.any() else (), strict=False):
            whole[healthy] = part
        return *expected, info

    def fused_vjp(
        self, step: Step, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, **options: Any
    ) -> tuple[Array, ...]:
        assert isinstance(step, Operation)
        inputs, outputs, cotangents = (
            tuple(np.array(stacked(x)) for x in group) for group in (inputs, outputs, cotangents)
        )
        cotangents = tuple(None if dtypes.is_integer(y_bar.dtype) else y_bar for y_bar in cotangents)
        return self.backward(step, inputs, outputs, cotangents, needs, options)
