"""Finding what the command line names as `package.module:name` or `file.py:name`."""

import functools
import importlib
import os
import sys
from pathlib import Path
from typing import Any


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
