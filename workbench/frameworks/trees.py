"""Arrays nested in tuples, lists and dicts, as a model's parameters are."""

import numbers
from collections.abc import Iterator
from typing import Any


def _branches(x: Any) -> list[tuple[Any, Any]] | None:
    """Returns x's keys and items, or None for a leaf. A list of numbers is a leaf, since it stands for an array."""
    if isinstance(x, dict):
        return list(x.items())
    if isinstance(x, tuple) or (isinstance(x, list) and not _is_numbers(x)):
        return list(enumerate(x))
    return None


def _is_numbers(x: Any) -> bool:
    return all(map(_is_numbers, x)) if isinstance(x, list) else isinstance(x, numbers.Number)


def leaves(x: Any, name: str = "") -> list[tuple[str, Any]]:
    """Returns each leaf with its path, written as Python would index it."""
    branches = _branches(x)
    return (
        [(name, x)]
        if branches is None
        else [leaf for key, item in branches for leaf in leaves(item, f"{name}[{key!r}]")]
    )


def rebuilt(like: Any, values: Iterator[Any]) -> Any:
    """Returns the values, nested as the leaves of `like` are."""
    branches = _branches(like)
    if branches is None:
        return next(values)
    items = {key: rebuilt(item, values) for key, item in branches}
    if isinstance(like, dict):
        return items
    return type(like)(*items.values()) if hasattr(like, "_fields") else type(like)(items.values())


def leaves_like(like: Any, x: Any) -> list[Any]:
    """Returns the leaves of x, or raises ValueError if it is not nested as `like` is. None may stand for a branch."""
    branches = _branches(like)
    if branches is None:
        return [x]
    if x is None:
        return [None] * len(leaves(like))
    try:
        if len(x) == len(like):
            return [leaf for key, item in branches for leaf in leaves_like(item, x[key])]
    except (TypeError, LookupError):
        pass
    raise ValueError(
        f"it returned a {type(x).__name__} for a {type(like).__name__} of {len(like)}, whose nesting differs"
    )
