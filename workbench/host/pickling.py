"""Sending users' functions to another process."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle


def dumps(value: Any, by_value: Iterable[Callable[..., Any]]) -> bytes:
    """The modules of the functions `by_value` are sent along, for a process that cannot import them."""
    names = {getattr(getattr(function, "func", function), "__module__", None) for function in by_value}
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value() if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
