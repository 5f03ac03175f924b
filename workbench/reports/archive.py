"""The JSON form of a report: the one that is read back. A field never changes its meaning within a version."""

import json
import math
from typing import TYPE_CHECKING, Any, get_args

from workbench.reports.result import Check, Result, Status

if TYPE_CHECKING:
    from workbench.reports.report import Report

FORMAT, VERSION = "linalg-workbench report", 1

TEXTS = ("op", "backend", "case", "dtype", "check", "status", "message", "again", "evidence", "smallest", "waiver")
OPTIONAL_TEXTS = ("cause", "operand", "matrix")
NUMBERS = ("ratio", "limit", "resolution")
FIELDS = (*TEXTS, *OPTIONAL_TEXTS, *NUMBERS, "must_conclude")
# Strict JSON has no such numbers. Python's float() and JavaScript's Number() both read these words.
NON_FINITE = ("NaN", "Infinity", "-Infinity")


def render(report: "Report") -> str:
    head = {
        "format": FORMAT,
        "version": VERSION,
        "status": report.status,
        "partial": bool(report.partial),
        "provenance": report.provenance,
        "notes": report.notes,
    }
    # A result to a line, for diff and grep.
    results = ",\n".join(json.dumps(as_record(result), allow_nan=False) for result in report.results)
    return json.dumps(head, indent=1).removesuffix("\n}") + f',\n "results": [\n{results}\n]}}\n'


def as_record(result: Result) -> dict[str, Any]:
    record = {name: getattr(result, name) for name in FIELDS}
    for name in NUMBERS:
        value = float(record[name])
        record[name] = value if math.isfinite(value) else json.dumps(value)
    return record | {"must_conclude": bool(result.must_conclude)}


def read_result(record: Any) -> Result:
    """Raises ValueError for anything that `render` would not have written."""
    if not isinstance(record, dict):
        raise ValueError("it is not an object")
    if odd := set(record) ^ set(FIELDS):
        raise ValueError(f"the field {min(odd)!r} is {'unknown' if min(odd) in record else 'missing'}")
    for name, value in record.items():
        if not _suits(name, value):
            raise ValueError(f"its {name} cannot be {value!r:.60}")
    fields: dict[str, Any] = record | {name: float(record[name]) for name in NUMBERS}
    return Result(**fields)


def _suits(name: str, value: Any) -> bool:
    if name in NUMBERS:
        return type(value) in (int, float) or value in NON_FINITE
    if name in ("status", "check"):
        return value in get_args(Status if name == "status" else Check)
    if name == "must_conclude":
        return isinstance(value, bool)
    return isinstance(value, str) or (value is None and name in OPTIONAL_TEXTS)
