"""Kinds of array: how to put data there, get it back, and wait for a result."""

import importlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np

from workbench import backends
from workbench.core import dtypes
from workbench.core.arrays import Array
from workbench.core.errors import BackendUnavailable
from workbench.timing.clock import Call, Stopwatch, gpu_events, wall_clock


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise BackendUnavailable(f"{name} cannot be timed: {error}. Get it with `pip install {name}`.") from error


class NumpyArrays:
    device = "cpu"

    def __init__(self) -> None:
        self.module: Any = np

    @property
    def stopwatch(self) -> Stopwatch:
        return gpu_events if self.device == "gpu" else wall_clock

    def settings(self) -> AbstractContextManager[Any]:
        """In force while its arrays are made and used."""
        return nullcontext()

    def put(self, x: np.ndarray) -> Array:
        return x

    def get(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def finish(self, results: Any) -> Any:
        """Whatever the library has put off, and the stopwatch would miss, is done now."""
        return results


class CupyArrays(NumpyArrays):
    device = "gpu"

    def __init__(self) -> None:
        self.module = backends.get("cuda").xp

    def put(self, x: np.ndarray) -> Array:
        return self.module.asarray(x, blocking=True)

    def get(self, x: Array) -> np.ndarray:
        return x.get()


class TorchArrays(NumpyArrays):
    def __init__(self, device: str = "cpu") -> None:
        self.module, self.device = _imported("torch"), device
        if device == "gpu":
            CupyArrays()  # its events are the stopwatch; both libraries work on the default stream
            if not self.module.cuda.is_available():
                raise BackendUnavailable("this build of PyTorch sees no GPU")

    def put(self, x: np.ndarray) -> Array:
        torch, is_bfloat16 = self.module, x.dtype == dtypes.BFLOAT16
        tensor = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16) if is_bfloat16 else torch.from_numpy(x)
        return tensor.cuda() if self.device == "gpu" else tensor

    def get(self, x: Array) -> np.ndarray:
        torch, x = self.module, x.detach().resolve_conj().resolve_neg().cpu()
        return x.view(torch.int16).numpy().view(dtypes.BFLOAT16) if x.dtype == torch.bfloat16 else x.numpy()


class JaxArrays(NumpyArrays):
    def __init__(self, device: str = "cpu") -> None:
        self.module, self.device = _imported("jax"), device
        if device == "gpu":
            CupyArrays()  # for the roofline
        try:
            self._home = self.module.devices(device)[0]
        except RuntimeError as error:
            raise BackendUnavailable(f"this build of JAX sees no {device.upper()}") from error

    @property
    def stopwatch(self) -> Stopwatch:
        """JAX has streams of its own, which events on the default one do not see; `finish` waits for them."""

        def with_settings(call: Call, count: int) -> float:
            with self.settings():
                return wall_clock(call, count)

        return with_settings

    @contextmanager
    def settings(self) -> Iterator[None]:
        jax = self.module
        enable_x64 = (jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")).enable_x64
        with enable_x64(True), jax.default_device(self._home), jax.default_matmul_precision("highest"):
            yield

    def put(self, x: np.ndarray) -> Array:
        return self.finish(self.module.device_put(x, self._home))

    def finish(self, results: Any) -> Any:
        return self.module.block_until_ready(results)


KINDS = {"numpy": NumpyArrays, "cupy": CupyArrays, "torch": TorchArrays, "jax": JaxArrays}
