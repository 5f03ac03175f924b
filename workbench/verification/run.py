"""One backend's way through its cases. It keeps what it has judged, so that an interrupted run loses nothing."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any

from workbench.backends import Backend
from workbench.backends.claims import Convention
from workbench.backends.user.backend import UserBackend
from workbench.cases.case import Case
from workbench.cases.scope import Scope
from workbench.checks.runner import Judged, judge, rehearse
from workbench.diagnosis.failures import credit_convention, diagnose
from workbench.operations import catalogue
from workbench.reports.grid import grouped
from workbench.reports.result import Check, Result
from workbench.reports.wording import counted
from workbench.verification.jobs import Context, Job
from workbench.verification.selection import Task
from workbench.verification.sessions import InPlace, Isolated, sweep


def progress(items: Iterable[Any], total: int, what: str) -> Iterable[Any]:
    """A bar, on a terminal only."""
    from tqdm import tqdm

    return tqdm(items, what, total, leave=False, disable=None, unit="")


class Run:
    def __init__(self, backend: Backend, tasks: Sequence[Task], checks: Sequence[Check]) -> None:
        self.backend, self.tasks, self.checks = backend, tasks, tuple(checks)
        self._judged: dict[int, list[Judged]] = {}
        self._diagnosed: dict[tuple, Result] = {}
        self._device: str | None = None
        self._redone = 0

    def execute(self, isolate: bool, timeout: float | None, executor: Executor | None) -> None:
        backend, runnable = self.backend, []
        for index, task in enumerate(self.tasks):
            objection = task.objection()
            if objection or not backend.implements(task.case.op):
                self._judged[index] = judge(task.case, backend, self.checks, objection)
            else:
                runnable.append(index)
        cases = [self.tasks[index].case for index in runnable]
        calls = [functools.partial(rehearse, case, self.checks) for case in cases]
        backend.prepare(calls, functools.partial(progress, what="compiling kernels"))

        context = Context(backend, {case.id: case for case in cases if case.matrix is not None})
        jobs = [Job(case.id, self.checks) for case in cases]
        with Isolated(context, timeout) if isolate and backend.foreign else InPlace(context) as session:
            outcomes = session.judge_all(jobs) if executor is None else sweep(executor, session, jobs, timeout)
            for place, judged in progress(outcomes, len(jobs), f"checking on {backend.name}"):
                self._judged[runnable[place]] = judged
            self._device, self._redone = session.device(), session.redone
            self._diagnose(session)

    def _diagnose(self, session: InPlace) -> None:
        def probe(case: Case, check: Check, convention: Convention | None = None) -> list[Judged]:
            return [judged for judged in session.judge(Job(case.id, (check,), convention)) if judged[0] == check]

        failed = [result for result in self.results() if result.status == "fail" and result.matrix is None]
        groups = grouped(failed, lambda result: (result.op, result.check))
        for (name, check), group in progress(groups.items(), len(groups), "finding causes") if groups else ():
            op = catalogue.find(name)
            diagnosed = diagnose(group, Scope(op, self.backend.claim(op)), probe)
            for convention, cause in self.backend.variants(op, check).items():
                takes_pivots = check == "gradient" or any(operand.role == "pivots" for operand in op.operands)
                if cause == "convention" and takes_pivots and not isinstance(session, Isolated):
                    continue  # pivots of the other base may be out of range, and corrupt this very process
                diagnosed = credit_convention(
                    diagnosed, convention, cause, functools.partial(probe, convention=convention)
                )
            for result in diagnosed:
                again = self._again(name, f"cases=[{result.smallest or result.case!r}]")
                self._diagnosed[result.case, result.check, result.operand] = dataclasses.replace(result, again=again)

    def _again(self, op: str, selector: str) -> str:
        return f"wb.verify({op!r}, {self.backend.as_arguments()}, {selector})"

    def results(self) -> list[Result]:
        results = []
        for index in sorted(self._judged):
            case, matrix, _ = self.tasks[index]
            selector = f"cases=[{case.id!r}]"
            if matrix is not None:
                source = f"[{matrix.path!r}]" if matrix.path else "..."
                selector = f"matrices={source}, dtypes=[{case.dtype.name!r}], seed={case.seed}"
            for check, operand, verdict in self._judged[index]:
                well_conditioned = case.family.gradient == "must conclude" or (
                    check == "forward" and case.family.broken
                )
                result = self._diagnosed.get((case.id, check, operand)) or Result(
                    op=case.op.name,
                    backend=self.backend.name,
                    case=case.id,
                    dtype=case.dtype.name,
                    check=check,
                    operand=operand,
                    matrix=matrix.name if matrix else None,
                    must_conclude=well_conditioned,
                    again=self._again(case.op.name, selector),
                    **verdict._asdict(),
                )
                results.append(result)
        if isinstance(self.backend, UserBackend) and not self.backend.uses_autodiff:
            for group in grouped(results, lambda result: result.check).values():
                if all(result.status == "unsupported" and result.matrix is None for result in group):
                    # The user asked for this check, so the report must not pass on the other alone.
                    results = [
                        dataclasses.replace(r, status="inconclusive") if r.check == group[0].check else r
                        for r in results
                    ]
        return results

    def description(self) -> str:
        return f"{self.backend.name}: {self.backend.description}" + (f"; on {self._device}" if self._device else "")

    def notes(self) -> list[str]:
        lost = [f"The executor lost {counted(self._redone, 'case')}, which were run here instead."] * bool(self._redone)
        return self.backend.notes({task.case.op.name for task in self.tasks}) + lost
