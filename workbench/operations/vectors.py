"""axpy, scal and copy."""

from collections.abc import Iterator, Sequence
from math import prod

from workbench.core import dtypes
from workbench.core.arrays import Array, Shape, broadcast_shapes, cast, namespace
from workbench.core.precision import Arithmetic
from workbench.operations.algebra import Algebra
from workbench.operations.entrywise import Entrywise
from workbench.operations.operation import Operand, Options
from workbench.operations.options import ALPHA
from workbench.operations.ratios import Measure, entrywise, wide


def _widened(x: Array) -> Array:
    return cast(x, dtypes.arithmetic(x.dtype))


class Axpy(Entrywise):
    """α·x + y, broadcast along every axis."""

    name = "axpy"
    operands = (Operand("x", None), Operand("y", None))
    options = {"alpha": ALPHA}

    def reference(self, x: Array, y: Array, *, alpha: complex) -> tuple[Array]:
        return ((alpha * _widened(x) + _widened(y)).astype(x.dtype, order="C"),)

    def rule(
        self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, *, alpha: complex
    ) -> tuple:
        (out_bar,) = cotangents
        return (alpha.conjugate() * out_bar, on.sum_to(out_bar, shape=inputs[1].shape) if needs[1] else None)

    def measures(self, inputs: tuple, outputs: tuple, options: Options, arithmetic: Arithmetic) -> Iterator[Measure]:
        scaled, y = options["alpha"] * wide(inputs[0]), wide(inputs[1])
        yield entrywise(outputs[0], scaled + y, abs(scaled) + abs(y), arithmetic)

    def multiply_adds(self, cores: Sequence[Shape], options: Options) -> float:
        return prod(broadcast_shapes(*cores))


class Scal(Entrywise):
    """α·x."""

    name = "scal"
    operands = (Operand("x", None),)
    options = {"alpha": ALPHA}

    def reference(self, x: Array, *, alpha: complex) -> tuple[Array]:
        return ((alpha * _widened(x)).astype(x.dtype, order="C"),)

    def rule(
        self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, *, alpha: complex
    ) -> tuple:
        return (alpha.conjugate() * cotangents[0],)

    def measures(self, inputs: tuple, outputs: tuple, options: Options, arithmetic: Arithmetic) -> Iterator[Measure]:
        scaled = options["alpha"] * wide(inputs[0])
        yield entrywise(outputs[0], scaled, abs(scaled), arithmetic)

    def multiply_adds(self, cores: Sequence[Shape], options: Options) -> float:
        return prod(cores[0]) / 2


class Copy(Entrywise):
    """A contiguous copy."""

    name = "copy"
    operands = (Operand("x", None),)

    def reference(self, x: Array) -> tuple[Array]:
        return (namespace(x).array(x, order="C"),)

    def rule(self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple:
        return (on.copy(cotangents[0]),)


axpy, scal, copy = Axpy(), Scal(), Copy()
