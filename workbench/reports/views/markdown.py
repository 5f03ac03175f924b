"""A report as Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from workbench.reports.findings import Finding, gather
from workbench.reports.grid import Grid, Tally, grids
from workbench.reports.views import terminal
from workbench.reports.wording import counted, one_line

if TYPE_CHECKING:
    from workbench.reports.report import Report

MOST_FINDINGS = 10
LONGEST_LINE = 600
# An underscore inside a word, as in lu_solve, starts no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def render(report: "Report") -> str:
    findings, all_grids = gather(report.results), grids(report.results)
    facts = [("backend", report.provenance["backend"]), *(("note", note) for note in report.notes)]
    blocks = [
        f"## {report.status.upper()}: {_text(report.reason)}",
        "\n".join(f"- **{label}:** {_text(text)}" for label, text in facts),
        *_section("Failures", findings.failures),
        *_section("Undecided", findings.undecided),
        *_section("Waived", findings.waived),
        *_section("Not judged", [*findings.on_matrices, *findings.unsupported]),
        "### Operations by dtype" if all_grids else "",
        *map(_table, all_grids),
        terminal.legend(all_grids),
        findings.remark,
    ]
    if provenance := terminal.provenance_lines(report):
        blocks += ["<details><summary>Provenance</summary>", _fenced(provenance), "</details>"]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def _fenced(lines: Sequence[str]) -> str:
    """Nothing inside is markup, a link or a mention."""
    text = "\n".join(line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "…" for line in lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _section(title: str, findings: Sequence[Finding]) -> list[str]:
    if not findings:
        return []
    blocks = [f"### {title}", *(_fenced(terminal.finding_lines(finding)) for finding in findings[:MOST_FINDINGS])]
    if rest := findings[MOST_FINDINGS:]:
        blocks.append(f"… and {counted(len(rest), 'more finding')}, in the HTML and JSON reports.")
    return blocks


def _table(grid: Grid) -> str:
    rows = [[_text(name) for name in (grid.backend, *grid.dtypes)], ["---"] * (1 + len(grid.dtypes))]
    rows += [[_text(op), *map(_cell, cells)] for op, cells in grid.rows.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Tally | None) -> str:
    if cell is None:
        return "-"
    word = "**FAIL**" if cell.status == "fail" else cell.status
    return f"{word} {_text(cell.figure)}".rstrip()
