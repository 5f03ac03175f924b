"""A report as plain text."""

from collections.abc import Iterable, Sequence

from workbench.reports.data import ReportData, backend_and_notes
from workbench.reports.findings import Finding, gather
from workbench.reports.grid import Grid, Tally, grids, of_one_case
from workbench.reports.result import Result
from workbench.reports.wording import counted, one_line, outcome, printable, subject

MOST_FINDINGS = 10
MOST_FINDINGS_IN_BRIEF = 3
MOST_MESSAGE_LINES = 8
INDENT = " " * 6

CELL_WORDS = {"pass": "pass", "fail": "FAIL", "inconclusive": "inconcl.", "unsupported": "unsupp.", "waived": "waived"}


def render(report: ReportData) -> str:
    findings, one_case = gather(report.results), of_one_case(report.results)
    provenance = [] if one_case else provenance_lines(report)
    return _paragraphs(
        _head(report),
        *([_each_result(report.results)] if one_case else _grids(grids(report.results))),
        *_findings(findings.failures, MOST_FINDINGS),
        *_findings(findings.undecided, MOST_FINDINGS),
        *_findings(findings.waived, MOST_FINDINGS),
        _compact(findings.on_matrices, len(findings.on_matrices)),
        _compact(findings.unsupported, MOST_FINDINGS),
        [findings.remark],
        ["-- provenance --", *provenance] if provenance else [],
    )


def render_brief(report: ReportData) -> str:
    """The verdict and the first few findings behind it, for an exception's message."""
    findings = gather(report.results)
    behind = findings.failures or [*findings.undecided, *findings.on_matrices, *findings.unsupported]
    return _paragraphs(_head(report), *_findings(behind, MOST_FINDINGS_IN_BRIEF))


def _paragraphs(*paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in paragraphs)))


def _head(report: ReportData) -> list[str]:
    facts = [(report.status.upper(), report.reason), *backend_and_notes(report)]
    return [f"{label}: {one_line(text)}" for label, text in facts]


def _each_result(results: Sequence[Result]) -> list[str]:
    rows = [[one_line(subject(r)), one_line(r.dtype), CELL_WORDS[r.status], outcome(r)] for r in results]
    return [one_line(f"{results[0].op} · {results[0].case}"), *("  " + line for line in _aligned(rows))]


def _grids(all_grids: Sequence[Grid]) -> list[list[str]]:
    return [*(_aligned(grid.as_table(one_line, _cell)) for grid in all_grids), [legend(all_grids)]]


def legend(all_grids: Sequence[Grid]) -> str:
    keys = []
    if any("pass" in grid.statuses for grid in all_grids):
        keys.append("beside pass: the worst ratio/limit, which must stay below 1")
    if any(grid.shows_counts for grid in all_grids):
        keys.append("m/n: so many of the cell's results")
    return f"({'; '.join(keys)})" if keys else ""


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _cell(cell: Tally) -> str:
    return f"{CELL_WORDS[cell.status]} {cell.figure}".rstrip()


def _findings(findings: Sequence[Finding], most: int) -> list[list[str]]:
    paragraphs = [finding_lines(finding) for finding in findings[:most]]
    if rest := findings[most:]:
        paragraphs.append([f"... and {counted(len(rest), 'more finding')}: see the HTML report, or report.to_frame()."])
    return paragraphs


def _compact(findings: Sequence[Finding], most: int) -> list[str]:
    return [line for lines in _findings(findings, most) for line in lines]


def finding_lines(finding: Finding) -> list[str]:
    title = " · ".join(filter(None, [finding.title, finding.case]))
    body = _message(finding.message)
    if finding.cause:
        body.append(f"cause: {one_line(finding.cause)}")
    if finding.extent:
        body.append(one_line(finding.extent))
    if finding.again:
        # Not `one_line`: the spaces in a quoted file name matter to someone who pastes this.
        body += printable(f"again: {finding.again}").splitlines()
    return [f"{finding.status.upper()}  {one_line(title)}", *(INDENT + line for line in body)]


def _message(message: str) -> list[str]:
    lines = printable(message).strip().splitlines()
    if len(lines) <= MOST_MESSAGE_LINES:
        return lines
    # A compiler's log says most at its start, and a traceback at its end.
    kept = MOST_MESSAGE_LINES // 2
    return [*lines[:kept], f"[{counted(len(lines) - 2 * kept, 'line')} left out]", *lines[-kept:]]


def provenance_lines(report: ReportData) -> list[str]:
    facts = {one_line(label): text for label, text in report.provenance.items() if label != "backend"}
    width = max(map(len, facts), default=0)
    return [f"{label:<{width}}  {one_line(text)}" for label, text in facts.items()]
