"""Our .cu kernels, on whichever device: the part that the cuda and emulator backends share."""

import copy
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.backends import launches
from workbench.backends.base import Backend
from workbench.backends.launches.teams import LARGEST_SMALL
from workbench.core.arrays import Array
from workbench.gpu.device import Device, Loaded
from workbench.gpu.marshal import Argument
from workbench.host.cache import Compiled, Progress
from workbench.host.kernel import Kernel

if TYPE_CHECKING:
    from workbench.operations.step import Step


class KernelBackend(Backend):
    device: Device

    @classmethod
    def implements(cls, step: "Step") -> bool:
        return step.name in launches.FORWARD

    def run(self, step: "Step", *inputs: Array, **options: Any) -> tuple[Array, ...]:
        if not self.implements(step):
            raise NotImplementedError(f"{step.name} has no kernel")
        return launches.FORWARD[step.name](self.device, *inputs, **options)

    def fused_vjp(
        self, step: "Step", inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, **options: Any
    ) -> tuple[Array, ...] | None:
        launch = launches.FUSED_VJP.get(step.name)
        return launch(self.device, inputs, outputs, cotangents, needs, **options) if launch else None

    def guarded(self) -> AbstractContextManager[None]:
        return self.device.guarded()

    def prepare(self, calls: Iterable[Callable[[Backend], object]], progress: Progress | None) -> None:
        self.device.compiler.prepare(self.kernels_for(calls), progress)

    def kernels_for(self, calls: Iterable[Callable[[Backend], object]]) -> list[Kernel]:
        """The launches that these calls would make, found by a rehearsal in which no kernel runs."""
        understudy, recorder = copy.copy(self), _Recorder(self.device)
        understudy.device, understudy.xp = recorder, np
        for call in calls:
            call(understudy)
        return recorder.launched

    def provenance(self) -> dict[str, str]:
        return {"kernel sources": self.device.compiler.source_digest[:12]}

    def notes(self, operations: Collection[str]) -> list[str]:
        library = self.device.eig_library
        note = f"On {self.name}, eig's forward pass above n = {LARGEST_SMALL} is {library}'s; all else is our kernels."
        return [note] if "eig" in operations else []


class _Recorder(Device):
    xp = np

    def __init__(self, device: Device) -> None:
        super().__init__(device.compiler)
        self.launched: list[Kernel] = []

    def launch(self, kernel: Kernel, blocks: int, threads: int, *arguments: Argument) -> None:
        if blocks:
            self.launched.append(kernel)

    def address(self, array: Array) -> int:
        return 2**48

    def load(self, compiled: Compiled) -> Loaded:
        raise AssertionError("a rehearsal loads nothing")

    def library_eig(self, a: Array) -> tuple[Array, ...]:
        v = np.empty(a.shape, np.promote_types(a.dtype, np.complex64))
        return np.empty(a.shape[:-1], v.dtype), v, np.empty(a.shape[:-2], np.int32)
