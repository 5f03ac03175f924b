"""Launches for elementwise.cu and transpose.cu."""

from collections.abc import Sequence
from math import prod

import numpy as np

from workbench.backends.launches.registry import forward
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape, broadcast_axes, broadcast_shapes
from workbench.gpu.device import Device
from workbench.gpu.packing import Argument
from workbench.gpu.views import THREADS, View, batch_of, blocks_for, extent, merge_axes, pointer
from workbench.host.kernel import Kernel

FILE = "elementwise.cu"
ENTRIES_PER_BLOCK = 4 * THREADS
TRANSPOSE_TILE = 32
TERMS_PER_CHUNK = 64


def fill(
    device: Device,
    kernel: Kernel,
    shape: Shape,
    dtype: np.dtype,
    operands: Sequence[View],
    *scalars: Argument,
) -> Array:
    """Runs a kernel built on `fill_entries` over a new batch of matrices."""
    out = device.empty(shape, dtype)
    batches = [batch_of(device, operand, shape[:-2]) for operand in operands]
    blocks = blocks_for(prod(shape), ENTRIES_PER_BLOCK)
    device.launch(kernel, blocks, THREADS, pointer(device, out), *batches, extent(shape), *scalars)
    return out


def map_entries(device: Device, kernel: Kernel, dtype: np.dtype, operands: Sequence[View], *scalars: Argument) -> Array:
    """Does as `fill` does, for operands of any rank that broadcast along every axis."""
    shape = broadcast_shapes(*(operand.shape for operand in operands))
    merged = merge_axes([operand.broadcast(shape) for operand in operands], 2)
    return fill(device, kernel, merged[0].shape, dtype, merged, *scalars).reshape(shape)


def materialize(device: Device, view: View) -> Array:
    """Returns a contiguous copy of whatever the view shows."""
    [source] = merge_axes([view], 2)
    *others, last = range(len(source.shape))
    fastest = min(others, key=lambda axis: abs(source.strides[axis]) or np.inf)
    transposes = 0 < abs(source.strides[fastest]) < abs(source.strides[last])
    if not transposes or min(source.shape[fastest], source.shape[last]) < TRANSPOSE_TILE:
        return map_entries(device, Kernel.of(FILE, "copy", view.dtype), view.dtype, [view])

    out = device.empty(source.shape, view.dtype)
    order = [*(axis for axis in others if axis != fastest), fastest, last]
    source, target = source.permuted(order), View.of(out).permuted(order)
    tiles = prod(source.batch) * prod(-(-size // TRANSPOSE_TILE) for size in source.shape[-2:])
    views = [batch_of(device, operand, source.batch) for operand in (target, source)]
    kernel = Kernel.of("transpose.cu", "transpose_tiled", view.dtype)
    device.launch(kernel, blocks_for(tiles, 1), THREADS, *views, extent(source.shape))
    return out.reshape(view.shape)


@forward
def copy(device: Device, x: Array) -> tuple[Array]:
    return (materialize(device, View.of(x)),)


@forward
def transpose(device: Device, a: Array, *, axes: Sequence[int] | None) -> tuple[Array]:
    return (materialize(device, View.of(a).op("T") if axes is None else View.of(a).permuted(axes)),)


@forward
def adjoint(device: Device, a: Array) -> tuple[Array]:
    return (materialize(device, View.of(a).op("C")),)


@forward
def scal(device: Device, x: Array, *, alpha: complex) -> tuple[Array]:
    wide = dtypes.arithmetic(x.dtype)
    return (map_entries(device, Kernel.of(FILE, "scal", x.dtype, wide), x.dtype, [View.of(x)], wide.type(alpha)),)


@forward
def axpy(device: Device, x: Array, y: Array, *, alpha: complex) -> tuple[Array]:
    wide = dtypes.arithmetic(x.dtype)
    kernel = Kernel.of(FILE, "axpy", x.dtype, wide)
    return (map_entries(device, kernel, x.dtype, [View.of(x), View.of(y)], wide.type(alpha)),)


@forward
def symmetrize(device: Device, a: Array) -> tuple[Array]:
    kernel = Kernel.of(FILE, "symmetrize", a.dtype, dtypes.arithmetic(a.dtype))
    return (map_entries(device, kernel, a.dtype, [View.of(a), View.of(a).op("C")]),)


def _part(device: Device, z: Array, *, imaginary: bool) -> tuple[Array]:
    kernel = Kernel.of(FILE, "complex_part", z.dtype)
    return (map_entries(device, kernel, dtypes.real_of(z.dtype), [View.of(z)], imaginary),)


@forward
def real(device: Device, z: Array) -> tuple[Array]:
    return _part(device, z, imaginary=False)


@forward
def imag(device: Device, z: Array) -> tuple[Array]:
    return _part(device, z, imaginary=True)


@forward
def complex_(device: Device, re: Array, im: Array) -> tuple[Array]:
    kernel = Kernel.of(FILE, "make_complex", re.dtype)
    return (map_entries(device, kernel, dtypes.complex_of(re.dtype), [View.of(re), View.of(im)]),)


@forward
def sum_to(device: Device, x: Array, *, shape: Shape) -> tuple[Array]:
    summed = broadcast_axes(x.shape, shape)
    view, wide = View.of(x), dtypes.arithmetic(x.dtype)
    [kept] = merge_axes([view.permuted([axis for axis in range(x.ndim) if axis not in summed])], 2)
    terms = view.permuted(summed)
    while True:
        count = prod(terms.shape)
        chunks = max(-(-count // TERMS_PER_CHUNK), 1)
        out = device.empty((chunks, *kept.shape), x.dtype if chunks == 1 else wide)
        device.launch(
            Kernel.of(FILE, "sum_chunks", kept.dtype, wide, out.dtype),
            blocks_for(out.size),
            THREADS,
            pointer(device, out),
            batch_of(device, kept, kept.batch),
            batch_of(device, terms.as_column().as_column(), terms.shape),
            extent(kept.shape),
            count,
            chunks,
        )
        if chunks == 1:
            return (out.reshape(shape),)
        kept, terms = View.of(out[0]), View.of(out).permuted([0])
