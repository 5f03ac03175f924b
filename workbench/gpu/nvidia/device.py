"""Runs cubins on an NVIDIA GPU through CuPy."""

from pathlib import Path

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import Array
from workbench.core.lapack import NON_FINITE
from workbench.frameworks.cupy import import_cupy
from workbench.gpu.device import Device, Loaded
from workbench.gpu.nvidia.nvrtc import NvrtcCompiler
from workbench.host.cache import Compiled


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
