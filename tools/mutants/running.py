"""Running cases on a mutant. It may crash, hang or corrupt its process, so each has a worker of its own."""

import resource
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from workbench.backends import Backend
from workbench.backends.emulator import EmulatorBackend
from workbench.cases.case import Case
from workbench.cases.draw import Draw
from workbench.checks.runner import judge
from workbench.checks.trial import Trial
from workbench.checks.verdict import EarlyVerdict
from workbench.core import dtypes
from workbench.core.arrays import cast
from workbench.core.lapack import blas_threads
from workbench.core.resources import digest
from workbench.gpu.emulator.device import Emulator
from workbench.gpu.emulator.runtime import load_runtime
from workbench.host.kernel import Kernel
from workbench.verification.verify import CHECKS

RAISED = "raised"
"""Stands for the digest of results that never came."""

_backends: dict[bool, EmulatorBackend] = {}
"""Within a worker, the mutant's backends, by whether they are checked."""


def failure(case: Case, backend: Backend) -> str | None:
    """Judges the case as `verify` does, and returns the message of its first failure."""
    verdicts = (judged.verdict for judged in judge(case, backend, CHECKS))
    return next((verdict.message for verdict in verdicts if verdict.status == "fail"), None)


def results_digest(case: Case, backend: Backend) -> str:
    """Hashes every bit of the outputs and the gradients, which costs far less than judging them."""
    trial = Trial(case, backend)
    try:
        with np.errstate(all="ignore"):
            outputs, info = trial.forward()
            results = [*outputs, info]
            if case.has_gradient:
                rng = case.rng("digest")
                cotangents = tuple(cast(np.asarray(Draw(rng, y.dtype).normal(y.shape)), y.dtype) for y in outputs)
                needs = tuple(not dtypes.is_integer(x.dtype) for x in trial.inputs)
                results += trial.backward(outputs, cotangents, needs)
    except EarlyVerdict:
        return RAISED
    return digest(_bits(result) for result in results if result is not None)


def _bits(x: np.ndarray) -> bytes:
    """All NaNs are alike, since which operand's is passed on is up to the compiler."""
    return np.where(x != x, np.zeros((), x.dtype), x).tobytes() + np.packbits(x != x).tobytes()


class _PartlyMutated(Emulator):
    """Compiles only the kernels that hold the mutant. The others are the originals, which are in the cache."""

    def __init__(self, original: Emulator, sources: Path) -> None:
        super().__init__(sources, original.checked)
        self.compiler.folder = sources.parent / "compiled"
        self.original = original
        self.mutated: set[Kernel] = set()

    def load(self, kernel: Kernel) -> Any:
        return super().load(kernel) if kernel in self.mutated else self.original.load(kernel)


def load(originals: Path, sources: Path) -> None:
    blas_threads(1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for checked in (False, True):
        backend = _backends[checked] = EmulatorBackend(originals, checked)
        if not checked:
            load_runtime(backend.device.compiler)  # or else each mutant would compile its own
        backend.device = _PartlyMutated(backend.device, sources)


def add_kernels(kernels: Collection[Kernel], checked: bool) -> None:
    """Has these kernels come from the mutant. Raises KernelError if they do not compile."""
    device: Any = _backends[checked].device
    device.mutated.update(kernels)
    device.compiler.prepare(kernels)


def run(test: Callable[[Case, Backend], str | None], case: Case, checked: bool, cpu_seconds: int) -> str | None:
    """A limit on CPU time, unlike one on the clock, does not take a busy machine for a hang."""
    _, hard = resource.getrlimit(resource.RLIMIT_CPU)
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 1 + cpu_seconds, hard))
    try:
        return test(case, _backends[checked])
    finally:
        resource.setrlimit(resource.RLIMIT_CPU, (hard, hard))
