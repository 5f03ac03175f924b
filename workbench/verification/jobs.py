"""A job names a case by its id, so that it is cheap to send. Whoever holds the context can judge it."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench import backends
from workbench.backends import Backend
from workbench.backends.claims import Convention
from workbench.cases.case import Case
from workbench.checks.runner import Judged, differentiable_places, judge
from workbench.checks.trial import Verdict
from workbench.reports.result import Check


class Job(NamedTuple):
    case: str
    checks: tuple[Check, ...]
    convention: Convention | None = None
    """To try in place of the backend's own."""


class Context(NamedTuple):
    backend: Backend
    own_cases: dict[str, Case]
    """Those on users' matrices, which no id could rebuild."""

    def __reduce__(self) -> tuple:
        """A built-in backend holds compiled code, so it travels by name."""
        name = self.backend.name
        built_in = name in backends.NAMES and not backends.why_unavailable(name) and backends.get(name) is self.backend
        return _rebuild, (name if built_in else self.backend, self.own_cases)

    def case(self, job: Job) -> Case:
        return self.own_cases.get(job.case) or Case.from_id(job.case)

    def judge(self, job: Job) -> list[Judged]:
        backend: Any = self.backend
        if job.convention is not None:
            backend = copy.copy(backend)
            backend.convention = job.convention
        return judge(self.case(job), backend, job.checks)

    def settle(self, job: Job, checks: Sequence[Check], verdict: Verdict) -> list[Judged]:
        """One verdict for all that these checks would have judged."""
        case, wanted = self.case(job), set(checks) & set(job.checks) & set(self.backend.checks)
        judged: list[Judged] = [("forward", None, verdict)] if "forward" in wanted else []
        if "gradient" in wanted and case.has_gradient:
            judged += [("gradient", case.op.operands[place].name, verdict) for place in differentiable_places(case)]
        return judged


def _rebuild(backend: str | Backend, own_cases: dict[str, Case]) -> Context:
    return Context(backends.get(backend), own_cases)
