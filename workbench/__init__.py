"""Verify CUDA kernels for batched linear algebra, and their gradients, with or without a GPU."""

import importlib
from typing import Any

from workbench import ops
from workbench.cases.files import load_matrix
from workbench.errors import BackendUnavailable, FactorizationError
from workbench.foreign.claims import Convention, Supports
from workbench.foreign.waivers import Waiver
from workbench.gradients.check import gradcheck
from workbench.verification import verify
from workbench.version import __version__

__all__ = [
    "BackendUnavailable",
    "Convention",
    "FactorizationError",
    "Supports",
    "Waiver",
    "__version__",
    "gradcheck",
    "load_matrix",
    "ops",
    "verify",
]

_LATE = {
    "CudaModule": "cuda.module",
    "KernelFault": "errors",
    "load_ipython_extension": "cuda.magic",
    "benchmark": "timing.benchmark",
    "load_report": "reports.loading",
    "merge_reports": "reports.merging",
}


def __getattr__(name: str) -> Any:
    if name == "widgets":  # on first use: it loads Jupyter's widgets and matplotlib
        return importlib.import_module("workbench.widgets")
    if name in _LATE:
        return getattr(importlib.import_module(f"workbench.{_LATE[name]}"), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")
