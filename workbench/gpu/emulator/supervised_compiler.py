"""Compiles rewritten source into a library that runs under the supervisor, with or without checks."""

import functools
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.core.errors import KernelError
from workbench.core.resources import cache_folder, digest
from workbench.gpu.emulator.host_compiler import EMULATOR, RUNTIME, HostCompiler
from workbench.gpu.source.preprocessing import plain_english
from workbench.host.kernel import Kernel

SUPERVISOR = Kernel("supervisor/supervisor.cpp", "wb_run")

_ALWAYS = ["-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-fno-omit-frame-pointer", "-fexceptions"]
_ALWAYS += ["-g1", "-gdwarf-4", "-w", "-Wno-narrowing", "-fno-threadsafe-statics", "-fno-builtin-printf"]
_ALWAYS += ["-fno-optimize-sibling-calls", "-fno-stack-protector"]
# g++ does not instrument a struct that is passed to a call or assigned from one, unless a constructor copies it.
_CHECKED = ["-O0", "-fno-builtin", "-fno-elide-constructors"]
_CHECKED_BY_GCC = ["-fsanitize=thread,alignment,bounds", "--param=tsan-instrument-func-entry-exit=0"]
_CHECKED_BY_GCC += ["--param=tsan-distinguish-volatile=1"]
_CHECKED_BY_CLANG = ["-fsanitize=thread,alignment,array-bounds", "-fno-sanitize-thread-func-entry-exit"]
_CHECKED_BY_CLANG += ["-mllvm", "-tsan-instrument-read-before-write", "-mllvm", "-tsan-distinguish-volatile"]
_WRAPPED = ["printf", "puts", "__assert_fail", "exit", "_exit"]
_WRAPPED_IF_CHECKED = ["memcpy", "memmove", "memset", "malloc", "free"]
_WRAPPED_IF_CHECKED += ["_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"]


class BuildFailed(KernelError):
    """The message is the compiler's or the linker's own."""


class SupervisedCompiler(HostCompiler):
    def compile_unit(self, kernels: Sequence[Kernel]) -> tuple[bytes, list[dict[str, Any]]]:
        if kernels[0] != SUPERVISOR:
            return super().compile_unit(kernels)
        # A hook's frame must outlive the checks that it calls.
        flags = ["-fexceptions", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-U_FORTIFY_SOURCE"]
        flags += ["-fno-semantic-interposition", "-Wl,-Bsymbolic,-soname,libwb_supervisor.so", "-I", str(EMULATOR)]
        flags += ["-Wl,--no-as-needed", "-ldl", "-lrt"]
        return self._compile(f'#include "{SUPERVISOR.file}"', flags, "the supervisor"), [{}]

    def flags(self, checked: bool) -> list[str]:
        by_compiler = _CHECKED_BY_CLANG if self.is_clang else _CHECKED_BY_GCC
        return [*_ALWAYS, *_CHECKED, *by_compiler] if checked else _ALWAYS

    def library(self, text: str, checked: bool) -> Path:
        key = Kernel(digest([text.encode(errors="surrogateescape")]), " ".join(self.flags(checked)))
        return self.get_or_make(key, lambda: (self.build(text, checked), {})).path

    def build(self, text: str, checked: bool) -> bytes:
        """Linked without the sanitizers' flags, so that their calls come to the supervisor's hooks."""
        wrapped = [f"-Wl,--wrap={name}" for name in _WRAPPED + _WRAPPED_IF_CHECKED * checked]
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "unit.ii").write_text(text, encoding="utf-8", errors="surrogateescape")
            self._step([*self.command, *self.flags(checked), "-c", "unit.ii"], scratch)
            runtime = [str(self.get(part).path) for part in (SUPERVISOR, RUNTIME)]
            link = [*self.program, "-shared", "unit.o", *runtime, *wrapped, "-Wl,--gc-sections,--no-undefined"]
            self._step([*link, "-o", "unit.so"], scratch)
            return Path(scratch, "unit.so").read_bytes()

    def _step(self, command: list[str], folder: str) -> None:
        run = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", env=plain_english(), check=False
        )
        if run.returncode != 0:
            raise BuildFailed(run.stderr.replace(f"{folder}/", ""))


def supervised_compiler() -> SupervisedCompiler:
    return _compiler_for(os.environ.get("CXX"), cache_folder())


@functools.cache
def _compiler_for(program: str | None, cache: Path) -> SupervisedCompiler:
    return SupervisedCompiler(EMULATOR)
