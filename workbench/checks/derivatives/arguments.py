"""The leaves of `gradcheck`'s inputs: what each is, and whether it could carry a gradient."""

import inspect
import numbers
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.user import signatures
from workbench.core import dtypes
from workbench.frameworks.base import Library
from workbench.frameworks.libraries import as_numpy, kind_of

CALL = "gradcheck(f, vjp, *inputs), with f(*inputs, **options) and " + signatures.VJP_SIGNATURE
DEEPEST = 4
"""An object that cannot be taken apart is searched for arrays through this many levels of attributes."""


class Leaf(NamedTuple):
    name: str
    owner: int | None
    """The place of the input that it is part of. None for a part of f, such as a parameter."""
    is_number: bool = False
    is_constant: bool = False
    """Whether its model has frozen it, or keeps it as state."""
    is_tracked: bool | None = None
    """Whether it was given as one that autodiff follows. None if its library does not say."""
    obstacle: str | None = None
    """Why it cannot be checked, if it could carry a gradient all the same."""

    @classmethod
    def of(cls, name: str, owner: int | None, x: Any, library: Library) -> "Leaf":
        obstacle = None
        if owner is not None and not is_array(x) and (inside := _array_inside(x, library, DEEPEST)) is not None:
            obstacle = (
                f"this {type(x).__name__} holds an array ({name}{inside}) and cannot be taken apart; "
                "pass its arrays in a tuple or a dict, or register it as a pytree"
            )
        return cls(name, owner, type(x) in (float, complex), False, library.tracks(x), obstacle)


def is_floating(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in dtypes.FLOATING


def is_array(x: Any) -> bool:
    if isinstance(x, (np.ndarray, np.generic, list, float, complex)):
        return not isinstance(x, numbers.Integral)
    return kind_of(x) != "numpy" and hasattr(x, "dtype") and hasattr(x, "shape")


def _array_inside(x: Any, library: Library, depth: int) -> str | None:
    """The path to a floating array within x that autodiff will not find by itself."""
    if hasattr(x, "dtype") and hasattr(x, "shape"):
        is_inexact = any(word in str(x.dtype).lower() for word in ("float", "complex"))
        return "" if is_inexact and library.tracks(x) is None and not isinstance(x, (np.generic, type)) else None
    if hasattr(x, "__array__") and not isinstance(x, type) and np.asarray(x).dtype.kind in "fc":
        return ""
    if depth == 0 or inspect.isroutine(x) or inspect.isclass(x) or inspect.ismodule(x):
        return None
    if isinstance(x, Mapping):
        parts = {f"[{key!r}]": item for key, item in x.items()}
    elif isinstance(x, (list, tuple, deque)):
        parts = {f"[{place}]": item for place, item in enumerate(x)}
    else:
        slots = [name for kind in type(x).__mro__ for name in getattr(kind, "__slots__", ())]
        parts = {f".{name}": getattr(x, name, None) for name in (*getattr(x, "__dict__", ()), *slots)}
    for label, part in parts.items():
        if (path := _array_inside(part, library, depth - 1)) is not None:
            return label + path
    return None


def held(name: str, x: Any) -> Any:
    """An array of any library as one of NumPy's that nobody else has, and anything else as it is."""
    if not is_array(x) or "key<" in str(getattr(x, "dtype", "")):  # JAX's random keys are opaque
        return x
    try:
        array = np.array(as_numpy(x), order="K")
    except TypeError as error:
        if kind_of(x) != "numpy":
            raise TypeError(f"{name} cannot be checked: {error}") from None
        return x
    if isinstance(x, list) and not is_floating(array):
        return x
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if not is_floating(array) and not dtypes.is_integer(array.dtype):
        raise TypeError(f"{name} has dtype {array.dtype}; expected {dtypes.names(dtypes.FLOATING)} or integers")
    return array


def input_names(f: Callable[..., Any], count: int, options: Mapping[str, Any]) -> list[str]:
    """The names that f gives its inputs. Raises TypeError if it cannot be called with so many, and these options."""
    names = [f"input {place}" for place in range(count)]
    try:
        signature = inspect.signature(f)
    except (TypeError, ValueError):
        return names
    try:
        signature.bind(*names, **options)
    except TypeError as error:
        raise TypeError(f"f{signature} cannot take these {count} inputs and options ({error}): call {CALL}") from None
    own = [parameter.name for parameter in signature.parameters.values() if parameter.kind in signatures.POSITIONAL]
    return own[:count] + names[len(own) :]
