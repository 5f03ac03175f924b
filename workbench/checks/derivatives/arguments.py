"""The leaves of `gradcheck`'s inputs: what each is, and whether it could carry a gradient."""

import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.user import signatures
from workbench.core import dtypes
from workbench.frameworks.base import Library
from workbench.frameworks.libraries import as_numpy, kind_of
from workbench.frameworks.reachable import is_inexact_array, reachable

CALL = "gradcheck(f, vjp, *inputs), with f(*inputs, **options) and " + signatures.VJP_SIGNATURE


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
        obstacle = library.alteration(x) or _hidden_array(name, x, library) if owner is not None else None
        return cls(name, owner, type(x) in (float, complex), False, library.tracks(x), obstacle)


def is_floating(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in dtypes.FLOATING


def is_array(x: Any) -> bool:
    if isinstance(x, (np.ndarray, np.generic, list, float, complex)):
        return not isinstance(x, numbers.Integral)
    is_nested = getattr(x, "is_nested", False) is True
    return kind_of(x) != "numpy" and not is_nested and hasattr(x, "dtype") and hasattr(x, "shape")


def _hidden_array(name: str, x: Any, library: Library) -> str | None:
    """Words for it, if x is no array but holds a floating one that autodiff will not find by itself."""
    inside = {} if is_array(x) else reachable({name: x})
    for path, part in inside.items():
        if is_inexact_array(part) and library.tracks(part) is None and not isinstance(part, np.generic):
            return (
                f"this {type(x).__name__} holds an array ({path}) and cannot be taken apart; "
                "pass its arrays in a tuple or a dict, or register it as a pytree"
            )
    return None


def is_key(x: Any) -> bool:
    """Whether x is one of JAX's random keys, which have no numbers to look at."""
    return kind_of(x) == "jax" and "key<" in str(getattr(x, "dtype", ""))


def held(name: str, x: Any) -> Any:
    """An array of any library as one of NumPy's that nobody else has, and anything else as it is."""
    if not is_array(x) or is_key(x):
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


def input_names(f: Callable[..., Any], count: int, options: Mapping[str, Any], usage: str) -> list[str]:
    """The names that f gives its inputs. Raises TypeError if it cannot be called with so many, and these options."""
    names = [f"input {place}" for place in range(count)]
    try:
        signature = inspect.signature(f)
    except (TypeError, ValueError):
        return names
    try:
        signature.bind(*names, **options)
    except TypeError as error:
        raise TypeError(f"f{signature} cannot take these {count} inputs and options ({error}): call {usage}") from None
    own = [parameter.name for parameter in signature.parameters.values() if parameter.kind in signatures.POSITIONAL]
    return own[:count] + names[len(own) :]
