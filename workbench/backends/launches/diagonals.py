"""Launches for diagonals.cu."""

import numpy as np

from workbench.backends.launches.elementwise import fill
from workbench.backends.launches.registry import forward
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape, broadcast_shapes
from workbench.core.bands import Offsets, band_of, kept_band, stack_shape
from workbench.gpu.device import Device
from workbench.gpu.views import View
from workbench.host.kernel import Kernel

FILE = "diagonals.cu"


@forward
def eye(device: Device, *, rows: int, columns: int | None, batch: Shape, dtype: np.dtype) -> tuple[Array]:
    shape = (*batch, rows, rows if columns is None else columns)
    return (fill(device, Kernel.of(FILE, "eye", dtype), shape, dtype, [], dtype.type(1)),)


@forward
def diag_part(device: Device, a: Array, *, k: Offsets, padding: complex) -> tuple[Array]:
    low, high = band_of(k)
    core = stack_shape(a.shape[-2:], k)
    shape = (*a.shape[:-2], high - low + 1, core[-1])
    kernel = Kernel.of(FILE, "diag_part", a.dtype)
    stack = fill(device, kernel, shape, a.dtype, [View.of(a)], *a.shape[-2:], high, a.dtype.type(padding))
    return (stack.reshape(a.shape[:-2] + core),)


@forward
def set_diag(device: Device, a: Array, diagonals: Array, *, k: Offsets) -> tuple[Array]:
    stack = View.of(diagonals).as_column().op("T") if isinstance(k, int) else View.of(diagonals)
    shape = broadcast_shapes(a.shape[:-2], stack.batch) + a.shape[-2:]
    return (fill(device, Kernel.of(FILE, "set_diag", a.dtype), shape, a.dtype, [View.of(a), stack], *band_of(k)),)


@forward
def keep_band(device: Device, a: Array, *, low: int, high: int, edge_scale: complex = 1) -> tuple[Array]:
    wide = dtypes.arithmetic(a.dtype)
    kernel = Kernel.of(FILE, "keep_band", a.dtype, wide)
    return (fill(device, kernel, a.shape, a.dtype, [View.of(a)], low, high, wide.type(edge_scale)),)


@forward
def band_part(device: Device, a: Array, *, lower: int, upper: int, edge_scale: complex) -> tuple[Array]:
    low, high = kept_band(lower, upper)
    return keep_band(device, a, low=low, high=high, edge_scale=edge_scale)
