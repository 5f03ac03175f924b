"""Copies a call's arrays into the supervisor's guarded memory, and back if the call succeeds."""

import ctypes
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import byte_bounds

from workbench.gpu.emulator.supervisor import Layout, Supervisor
from workbench.gpu.signature import Pointer, PointerTable, Value, pointers_in

ALLOCATION_ALIGNMENT = 256


@dataclass
class Extent:
    """Arrays that overlap, as when one is passed twice. They must overlap for the kernel too."""

    low: int
    high: int
    members: list[Pointer]

    @property
    def name(self) -> str:
        return self.members[0].name

    @property
    def layout(self) -> Layout:
        return Layout(self.high - self.low, self.members[0].element)


def extents_of(pointers: Iterable[Pointer]) -> list[Extent]:
    extents: list[Extent] = []
    bounded = [(byte_bounds(pointer.array), pointer) for pointer in pointers if pointer.array.size]
    for (low, high), pointer in sorted(bounded, key=lambda entry: (entry[0][0], -entry[0][1])):
        if extents and low < extents[-1].high:
            extents[-1].high = max(extents[-1].high, high)
            extents[-1].members.append(pointer)
        else:
            extents.append(Extent(low, high, [pointer]))
    return extents


def bytes_at(address: int, count: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_ubyte * count).from_address(address))


def _misalignment(array: np.ndarray) -> int:
    """As on a GPU, where an allocation is aligned and a view is as far into it as it was here."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return (array.ctypes.data - byte_bounds(owner)[0]) % ALLOCATION_ALIGNMENT


@contextmanager
def staged(supervisor: Supervisor, values: Sequence[Value]) -> Iterator[list[bytes]]:
    with ExitStack() as cleanup:

        def allocate(name: str, layout: Layout, misalignment: int = 0) -> int:
            address = supervisor.allocate(name, layout, misalignment)
            cleanup.callback(supervisor.release, address)
            return address

        pointers = pointers_in(values)
        addresses = {
            id(empty): allocate(empty.name, Layout(0, empty.element)) for empty in pointers if not empty.array.size
        }
        for extent in extents_of(pointers):
            first = extent.members[0].array
            if supervisor.owns(extent.low):  # a module's variable, from get_global
                start = extent.low
            else:
                start = allocate(extent.name, extent.layout, _misalignment(first))
                ctypes.memmove(start, extent.low, extent.high - extent.low)
            addresses |= {id(member): start + member.array.ctypes.data - extent.low for member in extent.members}

        def as_bytes(value: Value) -> bytes:
            if isinstance(value, PointerTable):
                table = struct.pack(
                    f"{len(value.items)}Q", *(addresses[id(item)] if item else 0 for item in value.items)
                )
                address = allocate(value.name, Layout(len(table), 8))
                ctypes.memmove(address, table, len(table))
                return struct.pack("Q", address)
            return struct.pack("Q", addresses[id(value)]) if isinstance(value, Pointer) else value

        yield [as_bytes(value) for value in values]
        _copy_back([pointer for pointer in pointers if pointer.array.size], addresses)


def _copy_back(pointers: list[Pointer], addresses: dict[int, int]) -> None:
    writable = [pointer.array for pointer in pointers if pointer.array.flags.writeable]
    for pointer in pointers:
        array = pointer.array
        if not array.flags.writeable and not any(np.may_share_memory(array, other) for other in writable):
            before, after = (bytes_at(address, array.nbytes) for address in (array.ctypes.data, addresses[id(pointer)]))
            if not np.array_equal(before, after):
                raise ValueError(f"the kernel writes to {pointer.name}, but that array is read-only")
    for pointer in pointers:
        if pointer.array.flags.writeable:
            ctypes.memmove(pointer.array.ctypes.data, addresses[id(pointer)], pointer.array.nbytes)
