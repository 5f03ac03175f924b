"""eye, diag_part, set_diag and band_part."""

import numbers
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from workbench.core import dtypes
from workbench.core.arguments import integer, integers
from workbench.core.arrays import Array, Shape, broadcast_shapes, cast, namespace
from workbench.core.bands import Offsets, band_of, kept_band, stack_shape
from workbench.core.precision import Arithmetic
from workbench.operations.algebra import Algebra
from workbench.operations.operation import Operand, Operation, Options, Spec, require_shape
from workbench.operations.options import REQUIRED, Integer, Option, Scalar
from workbench.operations.ratios import Measure, entrywise, exact, wide
from workbench.operations.step import Step


def _offsets(xp: ModuleType, shape: Shape) -> Array:
    """The diagonal that each entry lies on."""
    return xp.arange(shape[-1]) - xp.arange(shape[-2])[:, None]


def _outside(shape: Shape, low: int, high: int) -> np.ndarray:
    return (_offsets(np, shape) < low) | (_offsets(np, shape) > high)


def _stack_places(xp: ModuleType, matrix: Shape, k: Offsets) -> tuple[Array, Array, Array]:
    """For each entry of a stack of diagonals: its row and column in the matrix, and whether it has one."""
    low, high = band_of(k)
    offset = high if isinstance(k, int) else xp.arange(high, low - 1, -1)[:, None]
    along = xp.arange(stack_shape(matrix, k)[-1])
    rows, columns = along + (abs(offset) - offset) // 2, along + (abs(offset) + offset) // 2
    return rows, columns, (rows < matrix[0]) & (columns < matrix[1])


class Diagonals(Option):
    default = 0
    exhaustive = True

    def parse(self, name: str, value: Any, dtype: np.dtype) -> Offsets:
        if isinstance(value, numbers.Number):
            return integer(name, value)
        band = integers(name, value)
        if len(band) != 2 or band[0] > band[1]:
            raise ValueError(f"{name} must be an offset or a band (low, high) with low ≤ high, not {value!r}")
        return band[0], band[1]

    def samples(self, dtype: np.dtype) -> Sequence[Offsets]:
        return (0, 1, -1, (-1, 2), (1, 3), (-3, -2), (0, 0))


class Banded(Operation):
    dtypes = dtypes.FLOATING
    portable = True

    def core_shapes(self, rows: int, columns: int, sides: int, options: Options) -> tuple[Shape, ...]:
        return ((rows, columns),)


class BatchShape(Option):
    default = ()

    def parse(self, name: str, value: Any, dtype: np.dtype) -> Shape:
        return integers(name, (value,) if isinstance(value, numbers.Number) else value, least=0)

    def samples(self, dtype: np.dtype) -> Sequence[Shape]:
        return ((), (3,), (2, 1, 3), (0,), (41,))


class Dtype(Option):
    default = REQUIRED

    def parse(self, name: str, value: Any, dtype: np.dtype) -> np.dtype:
        return dtype

    def samples(self, dtype: np.dtype) -> Sequence[str]:
        return (dtype.name,)


class Eye(Banded):
    """A batch of identity matrices; a CuPy array from a GPU backend."""

    name = "eye"
    operands = ()
    options = {
        "rows": Integer(0, 1, 2, 5, 31, 32, 33, 65, least=0, default=REQUIRED),
        "columns": Integer(None, 3, 0, 1, 33, None, 65, least=0, default=None),
        "batch": BatchShape(),
        "dtype": Dtype(),
    }

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        rows, columns = options["rows"], options["columns"]
        return (Spec((*options["batch"], rows, rows if columns is None else columns), dtype),)

    def reference(self, *, rows: int, columns: int | None, batch: Shape, dtype: np.dtype) -> tuple[Array]:
        identity = np.eye(rows, columns, dtype=dtype)
        return (np.broadcast_to(identity, batch + identity.shape).copy(),)

    def core_shapes(self, rows: int, columns: int, sides: int, options: Options) -> tuple[Shape, ...]:
        return ()

    def special_cases(self, dtype: np.dtype) -> Iterator[tuple[tuple[Shape, ...], str, Options]]:
        yield (), "random", {"rows": 2, "batch": (70_000,), "dtype": dtype.name}


class DiagPart(Banded):
    """Diagonal `k`, or the band `k=(low, high)` stacked highest first, left-aligned and padded."""

    name = "diag_part"
    operands = (Operand("a"),)
    options = {"k": Diagonals(), "padding": Scalar(0, 7 - 2j, is_entry=True)}

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        return (Spec(stack_shape(cores[0], options["k"]), dtype),)

    def reference(self, a: Array, *, k: Offsets, padding: complex) -> tuple[Array]:
        xp = namespace(a)
        rows, columns, inside = _stack_places(xp, a.shape[-2:], k)
        stack = xp.full(a.shape[:-2] + inside.shape, a.dtype.type(padding), a.dtype)
        stack[..., inside] = a[..., rows[inside], columns[inside]]
        return (stack,)

    def rule(
        self,
        on: Algebra,
        inputs: tuple,
        outputs: tuple,
        cotangents: tuple,
        needs: tuple,
        *,
        k: Offsets,
        padding: complex,
    ) -> tuple:
        (a,) = inputs
        return (on.set_diag(on.zeros(a.shape, a.dtype), cotangents[0], k=k),)

    def unread(self, shapes: Sequence[Shape], options: Options) -> dict[int, np.ndarray | bool]:
        return {0: _outside(shapes[0], *band_of(options["k"]))}


class SetDiag(Banded):
    """`a` with diagonal or band `k` replaced by `diagonals`, laid out as `diag_part` gives them."""

    name = "set_diag"
    operands = (Operand("a"), Operand("diagonals"))
    options = {"k": Diagonals()}

    def ranks(self, shapes: Sequence[Shape], options: Options) -> list[int]:
        return [2, 1 if isinstance(options["k"], int) else 2]

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        because = f"k={options['k']} of a {cores[0][0]}×{cores[0][1]} matrix"
        require_shape("diagonals", cores[1], stack_shape(cores[0], options["k"]), because)
        return (Spec(cores[0], dtype),)

    def reference(self, a: Array, diagonals: Array, *, k: Offsets) -> tuple[Array]:
        xp = namespace(a)
        rows, columns, inside = _stack_places(xp, a.shape[-2:], k)
        batch = broadcast_shapes(a.shape[:-2], diagonals.shape[: -inside.ndim])
        out = xp.broadcast_to(a, batch + a.shape[-2:]).copy()
        out[..., rows[inside], columns[inside]] = diagonals[..., inside]
        return (out,)

    def rule(self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, *, k: Offsets) -> tuple:
        (_, diagonals), (out_bar,) = inputs, cotangents
        return (
            on.set_diag(out_bar, on.zeros(diagonals.shape, diagonals.dtype), k=k) if needs[0] else None,
            on.diag_part(out_bar, k=k) if needs[1] else None,
        )

    def core_shapes(self, rows: int, columns: int, sides: int, options: Options) -> tuple[Shape, ...]:
        return (rows, columns), stack_shape((rows, columns), options["k"])

    def unread(self, shapes: Sequence[Shape], options: Options) -> dict[int, np.ndarray | bool]:
        k = options["k"]
        return {0: ~_outside(shapes[0], *band_of(k)), 1: ~_stack_places(np, shapes[0][-2:], k)[2]}


class KeepBand(Step):
    """Diagonals `low` to `high`, the last scaled. Unlike band_part's, this band need not hold the main one."""

    name = "keep_band"
    portable = True

    def reference(self, a: Array, *, low: int, high: int, edge_scale: complex = 1) -> tuple[Array]:
        xp = namespace(a)
        offsets, x = _offsets(xp, a.shape), cast(a, dtypes.arithmetic(a.dtype))
        if edge_scale != 1:
            x = xp.where(offsets == high, edge_scale * x, x)
        return (xp.where((low <= offsets) & (offsets <= high), x, 0).astype(a.dtype, order="C"),)


class DiagonalCount(Integer):
    exhaustive = True


class EdgeScale(Scalar):
    exhaustive = True


class BandPart(Banded):
    """Keeps `lower` diagonals below the main one and `upper` above (−1: all), and scales diagonal `upper`."""

    name = "band_part"
    operands = (Operand("a"),)
    options = {
        "lower": DiagonalCount(-1, 0, 2, least=-1, default=-1),
        "upper": DiagonalCount(-1, 0, 1, least=-1, default=-1),
        "edge_scale": EdgeScale(1, 0.7 - 0.2j),
    }

    def parse_options(self, options: Options, dtype: np.dtype) -> dict[str, Any]:
        parsed = super().parse_options(options, dtype)
        if parsed["edge_scale"] != 1 and parsed["upper"] == -1:
            raise ValueError("edge_scale scales diagonal `upper`, but upper=-1 names none")
        return parsed

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        return (Spec(cores[0], dtype),)

    def reference(self, a: Array, *, lower: int, upper: int, edge_scale: complex) -> tuple[Array]:
        low, high = kept_band(lower, upper)
        return keep_band.reference(a, low=low, high=high, edge_scale=edge_scale)

    def rule(
        self,
        on: Algebra,
        inputs: tuple,
        outputs: tuple,
        cotangents: tuple,
        needs: tuple,
        *,
        edge_scale: complex,
        **band: int,
    ) -> tuple:
        return (on.band_part(cotangents[0], edge_scale=edge_scale.conjugate(), **band),)

    def measures(self, inputs: tuple, outputs: tuple, options: Options, arithmetic: Arithmetic) -> Iterator[Measure]:
        (a,), (out,) = inputs, outputs
        scaled = (_offsets(np, a.shape) == options["upper"]) & (options["edge_scale"] != 1)
        yield exact(out[..., ~scaled], self.reference(a, **options)[0][..., ~scaled], arithmetic)
        edge = options["edge_scale"] * wide(a[..., scaled])
        yield entrywise(out[..., scaled], edge, abs(edge), arithmetic)

    def unread(self, shapes: Sequence[Shape], options: Options) -> dict[int, np.ndarray | bool]:
        return {0: _outside(shapes[0], *kept_band(options["lower"], options["upper"]))}

    def multiply_adds(self, cores: Sequence[Shape], options: Options) -> float:
        return 0 if options["edge_scale"] == 1 else stack_shape(cores[0], options["upper"])[0] / 2


keep_band = KeepBand()
eye, diag_part, set_diag, band_part = Eye(), DiagPart(), SetDiag(), BandPart()
