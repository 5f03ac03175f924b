"""One function of a user's module, compiled for the emulator."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.gpu.emulator.device import one_at_a_time
from workbench.gpu.emulator.faults import Context, exception_for
from workbench.gpu.emulator.program import ENTRY, Built, Program
from workbench.gpu.emulator.staging import staged
from workbench.gpu.emulator.supervisor import Launch, Settings, supervisor
from workbench.gpu.emulator.variables import Variables
from workbench.gpu.signature import NULL, Signature
from workbench.gpu.source.request import Request

# cudaFuncSetAttribute lasts. A launcher that calls it only once remembers that in its library, which modules share.
_allowed_shared: dict[Path, int] = defaultdict(int)


class Exported(ctypes.Structure):
    _fields_ = (("call", ctypes.c_void_p), ("counted_codes", ctypes.POINTER(ctypes.c_int)))

    @classmethod
    def load(cls, built: Built, variables: Variables) -> "Exported":
        return cls.in_dll(variables.load(built), ENTRY)

    @property
    def codes(self) -> list[int]:
        return self.counted_codes[1 : 1 + self.counted_codes[0]]


class Emulated:
    def __init__(self, program: Program, variables: Variables, request: Request, instrumented: bool) -> None:
        self.source, self.expression, self._variables = program.source, request.expression, variables
        self.built = program.build(request, instrumented)
        self._exported = Exported.load(self.built, variables)
        self.signature = Signature.decode(self.expression, self._exported.codes, request.parameter_names)

    def run(self, arguments: Sequence[Any], launch: Launch | None, settings: Settings) -> tuple[Any, list[dict]]:
        """What the function returns, and the counts for each place in it."""
        values, running = self.signature.convert(arguments), supervisor()
        if launch is None:
            settings.allowed_dynamic_shared = max(self._variables.allowed_shared, _allowed_shared[self.built.path])
        with one_at_a_time, staged(running, values) as passed:
            report, result = running.run(self._exported.call, passed, self.expression, launch, settings)
            if launch is None:
                self._variables.allowed_shared = _allowed_shared[self.built.path] = report["allowed_shared"]
            failure = report.get("failure")
            if failure and (self.expression, failure["what"], failure["number"]) != ("main", "exit", 0):
                parameters = zip(self.signature.parameters, values, strict=True)
                nulls = [parameter.name for parameter, value in parameters if parameter.depth and value is NULL]
                built = self.built
                context = Context(
                    self.expression, built.path, self.source, settings.timeout, settings.instrumented, built.text, nulls
                )
                raise exception_for(failure, context)
        return self.signature.returned(result), report.get("costs", [])
