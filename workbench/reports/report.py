"""The results of a run, with their verdict and their views."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.reports import archive
from workbench.reports.result import Result
from workbench.reports.saving import check_destination, write_report
from workbench.reports.verdict import Verdict, explain, judge
from workbench.reports.views import junit, markdown, markup, spreadsheet, terminal

if TYPE_CHECKING:
    import pandas

COLUMNS = (
    *("op", "backend", "case", "dtype", "check", "status", "ratio", "limit", "cause", "message"),
    *("operand", "resolution", "matrix"),
)
RENDERERS = {
    ".html": markup.render_page,
    ".json": archive.render,
    ".csv": spreadsheet.render,
    ".xml": junit.render,
    ".md": markdown.render,
}


class Report:
    """What a run found.

    `provenance` maps a label to its text, in the order shown, and says under "backend" what ran.
    `notes` are sentences that every view shows beside the verdict.
    A `partial` report is of a run that was interrupted: it can fail, but never pass.
    """

    def __init__(
        self,
        results: Sequence[Result],
        provenance: Mapping[str, str],
        notes: Sequence[str] = (),
        *,
        partial: bool = False,
    ) -> None:
        if "backend" not in provenance:
            raise ValueError('a report\'s provenance must say what ran, under the key "backend"')
        self.results = tuple(results)
        self.provenance = dict(provenance)
        self.notes = tuple(notes)
        self.partial = partial

    @property
    def status(self) -> Verdict:
        """One of "pass", "fail" and "inconclusive"."""
        verdict = judge(self.results)
        return "inconclusive" if self.partial and verdict != "fail" else verdict

    @property
    def reason(self) -> str:
        """Why the status is what it is."""
        reason = explain(self.results)
        return f"The run was interrupted, so this report is partial. So far: {reason}" if self.partial else reason

    @property
    def causes(self) -> set[str]:
        """The short names of what went wrong in the failures."""
        return {result.cause or "unknown" for result in self.results if result.status == "fail"}

    def to_frame(self) -> "pandas.DataFrame":
        """A row per result."""
        import pandas

        rows = [[getattr(result, column) for column in COLUMNS] for result in self.results]
        frame = pandas.DataFrame(rows, columns=list(COLUMNS))
        return frame.astype({"ratio": float, "limit": float, "resolution": float})

    def raise_on_failure(self) -> None:
        """Raise AssertionError unless the status is "pass": an inconclusive report raises too."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        if self.status != "pass":
            raise AssertionError(terminal.render_brief(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .html, .json, .csv, .xml (JUnit) or .md, as the suffix says. `load_report` reads the JSON back.

        If writing fails, what was at `path` is left as it was.
        """
        target = check_destination(path)
        write_report(target, RENDERERS[Path(path).suffix.lower()](self))

    def __repr__(self) -> str:
        return terminal.render(self)

    def _repr_html_(self) -> str:
        return markup.render_notebook(self)
