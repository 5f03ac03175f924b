"""Finding what the command line names as `package.module:name` or `file.py:name`."""

import functools
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.operations.operation import Operation


def load_operations(words: Sequence[str]) -> list[Any]:
    """A built-in operation goes by its name, and a user's own by the place where `wb.define` made it."""
    loaded = [load_object(word) if ":" in word else word for word in words]
    for word, op in zip(words, loaded, strict=True):
        if op is not word and not isinstance(getattr(op, "operation", op), Operation):
            raise TypeError(f"{word} is a {type(op).__name__}, not what wb.define returns; give your code as --forward")
    return loaded


def load_object(reference: str) -> Any:
    """Imports the module or file before the colon, and returns the attribute that is named after it."""
    place, _, name = reference.rpartition(":")
    if not place or not name:
        raise ValueError(
            f"{reference!r} should name a module and something in it, as in mykernels:solve or kernels.py:solve"
        )
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise FileNotFoundError(f"cannot load {reference}: there is no file {place}")
    folder = str(Path(place).resolve().parent) if is_file else os.getcwd()
    if folder not in sys.path:
        sys.path.insert(0, folder)  # workers are given this path too
    try:
        module = importlib.import_module(Path(place).stem if is_file else place)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {reference}: {type(error).__name__}: {error}") from None
    if is_file and Path(getattr(module, "__file__", None) or "").resolve() != Path(place).resolve():
        raise ValueError(f"cannot load {reference}: another module is called {module.__name__}; rename the file")
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ValueError(f"cannot load {reference}: {place} has no {name}") from None
