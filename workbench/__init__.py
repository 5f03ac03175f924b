"""Verify CUDA kernels for batched linear algebra, and their gradients, with or without a GPU."""

from workbench import ops
from workbench.cases.files import load_matrix
from workbench.errors import BackendUnavailable, FactorizationError
from workbench.verification import verify
from workbench.version import __version__

__all__ = ["BackendUnavailable", "FactorizationError", "__version__", "load_matrix", "ops", "verify"]
