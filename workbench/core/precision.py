"""Arithmetic that is narrower than the arrays' own type, as an implementation may declare it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from workbench.core import dtypes
from workbench.core.arguments import as_call
from workbench.core.arrays import lift


class Format(NamedTuple):
    """A floating-point format."""

    name: str
    eps: float
    smallest_normal: float
    largest: float

    @classmethod
    def of(cls, dtype: Any) -> "Format":
        """That of a floating type, or of a complex one's parts."""
        limits = ml_dtypes.finfo(dtype)
        return cls(limits.dtype.name, float(limits.eps), float(limits.smallest_normal), float(limits.max))

    def round(self, x: np.ndarray) -> np.ndarray:
        """The nearest values that the format's digits hold, in double precision. Nothing overflows."""
        if dtypes.is_complex(x.dtype):
            return self.round(x.real) + 1j * self.round(x.imag)
        spacing = np.ldexp(self.eps / 2, np.frexp(np.maximum(abs(lift(x)), self.smallest_normal))[1])
        return np.rint(lift(x) / spacing) * spacing


_TYPES = (*dtypes.REAL, *dtypes.HALF, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
_TYPES += (ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz)
FORMATS = {each.name: each for each in map(Format.of, _TYPES)}
FORMATS["tf32"] = FORMATS["float32"]._replace(name="tf32", eps=FORMATS["float16"].eps)


@dataclass(frozen=True, repr=False)
class Precision:
    """The arithmetic that an implementation uses, where that is narrower than its arrays' type.

    A format is "tf32", "float16", "bfloat16", "float32", "float8_e4m3fn", "float8_e5m2" or their "fnuz" kin.

    inputs: the format to which operands are rounded, or cut, before they are multiplied.
    accumulate: the format in which sums are kept. By default float32 for the half types, and else the arrays' own.
    output: the format to which results are rounded. They may come back in that type.
    flush_subnormals: whether subnormal numbers are taken for zero.
    """

    inputs: Any = None
    accumulate: Any = None
    output: Any = None
    flush_subnormals: bool = False

    def __post_init__(self) -> None:
        for role in ("inputs", "accumulate", "output"):
            if (given := getattr(self, role)) is not None:
                object.__setattr__(self, role, _format_name(role, given))
        if not isinstance(self.flush_subnormals, (bool, np.bool_)):
            raise TypeError(f"flush_subnormals must be True or False, not {self.flush_subnormals!r}")

    __repr__ = as_call


def _format_name(role: str, given: Any) -> str:
    """A name, or a dtype of any library, whose own spelling ends in the name."""
    name = getattr(given, "__name__", str(given)).rpartition(".")[2]
    if name not in FORMATS:
        raise ValueError(f"{role} must be one of {', '.join(FORMATS)}, not {given!r}")
    return name


class Arithmetic(NamedTuple):
    """A `Precision` as it bears on one dtype. A format is None where it loses nothing that the dtype would keep."""

    inputs: Format | None = None
    accumulator: Format | None = None
    output: Format | None = None
    flushed_below: float = 0
    """The size under which a number may become zero."""

    @classmethod
    def of(cls, precision: Precision | None, dtype: np.dtype) -> "Arithmetic":
        if precision is None or dtypes.is_integer(dtype):
            return cls()
        formats = (
            _if_narrower(precision.inputs, dtype),
            _if_narrower(precision.accumulate, dtypes.arithmetic(dtype)),
            _if_narrower(precision.output, dtype),
        )
        least = max(each.smallest_normal for each in (Format.of(dtype), *formats) if each)
        return cls(*formats, least if precision.flush_subnormals else 0)

    @property
    def formats(self) -> list[Format]:
        return [each for each in (self.inputs, self.accumulator, self.output) if each]

    @property
    def eps(self) -> float:
        """That of the coarsest format, or 0 if there is none."""
        return max((each.eps for each in self.formats), default=0)

    def finer(self, factor: float) -> "Arithmetic":
        """With each format's ε smaller by this factor."""

        def refined(narrow: Format | None) -> Format | None:
            return narrow and narrow._replace(eps=narrow.eps / factor)

        return Arithmetic(refined(self.inputs), refined(self.accumulator), refined(self.output), self.flushed_below)

    def on_top_of(self, other: "Arithmetic") -> "Arithmetic":
        """The other one's formats serve where this has none."""
        return Arithmetic(
            self.inputs or other.inputs,
            self.accumulator or other.accumulator,
            self.output or other.output,
            max(self.flushed_below, other.flushed_below),
        )

    def input_error(self, x: np.ndarray) -> np.ndarray:
        """The most by which each entry of an operand may change as it is read."""
        return self._error(self.inputs, x)

    def output_error(self, y: np.ndarray) -> np.ndarray:
        """The most by which each entry of a result may change as it is written."""
        return self._error(self.output, y)

    def _error(self, narrow: Format | None, x: np.ndarray) -> np.ndarray:
        """A whole ε, and not a half: tensor cores cut off the digits that they do not use."""
        size = abs(x if x.dtype.itemsize > 8 else lift(x))
        cut = np.minimum(size, narrow.eps * np.maximum(size, narrow.smallest_normal)) if narrow else 0
        # One part of a complex number may be flushed, however large the other.
        flushed = np.where(dtypes.is_complex(x.dtype) | (size < self.flushed_below), self.flushed_below, 0)
        return cut + np.minimum(size, flushed)


NATIVE = Arithmetic()
"""The arrays' own arithmetic, with nothing declared."""


def _if_narrower(name: str | None, dtype: np.dtype) -> Format | None:
    if name is None:
        return None
    declared, own = FORMATS[name], Format.of(dtype)
    return declared if declared.eps > own.eps or declared.largest < own.largest / 2 else None
