"""What can be reached from an object through its items and attributes, and from a function through its variables."""

import contextlib
import functools
import inspect
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

MOST_OBJECTS = 2000
"""The search ends here, since a global variable may lead to all that a program holds."""
_PLAIN = (str, bytes, int, float, complex, type, type(None))


def reachable(roots: Mapping[str, Any], *, through_code: bool = False) -> dict[str, Any]:
    """Returns each object by its path, nearest first. Arrays are not opened, and functions only `through_code`."""
    found, seen, waiting = {}, set[int](), deque(roots.items())
    while waiting and len(seen) < MOST_OBJECTS:
        path, x = waiting.popleft()
        if id(x) not in seen and not isinstance(x, _PLAIN) and not inspect.ismodule(x):
            seen.add(id(x))
            found[path] = x
            with contextlib.suppress(Exception):  # any object may raise when it is looked at
                waiting += _parts(path, x, through_code).items()
    return found


def is_inexact_array(x: Any) -> bool:
    """Returns whether x is a floating-point array of any library."""
    with contextlib.suppress(Exception):
        kinds = str(x.dtype if hasattr(x, "dtype") else x.dtypes).lower()
        return hasattr(x, "shape") and ("float" in kinds or "complex" in kinds)
    return False


def _parts(path: str, x: Any, through_code: bool) -> dict[str, Any]:
    if isinstance(x, Mapping):
        return {f"{path}[{key!r}]": item for key, item in islice(x.items(), MOST_OBJECTS)}
    if isinstance(x, (list, tuple, deque)):
        return {f"{path}[{place}]": item for place, item in enumerate(islice(x, MOST_OBJECTS))}
    if hasattr(x, "shape") and hasattr(x, "ndim"):
        return {}
    if inspect.isfunction(x):
        variables = inspect.getclosurevars(x) if through_code else None
        return {**variables.globals, **variables.nonlocals} if variables else {}
    if inspect.ismethod(x):
        return {"self": x.__self__} if through_code else {}
    if isinstance(x, functools.partial):
        return {path + ".func": x.func, path + ".args": x.args, **x.keywords}
    slots = [name for kind in type(x).__mro__ for name in getattr(kind, "__slots__", ())]
    return {f"{path}.{name}": getattr(x, name, None) for name in (*getattr(x, "__dict__", ()), *slots)}
