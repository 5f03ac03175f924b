"""Runs cubins on an NVIDIA GPU through CuPy."""

import ctypes
import sys
import warnings
from pathlib import Path
from types import ModuleType

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Array
from workbench.core.errors import BackendUnavailable
from workbench.core.lapack import NON_FINITE
from workbench.gpu.device import Device, Loaded
from workbench.gpu.nvidia.nvrtc import HOW_TO_GET_IT, NvrtcCompiler
from workbench.host.cache import Compiled

WITHOUT_A_GPU = "Without a GPU, the emulator backend runs the same kernels on the host."


def has_driver() -> bool:
    """Without importing CuPy, which takes a second."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def import_cupy() -> ModuleType:
    """CuPy, if it has a GPU to run on."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a missing toolkit; the errors here say more
            import cupy
    except ModuleNotFoundError as error:
        raise BackendUnavailable(f"CuPy is not installed. {HOW_TO_GET_IT} {WITHOUT_A_GPU}") from error
    except Exception as error:  # conda's build, for one, raises TypeError outside an activated environment
        raise BackendUnavailable(f"CuPy does not load ({type(error).__name__}: {error}). {WITHOUT_A_GPU}") from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        reason = str(error).split(":")[0]
        raise BackendUnavailable(
            f"CuPy finds no NVIDIA GPU with a recent enough driver ({reason}). {WITHOUT_A_GPU}"
        ) from error
    return cupy


def card_name(cupy: ModuleType) -> str:
    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()


def cusolver_eig(a: Array) -> tuple[Array, ...]:
    """`(w, v, info)`, a matrix at a time: given a batch, CuPy loops too, but keeps only the last status."""
    import cupy
    import cupyx

    dtype = dtypes.complex_of(a.dtype)
    w, v = cupy.full(a.shape[:-1], np.nan, dtype), cupy.full(a.shape, np.nan, dtype)
    info = np.where(cupy.isfinite(a).all(axis=(-2, -1)).get(), 0, NON_FINITE).astype(np.int32)
    with cupyx.errstate(linalg="raise"):
        for index in np.ndindex(a.shape[:-2]):
            try:
                if info[index] == 0:
                    w[index], v[index] = cupy.linalg.eig(a[index])
            except np.linalg.LinAlgError:
                info[index] = a.shape[-1]
    return w, v, cupy.asarray(info)


class Gpu(Device):
    eig_library = "cuSOLVER"
    compiler: NvrtcCompiler

    def __init__(self, sources: Path) -> None:
        self.xp = import_cupy()
        super().__init__(NvrtcCompiler(sources, f"sm_{self.xp.cuda.Device().compute_capability}"))

    def address(self, array: Array) -> int:
        return array.data.ptr

    def library_eig(self, a: Array) -> tuple[Array, ...]:
        return cusolver_eig(a)

    def load(self, compiled: Compiled) -> Loaded:
        function = self.xp.RawModule(path=str(compiled.path)).get_function(compiled.details["symbol"])

        def run(blocks: int, threads: int, values: list[bytes]) -> None:
            # CuPy passes a NumPy array of one element by value, whatever its type.
            function((blocks,), (threads,), tuple(np.frombuffer(value, (np.void, len(value))) for value in values))

        return Loaded(compiled.details["sizes"], run)
