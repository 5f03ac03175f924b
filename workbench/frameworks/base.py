"""The adapter for NumPy, which is also the base class of every other array library's adapter."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np

from workbench.core.arrays import Array, to_numpy

DeviceKind = Literal["cpu", "gpu"]
Function = Callable[..., tuple]
"""Takes a library's arrays and returns a tuple of them."""
Gradients = tuple[Array | None, ...]
Backward = Callable[[Sequence[Array]], Callable[[], Gradients]]
"""Takes the cotangents of a recorded forward pass, and returns its backward pass, ready to be called."""


class Library:
    """Moves arrays between NumPy and one array library, and gives access to that library's autodiff."""

    name = "numpy"
    module: Any = np
    layouts: tuple[str, ...] | None = None
    """The names of the memory layouts that its arrays can have. None means every layout but "list"."""
    uses_default_stream = True
    """Whether its work on a GPU goes to CUDA's default stream, where CuPy's events can time it."""
    has_autodiff = False
    conjugates_gradients = False
    """Whether its own complex cotangents and gradients are the conjugates of ours."""

    def __init__(self, like: Array = None, device: DeviceKind | None = None) -> None:
        """New arrays go to the device that `like` is on, or else to `device`, or else to a GPU if there is one."""

    @property
    def device(self) -> str:
        """The device that new arrays go to, as a report names it."""
        return "the CPU"

    def array(self, x: np.ndarray) -> Array:
        """Converts x, keeping its layout as far as the library can. The result may share memory with x."""
        return x

    def transfer(self, x: np.ndarray) -> Array:
        """Converts x in the quickest way, whatever becomes of its layout, and waits until it has arrived."""
        return self.array(x)

    def numpy(self, x: Array) -> np.ndarray:
        """Converts one of the library's arrays to NumPy's. The result may share memory with x."""
        return np.asarray(to_numpy(x))

    def wait(self, results: Any) -> Any:
        """Returns the results once they are computed, or at least queued on the default stream."""
        return results

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns the function as a user who wants speed would run it. A call of it includes `wait`."""
        return function

    def precision_for(self, kinds: Sequence[np.dtype]) -> AbstractContextManager[Any]:
        """Returns a context in which arrays of these dtypes keep their precision."""
        return nullcontext()

    def full_precision(self) -> AbstractContextManager[Any]:
        """Returns a context in which neither 64-bit types nor matrix products are narrowed, on the chosen device."""
        return nullcontext()

    def in_double(self, function: Callable[..., Any]) -> Callable[..., Any] | None:
        """Returns a copy of a model with its weights in double precision, or None for any other function."""
        return None

    def differentiate(
        self,
        function: Function,
        inputs: Sequence[Array],
        cotangents: Sequence[Array],
        needs: Sequence[bool],
    ) -> Gradients:
        """Returns the VJP by autodiff, in our complex convention. None is a zero cotangent or a zero gradient."""
        raise NotImplementedError(f"{self.name} has no autodiff")

    def record(self, function: Function, inputs: Sequence[Array], needs: Sequence[bool]) -> tuple[tuple, Backward]:
        """Runs the forward pass and returns its outputs, with a backward pass that can be timed alone, many times.

        That pass does no work of ours, so it keeps the library's own complex convention.
        """
        raise NotImplementedError(f"{self.name} has no autodiff")


def in_places(values: Iterable[Array], needs: Sequence[bool]) -> Gradients:
    """Returns one entry for each input: the next of the values where it is needed, and None elsewhere."""
    remaining = iter(values)
    return tuple(next(remaining) if needed else None for needed in needs)
