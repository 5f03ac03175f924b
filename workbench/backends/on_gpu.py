"""What the backends that keep their arrays in CuPy share."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from workbench.backends.base import Backend
from workbench.core.arrays import Array, each, is_cupy
from workbench.gpu.nvidia.device import card_name, import_cupy

WHOLE_COPY_BYTES = 2**28


class GpuBackend(Backend):
    on_gpu = True

    def __init__(self) -> None:
        self.xp = import_cupy()
        self.card = card_name(self.xp)

    def place(self, array: Array) -> Array:
        return each(self._place_one, array)

    def _place_one(self, array: Array) -> Array:
        if not is_cupy(array):
            return self.xp.asarray(array, order="C")
        if array.device.id != self.xp.cuda.runtime.getDevice():
            raise ValueError(
                f"an operand is on GPU {array.device.id}: call within `with cupy.cuda.Device({array.device.id}):`"
            )
        return array

    def place_with_layout(self, array: np.ndarray) -> Array:
        if array.size == 0:
            return self.xp.empty(array.shape, array.dtype)
        low, high = byte_bounds(array)
        misalignment = low % 256
        span = self.xp.empty(misalignment + high - low, np.uint8)
        if span.size < WHOLE_COPY_BYTES:
            span.fill(0xFF)  # the gaps of a slice read as NaN, as they do on the host
        placed = self.xp.ndarray(
            array.shape, array.dtype, span.data + (misalignment + array.ctypes.data - low), array.strides
        )
        placed[...] = self.xp.asarray(array, order="C")
        return placed

    def memory_bytes(self) -> int:
        return self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()

    def provenance(self) -> dict[str, str]:
        driver = self.xp.cuda.runtime.driverGetVersion()
        return {"GPU": f"{self.card}; CUDA driver {driver // 1000}.{driver % 1000 // 10}, CuPy {self.xp.__version__}"}
