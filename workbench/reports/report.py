"""The report that users hold: the data of a run, with the means to show it and to save it."""

import os
from typing import TYPE_CHECKING

from workbench.reports import saving
from workbench.reports.data import ReportData
from workbench.reports.result import COLUMNS, NUMBERS
from workbench.reports.views import markup, terminal

if TYPE_CHECKING:
    import pandas


class Report(ReportData):
    """What a run found: its `results`, their overall `status`, the `reason` for it, and the `causes` of any failures.

    It shows itself in a terminal and in a notebook.
    """

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas DataFrame with a row for each result."""
        import pandas

        rows = [[getattr(result, column) for column in COLUMNS] for result in self.results]
        frame = pandas.DataFrame(rows, columns=list(COLUMNS))
        return frame.astype(dict.fromkeys(NUMBERS, float))

    def raise_on_failure(self) -> None:
        """Raise AssertionError unless the status is "pass": an inconclusive report raises too."""
        __tracebackhide__ = True  # pytest then points at the caller's line.
        if self.status != "pass":
            raise AssertionError(terminal.render_brief(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .html, .json, .csv, .xml (JUnit) or .md, as the suffix says. `load_report` reads the JSON back.

        If writing fails, what was at `path` is left as it was.
        """
        saving.save(self, path)

    def __repr__(self) -> str:
        return terminal.render(self)

    def _repr_html_(self) -> str:
        return markup.render_notebook(self)
