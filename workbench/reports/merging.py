"""Several reports as one."""

import os
from collections.abc import Iterable, Sequence

from workbench.reports.grid import identity
from workbench.reports.loading import load_report
from workbench.reports.report import Report
from workbench.reports.result import Result

BETWEEN = " | "


def merge_reports(reports: Iterable[Report | str | os.PathLike[str]]) -> Report:
    """One report from several, or from their .json files, judged as if one run had given all the results.

    A result that several hold alike is kept once. Where they disagree both are kept, so no failure is lost.
    """
    if isinstance(reports, (Report, str, os.PathLike)):
        raise TypeError("merge_reports takes a list of reports, as in merge_reports([first, second])")
    parts = [_as_report(report) for report in reports]
    if not parts:
        raise ValueError("there are no reports to merge")
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return Report(_results(parts), _provenance(parts), list(notes), partial=any(part.partial for part in parts))


def _as_report(report: object) -> Report:
    if isinstance(report, (str, os.PathLike)):
        return load_report(report)
    if not isinstance(report, Report):
        raise TypeError(f"merge_reports takes reports, or paths of .json reports, not {type(report).__name__}")
    return report


def _results(parts: Sequence[Report]) -> list[Result]:
    merged: dict[tuple, list[Result]] = {}
    for part in parts:
        for result in part.results:
            alike = merged.setdefault(identity(result), [])
            # By their text, in which NaN equals NaN.
            if not any(repr(result) == repr(other) for other in alike):
                alike.append(result)
    return [result for alike in merged.values() for result in alike]


def _provenance(parts: Sequence[Report]) -> dict[str, str]:
    texts: dict[str, list[str]] = {}
    for part in parts:
        for label, text in part.provenance.items():
            texts.setdefault(label, []).extend(text.split(BETWEEN))
    return {label: BETWEEN.join(dict.fromkeys(each)) for label, each in texts.items()}
