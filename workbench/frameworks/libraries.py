"""The array libraries that foreign code may use. The checks see only NumPy's arrays."""

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from workbench import backends
from workbench.core.arrays import Array, to_numpy
from workbench.core.errors import BackendUnavailable

FRAMEWORKS = ("torch", "jax", "paddle")
KINDS = ("numpy", "cupy", *FRAMEWORKS)


class Library:
    """NumPy. A framework's own file in `backends` has its subclass."""

    name = "numpy"
    has_autodiff = False
    layouts: Sequence[str] | None = None
    """Those that its arrays can have."""
    module: Any = np

    def __init__(self, like: Array = None) -> None:
        """New arrays go to the device that `like` is on; by default, to a GPU if the library has one."""

    @property
    def device(self) -> str:
        return "the CPU"

    def array(self, x: np.ndarray) -> Array:
        """With the layout of x, as far as the library has one. It may share memory with x."""
        return x

    def numpy(self, x: Array) -> np.ndarray:
        return np.asarray(to_numpy(x))

    def precision_for(self, kinds: Sequence[np.dtype]) -> AbstractContextManager[Any]:
        """Within it, the library computes in the precision of these dtypes."""
        return nullcontext()

    def in_double(self, function: Callable[..., Any]) -> Callable[..., Any] | None:
        """A copy with its weights in double precision, if it is a model."""
        return None

    def differentiate(
        self,
        function: Callable[..., tuple],
        inputs: Sequence[Array],
        cotangents: Sequence[Array],
        needs: Sequence[bool],
    ) -> tuple[Array | None, ...]:
        """The VJP by autodiff, in our complex convention. None is a zero cotangent, and may be a zero gradient."""
        raise NotImplementedError(f"{self.name} has no autodiff")


class CupyLibrary(Library):
    name = "cupy"

    def __init__(self, like: Array = None) -> None:
        self._cuda: Any = backends.get("cuda")

    @property
    def device(self) -> str:
        return self._cuda.card

    def array(self, x: np.ndarray) -> Array:
        return self._cuda.place_with_layout(x)


def library_class(name: Any) -> type[Library]:
    """Imports no framework yet."""
    if not isinstance(name, str) or name not in KINDS:
        raise ValueError(f"arrays must be one of {', '.join(map(repr, KINDS))}, not {name!r}")
    if name not in FRAMEWORKS:
        return Library if name == "numpy" else CupyLibrary
    if importlib.util.find_spec(name) is None:
        raise BackendUnavailable(f"{name} is not installed; the [{name}] extra brings it")
    return importlib.import_module(f"workbench.backends.frameworks.{name}").Arrays


def kind_of(x: Any) -> str:
    package = {base.__module__.partition(".")[0] for base in type(x).__mro__}
    return next((kind for kind in KINDS[1:] if package & {kind, f"{kind}lib"}), "numpy")


def as_numpy(x: Any) -> np.ndarray:
    """Of an array of any library, or a number. Raises TypeError for anything else."""
    kind = kind_of(x)
    if kind in FRAMEWORKS:
        return library_class(kind)(x).numpy(x)
    try:
        array = np.asarray(to_numpy(x))
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind in "OUSMm":
        raise TypeError("None" if x is None else f"a {type(x).__name__}")
    return array


def as_tuple(returned: Any) -> tuple:
    return tuple(returned) if isinstance(returned, (tuple, list)) else (returned,)
