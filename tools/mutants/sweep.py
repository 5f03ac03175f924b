"""What becomes of a mutant: the default level tries to kill it, and if that fails, whatever else can."""

import enum
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tools.mutants import running
from tools.mutants.reach import COSTLY_ENTRIES, Reach, cheapest_first, entries
from tools.mutants.rules import Mutant
from workbench.backends import Backend
from workbench.backends.emulator import EmulatorBackend
from workbench.cases.case import Case
from workbench.core.errors import KernelError
from workbench.host.kernel import Kernel
from workbench.host.worker import Worker, WorkerDied
from workbench.operations.operation import Operation

HANG_SECONDS, SLOW_HANG_SECONDS = 5, 120
"""CPU time for one case, and for a costly or a checked one. The original kernels take under a tenth of it."""
KERNELS_AHEAD = 8
"""Once a mutant has outlived this many kernels, it gets as many compiled at once, which is cheaper for each."""


class Fate(enum.StrEnum):
    KILLED = "killed by the default level"
    CHECKED = "identical bit for bit, but killed by checked=True"
    FULL = "killed only by the full level"
    DIFFERENT = "other bits, but the full level passes"
    IDENTICAL = "identical bit for bit, and checked=True finds nothing"
    UNREACHED = "in no kernel that a case launches"
    INVALID = "does not compile"
    UNSETTLED = "survives the default level"


class Outcome(NamedTuple):
    fate: Fate
    evidence: str = ""


def _cheap(cases: dict[Case, frozenset[Kernel]]) -> dict[Case, frozenset[Kernel]]:
    return {case: kernels for case, kernels in cases.items() if entries(case) <= COSTLY_ENTRIES}


class _Subject:
    """One mutant in its worker."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._compiled: dict[bool, set[Kernel]] = {False: set(), True: set()}

    def first(
        self, cases: dict[Case, frozenset[Kernel]], finding: Callable[[Case], str | None], checked: bool = False
    ) -> tuple[Case, str] | None:
        """Returns the first case with a finding. The worker's death is one."""
        order, compiled = list(cheapest_first(cases)), self._compiled[checked]
        needed = list(dict.fromkeys(kernel for case in order for kernel in sorted(cases[case])))
        for case in order:
            if missing := set(cases[case] - compiled):
                if len(compiled) >= KERNELS_AHEAD:
                    units = {kernel.includes for kernel in missing}
                    alike = [kernel for kernel in needed if kernel.includes in units and kernel not in compiled]
                    missing.update(alike[:KERNELS_AHEAD])
                self._worker.call(running.add_kernels, missing, checked)
                compiled |= missing
            try:
                if found := finding(case):
                    return case, found
            except WorkerDied as death:
                return case, f"the process was ended{death.how}"
        return None

    def run(self, test: Callable[[Case, Backend], str | None], case: Case, checked: bool = False) -> str | None:
        seconds = SLOW_HANG_SECONDS if checked or entries(case) > COSTLY_ENTRIES else HANG_SECONDS
        return self._worker.call(running.run, test, case, checked, seconds)


class Sweep:
    def __init__(self, sources: Path, operations: Sequence[Operation]) -> None:
        self.sources, self._original = sources, EmulatorBackend(sources)
        self._reach = Reach(self._original, operations)
        self._digests: dict[str, str] = {}

    def outcome(self, mutant: Mutant, *, settle: bool = True) -> Outcome:
        """Without `settle`, a mutant that survives the default level is looked at no further."""
        if not (cases := self._reach.cases(mutant, "quick")):
            return Outcome(Fate.UNREACHED)
        worker = Worker("")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                worker.call(running.load, self.sources, mutant.write(self.sources, Path(scratch, "cuda")))
                subject = _Subject(worker)
                if kill := subject.first(cases, lambda case: subject.run(running.failure, case)):
                    return self._killed(Fate.KILLED, *kill)
                return self._settle(mutant, subject, cases) if settle else Outcome(Fate.UNSETTLED)
            except KernelError as error:
                return Outcome(Fate.INVALID, str(error))
            finally:
                worker.close()

    def _settle(self, mutant: Mutant, subject: _Subject, default_cases: dict[Case, frozenset[Kernel]]) -> Outcome:
        different: list[Case] = []

        def failure_if_different(case: Case) -> str | None:
            if case.id not in self._digests:
                self._digests[case.id] = running.results_digest(case, self._original)
            if subject.run(running.results_digest, case) == self._digests[case.id]:
                return None
            different.append(case)
            return subject.run(running.failure, case)

        # The full level's few large cases would take longer than all the rest, for every survivor.
        known, more = {case.id for case in default_cases}, _cheap(self._reach.cases(mutant, "full"))
        cases = default_cases | {case: kernels for case, kernels in more.items() if case.id not in known}
        if kill := subject.first(cases, failure_if_different):
            return self._killed(Fate.FULL, *kill)

        def fault(case: Case) -> str | None:
            raised = subject.run(running.results_digest, case, checked=True) == running.RAISED
            return subject.run(running.failure, case, checked=True) if raised else None

        kill = subject.first(_cheap(default_cases), fault, checked=True)
        checked = self._killed(Fate.CHECKED, *kill) if kill else None
        if different:
            evidence = f"in {len(different)} of {len(cases)} cases, such as {different[0].id}"
            return Outcome(Fate.DIFFERENT, evidence + (f"; checked=True fails {checked.evidence}" if checked else ""))
        return checked or Outcome(Fate.IDENTICAL, f"in {len(cases)} cases")

    def _killed(self, fate: Fate, case: Case, message: str) -> Outcome:
        """A failure kills only if the original kernels do not fail there too."""
        control = EmulatorBackend(self.sources, checked=True) if fate == Fate.CHECKED else self._original
        if own := running.failure(case, control):
            raise RuntimeError(f"the kernels fail {case.id} without any mutant: {own}")
        return Outcome(fate, f"{case.id}: {message}")
