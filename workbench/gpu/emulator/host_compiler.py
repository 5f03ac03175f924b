"""Compiles .cu files, unmodified, with the host's C++ compiler for the emulator."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.core.errors import BackendUnavailable, KernelError
from workbench.core.resources import KERNELS, folder_digest
from workbench.host.cache import Compiler
from workbench.host.kernel import Kernel

EMULATOR = KERNELS / "emulator"
RUNTIME = Kernel("runtime.cpp", "wb_emulator_launch")
EXPORT = 'extern "C" __attribute__((visibility("default"))) const'

HOW_TO_GET_ONE = (
    "Install one with `apt install g++`, `dnf install gcc-c++` or `conda install -c conda-forge cxx-compiler`, "
    "or name one in CXX."
)


def find_compiler() -> list[str]:
    if sys.platform != "linux":
        raise BackendUnavailable(
            f"the emulator runs on Linux only, and this is {platform.system()}. Use WSL or a Linux container; "
            "the scipy backend works here."
        )
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(chosen[0]):
            raise BackendUnavailable(
                f"the emulator needs a C++ compiler, and CXX names {chosen[0]!r}, which was not found. "
                + HOW_TO_GET_ONE
            )
        return chosen
    # A conda environment's own compiler, for one that is used without being activated.
    beside_python = str(Path(sys.prefix) / "bin" / "c++")
    for name in ("g++", "c++", "clang++", beside_python):
        if found := shutil.which(name):
            return [found]
    raise BackendUnavailable("the emulator needs a C++ compiler, and none was found. " + HOW_TO_GET_ONE)


def unit_source(kernels: Sequence[Kernel]) -> str:
    """Exports these kernels of one file as `wb_kernel_0` and so on."""
    lines = [f'#include "{name}"' for name in ("cuda_device.h", "emulator/lean_math.h", *kernels[0].includes)]
    for number, kernel in enumerate(kernels):
        lines.append(
            f"{EXPORT} wb_emulator::Kernel wb_kernel_{number} = wb_emulator::Entry<&{kernel.expression}>::kernel;"
        )
    return "\n".join(lines)


class HostCompiler(Compiler):
    suffix = ".so"
    kernels_per_unit = 8

    def __init__(self, sources: Path) -> None:
        command = find_compiler()
        answer = subprocess.run([*command, "--version"], capture_output=True, text=True, check=False)
        if answer.returncode != 0 or not answer.stdout.strip():
            raise BackendUnavailable(f"the C++ compiler {shlex.join(command)} does not run. " + HOW_TO_GET_ONE)
        self.version = answer.stdout.splitlines()[0]
        self.command = [*command, "-std=c++17", "-O2", "-shared", "-fPIC", "-fno-strict-aliasing"]
        # Fibers switch stacks, which a hardware shadow stack would take for an attack.
        self.command += ["-fno-exceptions", "-fno-math-errno", "-fcf-protection=none"]
        self.program, self.is_clang = command, "clang" in answer.stdout
        if not self.is_clang:
            # Otherwise two libraries would share one template's __shared__ arrays.
            self.command.append("-fno-gnu-unique")
        super().__init__(sources, [*self.command, self.version, platform.machine(), folder_digest(EMULATOR)])

    def compile_unit(self, kernels: Sequence[Kernel]) -> tuple[bytes, list[dict[str, Any]]]:
        if kernels[0] == RUNTIME:
            flags = ["-I", str(EMULATOR), "-Wl,-soname,libwb_emulator.so"]
            return self._compile(f'#include "{RUNTIME.file}"', flags, "the emulator"), [{}]
        # Kernels are hidden, so that each library keeps its own; the runtime's symbols are found at load time.
        flags = ["-fvisibility=hidden", "-I", str(self.sources), "-I", str(EMULATOR / "include")]
        binary = self._compile(unit_source(kernels), flags, kernels[0].file)
        return binary, [{"symbol": f"wb_kernel_{number}"} for number in range(len(kernels))]

    def _compile(self, source: str, flags: list[str], what: str) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            unit, library = Path(scratch) / "unit.cpp", Path(scratch) / "unit.so"
            unit.write_text(source + "\n")
            command = [*self.command, *flags, unit.name, "-o", library.name]
            run = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace", check=False)
            if run.returncode != 0:
                raise KernelError(f"{self.version} could not compile {what}:\n{run.stderr[:4000]}")
            return library.read_bytes()
