"""Runs compiled .cu files on the host, through kernels/emulator/runtime.cpp."""

import ctypes
import itertools
import os
import threading
from pathlib import Path

import numpy as np

from workbench.core import lapack
from workbench.core.errors import KernelError
from workbench.gpu.device import Device, Loaded
from workbench.gpu.emulator.host_compiler import RUNTIME, HostCompiler
from workbench.host.cache import Compiled

_OUTCOMES = {
    1: "its threads wait for one another at different barriers",
    2: "there is no memory for its threads' stacks",
}

# The runtime's threads and every kernel's __shared__ arrays exist once in a process.
one_at_a_time = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=one_at_a_time.acquire,
        after_in_parent=one_at_a_time.release,
        after_in_child=one_at_a_time.release,
    )


def load_runtime(compiler: HostCompiler) -> ctypes.CDLL:
    process = ctypes.CDLL(None)
    with one_at_a_time:
        # Kernels bind to the first runtime in the process, so all launches must go through that one.
        if not hasattr(process, RUNTIME.expression):
            ctypes.CDLL(str(compiler.get(RUNTIME).path), ctypes.RTLD_GLOBAL)
    return process


class Entry(ctypes.Structure):
    _fields_ = (("run_thread", ctypes.c_void_p), ("parameter_sizes", ctypes.POINTER(ctypes.c_uint)))


class Emulator(Device):
    xp = np
    eig_library = "LAPACK"
    compiler: HostCompiler

    def __init__(self, sources: Path) -> None:
        super().__init__(HostCompiler(sources))

    def address(self, array: np.ndarray) -> int:
        return array.ctypes.data

    def library_eig(self, a: np.ndarray) -> tuple[np.ndarray, ...]:
        return lapack.eig(a)

    def load(self, compiled: Compiled) -> Loaded:
        launch = getattr(load_runtime(self.compiler), RUNTIME.expression)
        entry = Entry.in_dll(ctypes.CDLL(str(compiled.path)), compiled.details["symbol"])

        def run(blocks: int, threads: int, values: list[bytes]) -> None:
            shape = (ctypes.c_uint * 6)(blocks, 1, 1, threads, 1, 1)
            with one_at_a_time:
                outcome = launch(ctypes.byref(entry), shape, (ctypes.c_char_p * len(values))(*values))
            if outcome:
                raise KernelError(_OUTCOMES[outcome])

        return Loaded(list(itertools.takewhile(bool, entry.parameter_sizes)), run)
