"""Operands as kernels see them: the Python side of kernels/cuda/view.cuh and entries.cuh."""

import struct
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Array, MatrixList, Shape
from workbench.gpu.device import Device
from workbench.gpu.packing import Packed, pack_address
from workbench.host.kernel import Kernel

MAX_RANK = 64
THREADS = 256
MOST_LOOPING_BLOCKS = 2**20
NULL_BATCH = Packed(bytes(48))


class View(NamedTuple):
    """An array seen through other strides, and perhaps conjugated. Nothing is ever copied."""

    array: Array
    shape: Shape
    strides: Shape
    """The strides count elements, as does `start`."""
    start: int = 0
    conjugated: bool = False

    @classmethod
    def of(cls, array: Array) -> "View":
        size = array.dtype.itemsize
        strides = (0, *array[0].strides) if isinstance(array, MatrixList) else array.strides
        return cls(array, array.shape, tuple(stride // size for stride in strides))

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def batch(self) -> Shape:
        return self.shape[:-2]

    def permuted(self, axes: Sequence[int]) -> "View":
        shape, strides = tuple(self.shape[axis] for axis in axes), tuple(self.strides[axis] for axis in axes)
        return View(self.array, shape, strides, self.start, self.conjugated)

    def op(self, trans: str) -> "View":
        rank = len(self.shape)
        view = self.permuted([*range(rank - 2), rank - 1, rank - 2]) if trans in "TC" else self
        return view._replace(conjugated=not view.conjugated) if trans in "CR" else view

    def as_column(self) -> "View":
        return self._replace(shape=(*self.shape, 1), strides=(*self.strides, 0))

    def reversed(self, *axes: int) -> "View":
        start, strides = self.start, list(self.strides)
        for axis in axes:
            start += max(self.shape[axis] - 1, 0) * strides[axis]
            strides[axis] = -strides[axis]
        return self._replace(strides=tuple(strides), start=start)

    def broadcast(self, shape: Shape) -> "View":
        if shape == self.shape:
            return self
        kept = tuple(0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(kept)) + kept)


def merge_axes(views: Sequence[View], least_rank: int = 0) -> list[View]:
    """Returns views of one shape with unit axes dropped and neighbours merged wherever every view allows it."""
    extents: list[int] = []
    steps: list[list[int]] = []
    for axis, extent in enumerate(views[0].shape):
        step = [view.strides[axis] for view in views]
        if extent == 1:
            continue
        if steps and steps[-1] == [stride * extent for stride in step]:
            extents[-1] *= extent
            steps[-1] = step
        else:
            extents.append(extent)
            steps.append(step)
    padding = max(least_rank - len(extents), 0)
    shape = (1,) * padding + tuple(extents)
    return [
        View(view.array, shape, (0,) * padding + tuple(step[k] for step in steps), view.start, view.conjugated)
        for k, view in enumerate(views)
    ]


def pointer(device: Device, array: Array) -> Packed:
    """Packs the address of a contiguous array."""
    return Packed(pack_address(device.address(array)), array)


def extent(shape: Shape) -> Packed:
    return Packed(struct.pack("3q", prod(shape[:-2]), *shape[-2:]))


def blocks_for(items: int, per_block: int = THREADS) -> int:
    """Returns the size of the grid, for a kernel that loops over whatever the grid does not cover."""
    return min(-(-items // per_block), MOST_LOOPING_BLOCKS)


def batch_of(device: Device, operand: View | Array | None, batch: Shape) -> Packed:
    """Packs the operand's last two axes as a `Batch` of matrices, broadcast to `batch`."""
    if operand is None:
        return NULL_BATCH
    view = operand if isinstance(operand, View) else View.of(operand)
    size = view.dtype.itemsize
    if isinstance(view.array, MatrixList):
        addresses = np.array([device.address(matrix) for matrix in view.array], np.int64)
        address, stride = int(addresses[0]), 0
        offsets = device.xp.asarray(np.broadcast_to((addresses - address) // size, batch).flatten())
    else:
        address = device.address(view.array)
        stride, offsets = _batch_offsets(device, View(view.array, view.batch, view.strides[:-2]).broadcast(batch))
    table = 0 if offsets is None else device.address(offsets)
    data = struct.pack("2Q4q", address + view.start * size, table, stride, *view.strides[-2:], view.conjugated)
    return Packed(data, (view.array, offsets))


def _batch_offsets(device: Device, axes: View) -> tuple[int, Array | None]:
    """Returns a stride if one describes the batch, and otherwise a table of each matrix's offset."""
    if len(axes.shape) != 1:
        [axes] = merge_axes([axes], 1)
    count, rank = prod(axes.shape), len(axes.shape)
    if rank == 1 or count == 0:
        return axes.strides[0], None
    offsets = device.empty((count,), np.dtype(np.int64))
    unused = (0,) * (MAX_RANK - rank)
    packed = struct.pack(f"{1 + 2 * MAX_RANK}q", rank, *axes.shape[::-1], *unused, *axes.strides[::-1], *unused)
    kernel = Kernel.of("offsets.cu", "batch_offsets")
    device.launch(kernel, blocks_for(count), THREADS, pointer(device, offsets), count, Packed(packed))
    return 0, offsets
