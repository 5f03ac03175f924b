"""A module's global variables. Each of its functions is a library of its own, and all share these."""

import ctypes
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from workbench.gpu.emulator.device import one_at_a_time
from workbench.gpu.emulator.program import Built
from workbench.gpu.emulator.supervisor import FindVariable, supervisor


class Variables:
    def __init__(self) -> None:
        self.memory: dict[str, np.ndarray] = {}
        self.allowed_shared = 0
        """The most dynamic shared memory that its host code has asked for."""
        self._portable: set[str] = set()
        self._restored: dict[str, bytes] = {}

    def snapshot(self) -> dict[str, bytes]:
        """Without pointers, which mean nothing in another process."""
        return self._restored | {name: self.memory[name].tobytes() for name in self._portable}

    def restore(self, snapshot: dict[str, bytes]) -> None:
        self._restored = snapshot
        for name in snapshot.keys() & self.memory.keys():
            self.memory[name][:] = np.frombuffer(snapshot[name], np.uint8)

    def load(self, built: Built) -> ctypes.CDLL:
        """Loading runs the library's initialisers, which ask for each variable's address."""
        running, failures = supervisor(), []

        def find(name: bytes, initial: int, layout: Any, constant: bool, portable: bool) -> int:
            try:
                return self._address(name.decode(), initial, layout.contents, constant, portable)
            except MemoryError as error:
                failures.append(error)
                return initial

        with one_at_a_time:
            if not built.has_variables:
                return ctypes.CDLL(str(built.path))
            callback = FindVariable(find)
            running.find_variables_with(callback)
            # A copy, since a library is initialised only once and another module may have the same source.
            with tempfile.TemporaryDirectory(dir=built.path.parent) as scratch:
                library = ctypes.CDLL(str(shutil.copy(built.path, Path(scratch))))
        if failures:
            raise failures[0]
        return library

    def _address(self, name: str, initial: int, layout: Any, constant: bool, portable: bool) -> int:
        if name not in self.memory:
            address = supervisor().allocate(name, layout, constant=constant)
            ctypes.memmove(address, self._restored.get(name, initial), layout.bytes)
            owner = (ctypes.c_ubyte * layout.bytes).from_address(address)
            weakref.finalize(owner, supervisor().abandoned.append, address)
            self.memory[name] = np.frombuffer(owner, np.uint8)
            if portable:
                self._portable.add(name)
        return self.memory[name].ctypes.data
