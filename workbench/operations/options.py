"""The kinds of option: how each is checked, and which of its values the cases try."""

import cmath
import numbers
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Shape
from workbench.core.limits import MAX_DIMENSION


class Option(ABC):
    exhaustive = False
    """Whether the cases try every combination with the operation's other such options."""

    @abstractmethod
    def parse(self, name: str, value: Any, dtype: np.dtype) -> Any: ...

    @abstractmethod
    def samples(self, dtype: np.dtype) -> Sequence[Any]: ...


class Choice(Option):
    exhaustive = True

    def __init__(self, *values: str) -> None:
        self.values = values

    def parse(self, name: str, value: Any, dtype: np.dtype) -> str:
        if not isinstance(value, str) or value not in self.values:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, self.values))}, not {value!r}")
        return value

    def samples(self, dtype: np.dtype) -> Sequence[str]:
        return self.values


TRANS = Choice("N", "T", "C")


class Flag(Option):
    exhaustive = True

    def parse(self, name: str, value: Any, dtype: np.dtype) -> bool:
        if not isinstance(value, (bool, np.bool_)):
            raise TypeError(f"{name} must be True or False, not {value!r}")
        return bool(value)

    def samples(self, dtype: np.dtype) -> Sequence[bool]:
        return (False, True)


class Scalar(Option):
    """Rounded to the operands' precision, and kept as a Python number, which NumPy does not promote."""

    def __init__(self, *samples: complex, is_entry: bool = False) -> None:
        """An entry is stored, not computed with: it has the operands' own type, and may be NaN or infinite."""
        self._samples, self._is_entry = samples, is_entry

    def parse(self, name: str, value: Any, dtype: np.dtype) -> complex:
        if getattr(value, "shape", None) == ():
            value = value.item()
        if not isinstance(value, numbers.Complex):
            raise TypeError(f"{name} must be a number, not {value!r}")
        wide = dtype if self._is_entry else dtypes.arithmetic(dtype)
        if value.imag != 0 and not dtypes.is_complex(wide):
            raise TypeError(f"{name}={value} is complex, but the operands are {dtype}")
        number: Any = value if dtypes.is_complex(wide) else value.real
        if wide == dtypes.INT32:
            if not (-(2**31) <= number < 2**31 and number == int(number)):
                raise ValueError(f"with int8 operands {name} must be an integer that fits int32, not {value}")
            return int(number)
        try:
            with np.errstate(over="ignore"):
                rounded = wide.type(number).item()
        except OverflowError:
            raise ValueError(f"{name} is too large for {wide}") from None
        if not cmath.isfinite(rounded) and (not self._is_entry or cmath.isfinite(number)):
            raise ValueError(f"{name}={value} is not a finite {wide}")
        return rounded

    def samples(self, dtype: np.dtype) -> Sequence[complex]:
        if dtypes.is_complex(dtype):
            return self._samples
        if dtype == dtypes.INT8:
            return [int(value.real) if value in (0, 1) else round(10 * value.real) for value in self._samples]
        return [value.real if isinstance(value, complex) else value for value in self._samples]


# No binary fraction, so a scalar that passed through a narrower type shows.
ALPHA = Scalar(1, -0.7 + 0.3j)
BETA = Scalar(0, 1.3 - 0.6j, 1)


def integer(name: str, value: Any, least: int = -MAX_DIMENSION) -> int:
    if isinstance(value, (bool, np.bool_)) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= MAX_DIMENSION:
        raise ValueError(f"{name} must be between {least} and {MAX_DIMENSION} (2³¹ − 1), not {value}")
    return int(value)


def integers(name: str, values: Any, least: int = -MAX_DIMENSION) -> Shape:
    if not isinstance(values, (tuple, list, range)) and getattr(values, "ndim", None) != 1:
        raise TypeError(f"{name} must be a sequence of integers, not {values!r}")
    return tuple(integer(f"each entry of {name}", value, least) for value in values)


class Integer(Option):
    def __init__(self, *samples: int | None, least: int, optional: bool = False) -> None:
        self._samples, self._least, self._optional = samples, least, optional

    def parse(self, name: str, value: Any, dtype: np.dtype) -> int | None:
        return None if value is None and self._optional else integer(name, value, self._least)

    def samples(self, dtype: np.dtype) -> Sequence[int | None]:
        return self._samples
