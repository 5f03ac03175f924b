"""Checking the plain arguments of public functions: integers, and lists that may be given as one item."""

import dataclasses
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.core.arrays import Shape
from workbench.core.limits import MAX_DIMENSION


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


def listed(name: str, value: Any) -> list | None:
    """One item or several, as a list. None stays None: it means the default."""
    if value is None:
        return None
    several = isinstance(value, (list, tuple, set, range, Iterator))
    items = list(value) if several else [value]
    if not items:
        raise ValueError(f"{name} is empty, so nothing would be checked; leave it out for the default")
    return items


def require_kind(name: str, value: Any, kind: type, words: str) -> None:
    """Raises TypeError unless the value is None or of this kind, for which `words` are the user's."""
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be {words}, not {type(value).__name__}")


def as_call(record: Any) -> str:
    """One of the public dataclasses as it would be typed, without the defaults."""
    fields = [field.name for field in dataclasses.fields(record) if getattr(record, field.name) != field.default]
    return f"wb.{type(record).__name__}({', '.join(f'{name}={getattr(record, name)!r}' for name in fields)})"
