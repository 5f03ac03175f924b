"""The contents of a report, which is all that a view needs."""

from collections.abc import Mapping, Sequence

from workbench.reports.result import Result
from workbench.reports.status import OverallStatus, explain, overall_status

MERGE_SEPARATOR = " | "
"""It parts the texts that merged reports had under one label of their provenance."""


class ReportData:
    """The results of a run and their overall status. `Report` derives from it, and adds the views."""

    results: tuple[Result, ...]
    """A result for each check of each case."""
    provenance: dict[str, str]
    """Labels and their texts, in the order shown: the hardware, the versions, and under "backend" what ran."""
    notes: tuple[str, ...]
    """Sentences that every view shows beside the status."""
    partial: bool
    """Whether the run was interrupted. A partial report can fail, but never pass."""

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
    def status(self) -> OverallStatus:
        """The verdict on the whole run: "pass", "fail" or "inconclusive"."""
        status = overall_status(self.results)
        return "inconclusive" if self.partial and status != "fail" else status

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert report` is a test."""
        return self.status == "pass"

    @property
    def reason(self) -> str:
        """One sentence that gives the reason for the status."""
        reason = explain(self.results)
        return f"The run was interrupted, so this report is partial. So far: {reason}" if self.partial else reason

    @property
    def causes(self) -> set[str]:
        """The short names of what went wrong in the failures."""
        return {result.cause or "unknown" for result in self.results if result.status == "fail"}


def backend_and_notes(report: ReportData) -> list[tuple[str, str]]:
    """The (label, text) pairs that stand beside a report's status."""
    return [("backend", report.provenance["backend"]), *(("note", note) for note in report.notes)]
