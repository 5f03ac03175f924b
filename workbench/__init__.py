"""Verify CUDA kernels for batched linear algebra, and their gradients, with or without a GPU."""

import importlib
from types import ModuleType

from workbench import ops
from workbench.cases.files import load_matrix
from workbench.errors import BackendUnavailable, FactorizationError
from workbench.verification import verify
from workbench.version import __version__

__all__ = ["BackendUnavailable", "FactorizationError", "__version__", "load_matrix", "ops", "verify"]


def __getattr__(name: str) -> ModuleType:
    if name == "widgets":  # on first use: it loads Jupyter's widgets and matplotlib
        return importlib.import_module("workbench.widgets")
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")
