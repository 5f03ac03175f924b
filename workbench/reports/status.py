"""The overall status of a set of results, and the reason for it."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from workbench.reports.result import Result
from workbench.reports.wording import counted, listed, subject

OverallStatus = Literal["pass", "fail", "inconclusive"]


def overall_status(results: Sequence[Result]) -> OverallStatus:
    """Any failure fails the whole. A pass needs some result that passed, and none that is `unsettled`."""
    statuses = {result.status for result in results}
    if "fail" in statuses:
        return "fail"
    return "pass" if "pass" in statuses and not unsettled(results) else "inconclusive"


def unsettled(results: Sequence[Result]) -> list[Result]:
    """The inconclusive results that stand in the way of a pass.

    A user's matrix may be too ill-conditioned for float32, so one dtype that passes settles a check on it.
    """
    settled = {_across_dtypes(result) for result in results if result.status == "pass"}
    return [
        result
        for result in results
        if result.status == "inconclusive"
        and (result.must_conclude or (result.matrix is not None and _across_dtypes(result) not in settled))
    ]


def _across_dtypes(result: Result) -> tuple[str | None, ...]:
    """A key that one check on one matrix has in every dtype."""
    return result.backend, result.op, result.matrix, result.check, result.operand


def explain(results: Sequence[Result]) -> str:
    """One sentence that gives the reason for `overall_status(results)`."""
    if not results:
        return "Nothing was checked: there are no results."
    counts = Counter(result.status for result in results)
    total = counted(len(results), "result")
    if counts["fail"]:
        failing = listed(result.op for result in results if result.status == "fail")
        return f"{counts['fail']:,} of {total} failed, in {failing}."
    if blocking := unsettled(results):
        return _explain_unsettled(blocking)

    rest = listed(f"{counts[kind]:,} {kind}" for kind in ("inconclusive", "unsupported", "waived") if counts[kind])
    if not counts["pass"]:
        return f"Nothing could be judged: no result passed or failed ({rest})."
    if rest:
        return f"{counts['pass']:,} of {total} passed and none failed ({rest})."
    return f"All {total} passed." if len(results) > 1 else "The one result passed."


def _explain_unsettled(blocking: Sequence[Result]) -> str:
    if required := [result for result in blocking if result.must_conclude]:
        names = listed(result.op for result in required)
        if not any(map(_has_case_id, required)):
            return f"Nothing failed, but the {listed(map(subject, required))} in {names} could not be judged."
        count = counted(len(required), "result")
        return f"Nothing failed, but {count} on well-conditioned cases of {names} could not be decided."
    checks = (f"{result.op} ({subject(result)}) on {result.matrix}" for result in blocking)
    return f"Nothing failed, but no dtype could decide {listed(checks, most=2)}."


def _has_case_id(result: Result) -> bool:
    """A result of `gradcheck` lists its inputs in place of an id. Saved reports have no field that tells them apart."""
    return "/" in result.case
