"""Our own kernels on the emulator, in the checked build."""

import ctypes
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.arrays import MatrixList
from workbench.gpu.device import Device
from workbench.gpu.emulator.device import Emulator, Entry, one_at_a_time
from workbench.gpu.emulator.faults import Context, exception_for
from workbench.gpu.emulator.host_compiler import unit_source
from workbench.gpu.emulator.staging import extents_of
from workbench.gpu.emulator.supervised_compiler import SupervisedCompiler, supervised_compiler
from workbench.gpu.emulator.supervisor import Launch, Settings, supervisor
from workbench.gpu.marshal import Argument, Packed, marshal
from workbench.gpu.signature import Pointer
from workbench.gpu.source.declarations import Outline, parameter_names
from workbench.gpu.source.preprocessing import HEADERS, Source, preprocess
from workbench.gpu.source.rewriting import Rewriter
from workbench.gpu.source.tokens import Tokens
from workbench.host.kernel import Kernel

TIMEOUT = 600.0
"""For one block, which above n = 32 factorises a whole matrix."""


class CheckedCompiler(SupervisedCompiler):
    def __init__(self, sources: Path) -> None:
        super().__init__(sources)
        # What these kernels become depends on the rewriting too, which the compiler's identity must follow.
        self.extend_identity(
            [
                *self.flags(checked=True),
                *(
                    path.read_text(encoding="utf-8")
                    for path in sorted((Path(__file__).parents[1] / "source").glob("*.py"))
                ),
            ]
        )

    def compile_unit(self, kernels: Sequence[Kernel]) -> tuple[bytes, list[dict[str, Any]]]:
        text = preprocess(self, unit_source(kernels), ["-DWB_SUPERVISED", "-I", str(self.sources), "-I", str(HEADERS)])
        outline = Outline(Tokens(text))
        details = []
        for number, kernel in enumerate(kernels):
            function = outline.functions(re.findall(r"\w+", kernel.expression)[1])[-1]
            details.append({"symbol": f"wb_kernel_{number}", "names": parameter_names(outline.tokens, function)})
        rewritten = Rewriter(outline, outline.declarations, count_loops=True).text()
        return supervised_compiler().build(rewritten, checked=True), details


class CheckedEmulator(Emulator):
    """Arrays are checked where they lie, since their addresses are already packed into structs."""

    def __init__(self, sources: Path) -> None:
        Device.__init__(self, CheckedCompiler(sources))
        self._entries: dict[Kernel, tuple[Entry, Path, list[str]]] = {}

    def run(self, kernel: Kernel, blocks: int, threads: int, arguments: Sequence[Argument]) -> None:
        running = supervisor()
        if kernel not in self._entries:
            compiled = self.compiler.get(kernel)
            with one_at_a_time:
                entry = Entry.in_dll(ctypes.CDLL(str(compiled.path)), compiled.details["symbol"])
            self._entries[kernel] = entry, compiled.path, compiled.details["names"]
        entry, library, names = self._entries[kernel]
        values = marshal(kernel, list(itertools.takewhile(bool, entry.parameter_sizes)), arguments)
        names = names if len(names) == len(arguments) else [f"argument {k + 1}" for k in range(len(arguments))]
        pointers = [
            Pointer(name, array, array.itemsize)
            for name, argument in zip(names, arguments, strict=True)
            if isinstance(argument, Packed)
            for array in _arrays_in(argument.owners)
        ]
        with one_at_a_time, ExitStack() as cleanup:
            for extent in extents_of(pointers):
                running.adopt(extent.name, extent.layout, extent.low)
                cleanup.callback(running.release, extent.low)
            launch, settings = Launch((blocks, 1, 1), (threads, 1, 1)), Settings(TIMEOUT, 0, True, True, False)
            report, _ = running.run(entry.run_thread, values, kernel.expression, launch, settings)
        if "failure" in report:
            files = {str(path): path.read_bytes() for path in self.compiler.sources.glob("*.cu*")}
            source = Source(kernel.file, None, (), {}, files=files)
            raise exception_for(report["failure"], Context(kernel.expression, library, source, TIMEOUT, checked=True))


def _arrays_in(owners: object) -> Iterator[np.ndarray]:
    if isinstance(owners, np.ndarray):
        yield owners
    elif isinstance(owners, tuple | list | MatrixList):
        for owner in owners:
            yield from _arrays_in(owner)
