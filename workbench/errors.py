"""The exceptions that callers may want to catch."""

import numpy as np


class BackendUnavailable(RuntimeError):
    """A backend cannot run here. The message says why, and how to get it."""


class FactorizationError(np.linalg.LinAlgError):
    """A matrix is singular, indefinite, unconverged or not finite. The message says which, and where."""


class KernelError(RuntimeError):
    """A kernel did not compile, or its launch went wrong."""
