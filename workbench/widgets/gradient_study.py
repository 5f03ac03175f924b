"""The gradient experiment: the verdict on one case, and what the two references saw."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.checks.derivatives.evidence import Evidence, gather
from workbench.checks.runner import judge
from workbench.checks.trial import Trial
from workbench.checks.verdict import EarlyVerdict
from workbench.reports.grid import WORST_FIRST
from workbench.reports.report import Report
from workbench.reports.result import Result
from workbench.widgets.subject import Setup

PLAIN_SIZE = 4
UNSURE = {"unknown", "transpose"}
"""Only a plain random case tells these from a dropped conjugate."""


def examine(setup: Setup, operand: str | None) -> tuple[list[Result], Evidence | None]:
    """The verdicts before any cause is sought, and the evidence about one input."""
    case, backend = setup.case(), setup.subject.backend(setup.op)
    if "gradient" not in backend.checks:
        raise ValueError("a forward function on NumPy or CuPy arrays needs a vjp, or there is no gradient to check")
    with setup.arithmetic():
        judged = judge(case, backend, ["gradient"], setup.objection())
    results = [
        Result(case.op.name, backend.name, case.id, case.dtype.name, check, operand=name, **verdict.in_words())
        for check, name, verdict in judged
    ]
    if not results:
        raise ValueError(f"{setup.description} has no gradient to check")
    if (name := shown(results, operand).operand) is None:
        return results, None
    with setup.arithmetic():
        try:
            place = [each.name for each in case.op.operands].index(name)
            without_fault = setup.subject.without_fault().backend(case.op) if setup.subject.fault else None
            return results, gather(Trial(case, backend), place, without_fault)
        except EarlyVerdict:  # the call itself went wrong, as the verdict says
            return results, None


def shown(results: Sequence[Result], operand: str | None) -> Result:
    """Of the input that is named, or else of the first with the worst status."""
    named = [result for result in results if result.operand == operand] or results
    return min(named, key=lambda result: WORST_FIRST.index(result.status))


def conclude(setup: Setup) -> Report:
    report = setup.verify("gradient")
    if report.causes & UNSURE and (setup.matrix or setup.family != "random"):
        _borrow_causes(report, setup)
    return report


def _borrow_causes(report: Report, setup: Setup) -> None:
    """Some causes are told by varying a plain random case, so the same call is tried on a small one."""
    plain = replace(setup, matrix=None, family="random", size=min(setup.size, PLAIN_SIZE)).verify("gradient")
    named = {each.operand: each for each in plain.results if each.status == "fail" and each.cause != "unknown"}
    report.results = tuple(
        replace(
            result,
            cause=other.cause,
            evidence=f"That is the cause on a plain random matrix, which fails too. {other.evidence}",
        )
        if result.cause in UNSURE and (other := named.get(result.operand)) and other.cause != result.cause
        else result
        for result in report.results
    )
