"""Launches a user's kernel on CuPy arrays."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.frameworks.cupy import import_cupy
from workbench.gpu.emulator.program import Program
from workbench.gpu.emulator.supervisor import Launch
from workbench.gpu.emulator.variables import Variables
from workbench.gpu.nvidia.module_nvrtc import compile_for_gpu
from workbench.gpu.signature import Pointer, PointerTable, Signature, Value, pointers_in


class OnGpu:
    def __init__(self, program: Program, expression: str) -> None:
        self._cupy = import_cupy()
        compiled = compile_for_gpu(program, expression, int(self._cupy.cuda.Device().compute_capability))
        self._module = self._cupy.RawModule(path=str(compiled.path))
        self._kernel = self._module.get_function(compiled.details["symbol"])
        self._signature = Signature.decode(expression, compiled.details["codes"], compiled.details["names"])
        self.symbols: dict[str, str] = compiled.details["variables"]

    def run(self, arguments: Sequence[Any], launch: Launch, allowed_shared: int, variables: Variables) -> None:
        cupy, values = self._cupy, self._signature.convert(arguments)
        for pointer in pointers_in(values):
            if isinstance(pointer.array, np.ndarray):
                raise TypeError(f"{pointer.name} is a NumPy array and others are CuPy's: a launch takes one kind")
            if pointer.array.device.id != cupy.cuda.runtime.getDevice():
                raise ValueError(f"{pointer.name} is on GPU {pointer.array.device.id}, which is not the current one")

        def passed(value: Value) -> Any:
            if isinstance(value, PointerTable):
                return cupy.asarray([item.array.data.ptr if item else 0 for item in value.items], np.uint64)
            data = struct.pack("Q", value.array.data.ptr) if isinstance(value, Pointer) else value
            return np.frombuffer(data, (np.void, len(data)))  # CuPy passes an array of one element by value

        # Each kernel is a cubin of its own, so the module's variables travel with every launch.
        copies = [
            (
                variables.memory[name],
                cupy.ndarray(variables.memory[name].shape, np.uint8, self._module.get_global(symbol)),
            )
            for name, symbol in self.symbols.items()
        ]
        for here, there in copies:
            there.set(here)
        if allowed_shared:
            self._kernel.max_dynamic_shared_size_bytes = allowed_shared
        self._kernel(
            tuple(launch.grid), tuple(launch.block), tuple(map(passed, values)), shared_mem=launch.shared_bytes
        )
        for here, there in copies:
            here[:] = there.get()
