"""The results that did not pass, grouped so that one fault is told once."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.reports.grid import dtypes_of, grouped
from workbench.reports.result import Result, Status
from workbench.reports.status import unsettled
from workbench.reports.wording import counted, listed, measurement, subject


@dataclass(frozen=True)
class Finding:
    """One entry in a report's list of what did not pass: an example, which stands for the results like it."""

    status: Status
    title: str
    case: str = ""
    """The id of the example's case, if the finding has an example."""
    message: str = ""
    cause_name: str = ""
    evidence: str = ""
    extent: str = ""
    """How many results are like the example, where it is not alone."""
    again: str = ""

    @property
    def cause(self) -> str:
        """The cause's name, followed by the evidence for it."""
        return ". ".join(filter(None, [self.cause_name, self.evidence]))


@dataclass(frozen=True)
class Findings:
    failures: list[Finding]
    undecided: list[Finding]
    """Well-conditioned built-in cases that were left inconclusive."""
    on_matrices: list[Finding]
    """What could not be judged on users' matrices. The full views never cut this short."""
    unsupported: list[Finding]
    waived: list[Finding]
    """Failures that a waiver covers. Each one's `extent` begins with the reason that was given."""
    remark: str
    """A sentence that counts the inconclusive results on ill-conditioned built-in cases, if there are any."""


def gather(results: Sequence[Result]) -> Findings:
    """Sorts the results that did not pass into their kinds, and makes one finding of those that are alike."""
    name_backend = len({result.backend for result in results}) > 1
    failed = [result for result in results if result.status == "fail"]
    unjudged = [result for result in results if result.status in ("inconclusive", "unsupported")]
    built_in = [result for result in unjudged if result.matrix is None]
    inconclusive = [result for result in built_in if result.status == "inconclusive"]
    undecided = [result for result in inconclusive if result.must_conclude]
    unsupported = [result for result in built_in if result.status == "unsupported"]
    # What decides the verdict comes first, where a shortened list still shows it.
    blocking = {id(result) for result in unsettled(results)}
    on_matrices = [result for result in unjudged if result.matrix is not None]
    on_matrices.sort(key=lambda result: id(result) not in blocking)

    remark = ""
    if tolerated := len(inconclusive) - len(undecided):
        remark = f"Inconclusive on ill-conditioned cases: {counted(tolerated, 'result')}, which the verdict allows."
    return Findings(
        failures=_by_fault(failed, name_backend),
        undecided=_by_fault(undecided, name_backend),
        on_matrices=_by_message(on_matrices, name_backend),
        unsupported=_by_message(unsupported, name_backend),
        waived=_by_fault([result for result in results if result.status == "waived"], name_backend),
        remark=remark,
    )


def _fault_key(result: Result) -> tuple:
    """A key that is equal for failures which seem to come from one fault."""
    unknown = result.cause in (None, "unknown")
    # These causes say too little to show that two failures are one fault, so the evidence must match too.
    vague = unknown or result.cause in ("error", "option", "crash")
    detail = (result.check, result.evidence) if vague else None
    operand = result.operand if unknown and not result.evidence else None
    return result.backend, result.op, result.cause, result.waiver, detail, operand


def _by_fault(results: Sequence[Result], name_backend: bool) -> list[Finding]:
    findings = []
    for group in grouped(results, _fault_key).values():
        # A well-conditioned case with a short id, hence small shapes, is the easiest to debug.
        example = min(group, key=lambda result: (not result.smallest, not result.must_conclude, len(result.case)))
        failed = example.status in ("fail", "waived")
        extent = [
            f"waived: {example.waiver}" if example.waiver else "",
            _extent(group),
            f"smallest case that fails: {example.smallest}" if example.smallest not in ("", example.case) else "",
        ]
        finding = Finding(
            example.status,
            _title(example, subject(example), example.dtype, name_backend),
            case=example.case,
            message=example.message or measurement(example),
            cause_name=(example.cause or "unknown") if failed else "",
            evidence=example.evidence if failed else "",
            extent="; ".join(filter(None, extent)),
            again=example.again,
        )
        findings.append(finding)
    return findings


def _by_message(results: Sequence[Result], name_backend: bool) -> list[Finding]:
    findings = []
    for group in grouped(results, lambda r: (r.status, r.backend, r.op, r.matrix, r.message)).values():
        first = group[0]
        subjects = listed(subject(result) for result in group)
        title = _title(first, subjects, ", ".join(dtypes_of(group)), name_backend)
        if len(group) > 1:
            title += f" ({len(group):,} results)"
        findings.append(Finding(first.status, title, message=first.message))
    return findings


def _title(result: Result, subjects: str, dtypes: str, name_backend: bool) -> str:
    parts = [result.op, subjects, dtypes, result.matrix, result.backend if name_backend else None]
    return " · ".join(filter(None, parts))


def _extent(group: Sequence[Result]) -> str:
    if len(group) == 1:
        return ""
    extent = f"{len(group):,} results like this, in {listed(dtypes_of(group), most=7)}"
    if len(subjects := {subject(result) for result in group}) > 1:
        extent += f" ({listed(sorted(subjects))})"
    matrices = listed(result.matrix for result in group if result.matrix is not None)
    return f"{extent}, on {matrices}" if matrices else extent
