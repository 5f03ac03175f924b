"""Functions that run under the supervisor, so that a fault becomes an exception and the process lives on."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.gpu.device import Launch, Loaded
from workbench.gpu.emulator.building import build_function
from workbench.gpu.emulator.compiler import EmulatorCompiler
from workbench.gpu.emulator.faults import Context, raise_for
from workbench.gpu.emulator.loading import load_library
from workbench.gpu.emulator.runtime import Entry, one_at_a_time
from workbench.gpu.emulator.staging import adopted, staged
from workbench.gpu.emulator.supervisor import Outcome, Settings, supervisor
from workbench.gpu.packing import NULL, Argument, Signature, pack, pointers_behind
from workbench.gpu.program import Program
from workbench.gpu.source.preprocessing import Source
from workbench.gpu.source.request import Request
from workbench.host.kernel import Kernel

# cudaFuncSetAttribute lasts. A launcher that calls it only once remembers that in its library, which modules share.
_allowed_shared: dict[Path, int] = defaultdict(int)


class CheckedKernel(Loaded):
    """One of our kernels, with every memory access checked."""

    def __init__(self, compiler: EmulatorCompiler, kernel: Kernel, warp_size: int) -> None:
        self._supervisor, compiled = supervisor(), compiler.get(kernel)
        self._entry, self._names = Entry.load(compiled), compiled.details["names"]
        self.parameter_sizes = self._entry.parameter_sizes
        files = {str(path): path.read_bytes() for path in compiler.sources.glob("*.cu*")}
        source = Source(kernel.file, None, (), {}, files=files)
        self._context = Context(kernel.expression, compiled.path, source, warp_size, checked=True)

    def launch(self, launch: Launch, arguments: Sequence[Argument]) -> None:
        name = self._context.function
        values = pack(name, self.parameter_sizes, arguments)
        settings = Settings(launch.timeout or 0, instrumented=True, finds_races=True)
        with one_at_a_time, adopted(self._supervisor, pointers_behind(self._names, arguments)):
            outcome = self._supervisor.run(self._entry.run_thread, values, name, launch, settings)
        raise_for(outcome.failure, dataclasses.replace(self._context, timeout=launch.timeout))


class UserFunction(Loaded):
    """A kernel or a host function from a user's source. It works on guarded copies of its arrays."""

    def __init__(self, program: Program, request: Request, checked: bool, warp_size: int) -> None:
        built = build_function(program, request, checked)
        self._program, self.exported = program, load_library(built, program.variables)
        self.signature = Signature.decode(request.expression, self.exported.codes, request.parameter_names)
        self.context = Context(request.expression, built.path, program.source, warp_size, checked, built.text)

    def launch(self, launch: Launch, arguments: Sequence[Any]) -> None:
        self.run(arguments, launch, launch.timeout)

    def run(
        self,
        arguments: Sequence[Any],
        launch: Launch | None,
        timeout: float | None,
        *,
        finds_races: bool = True,
        counts: bool = False,
    ) -> Outcome:
        """Launches a kernel, or with no `launch` calls a host function. The last two options need a checked build."""
        program, context, running = self._program, self.context, supervisor()
        values = self.signature.convert(arguments)
        parameters = zip(self.signature.parameters, values, strict=True)
        nulls = [parameter.name for parameter, value in parameters if parameter.depth and value is NULL]
        allowed = (
            launch.allowed_shared_bytes if launch else max(program.allowed_shared, _allowed_shared[context.library])
        )
        settings = Settings(timeout or 0, allowed, context.checked, context.checked and finds_races, counts)
        with one_at_a_time, staged(running, values) as passed:
            outcome = running.run(self.exported.call, passed, context.function, launch, settings)
            if launch is None:
                program.allowed_shared = _allowed_shared[context.library] = outcome.allowed_shared
            raise_for(outcome.failure, dataclasses.replace(context, timeout=timeout, null_arguments=nulls))
        return outcome
