"""A report as CSV: a row per result."""

import csv
import io
import math
from typing import Any

from workbench.reports import result
from workbench.reports.data import ReportData
from workbench.reports.wording import printable

COLUMNS = (*result.COLUMNS, "evidence", "smallest", "waiver", "again")
FORMULA_STARTS = tuple("=+-@＝＋－＠")


def render(report: ReportData) -> str:
    verdict = f"{report.status} (partial)" if report.partial else report.status
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    text = io.StringIO()
    text.write("\ufeff" + ",".join([*COLUMNS, "report"]) + "\r\n")
    rows = ([*(_cell(getattr(each, column)) for column in COLUMNS), verdict] for each in report.results)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def _cell(value: Any) -> str | float:
    if isinstance(value, str):
        text = printable(value)
        # An apostrophe keeps a spreadsheet from running the text as a formula.
        return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
    return "" if value is None or math.isnan(value) else float(value)
