"""What the launch code needs of a place to run kernels. The GPU and the emulator differ in nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from types import ModuleType
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Array, Shape
from workbench.core.errors import KernelError
from workbench.gpu.marshal import Argument, marshal
from workbench.host.cache import Compiled, Compiler
from workbench.host.kernel import Kernel

MAX_BLOCKS, MAX_THREADS = 2**31 - 1, 1024
POISON = 0xFF
"""A byte that, repeated, is NaN in every floating type."""
GUARD_BYTES = 512


class Loaded(NamedTuple):
    parameter_sizes: Sequence[int]
    run: Callable[[int, int, list[bytes]], None]
    """Takes the blocks, the threads in each, and the arguments."""


class Device(ABC):
    xp: ModuleType
    eig_library: str

    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        self._loaded: dict[Kernel, Loaded] = {}
        self._guarded: list[Array] | None = None

    @abstractmethod
    def load(self, compiled: Compiled) -> Loaded: ...

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def library_eig(self, a: Array) -> tuple[Array, ...]:
        """`(w, v, info)` in the library's own normalisation, for the sizes that our kernel leaves to it."""

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument) -> None:
        if blocks == 0:
            return
        if not (0 < blocks <= MAX_BLOCKS and 0 < threads <= MAX_THREADS):
            raise ValueError(f"no GPU can run {kernel.expression} as {blocks} blocks of {threads} threads")
        self.run(kernel, blocks, threads, arguments)

    def run(self, kernel: Kernel, blocks: int, threads: int, arguments: Sequence[Argument]) -> None:
        if kernel not in self._loaded:
            self._loaded[kernel] = self.load(self.compiler.get(kernel))
        sizes, run = self._loaded[kernel]
        try:
            run(blocks, threads, marshal(kernel, sizes, arguments))
        except KernelError as error:
            raise KernelError(f"{kernel.expression}: {error}") from None

    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        if self._guarded is None or 0 in shape:
            return self.xp.empty(shape, dtype)
        buffer = self.xp.full(prod(shape) * dtype.itemsize + 2 * GUARD_BYTES, POISON, np.uint8)
        self._guarded.append(buffer)
        return buffer[GUARD_BYTES:-GUARD_BYTES].view(dtype).reshape(shape)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Poisons new arrays and fences them in, so that an entry never written, or a write past the end, shows."""
        self._guarded = []
        try:
            yield
            for buffer in self._guarded:
                if min(buffer[:GUARD_BYTES].min(), buffer[-GUARD_BYTES:].min()) != POISON:
                    raise KernelError("a kernel wrote outside its output")
        finally:
            self._guarded = None
