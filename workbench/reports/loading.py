"""Reading a saved report."""

import json
import os
from pathlib import Path
from typing import Any

from workbench.reports import archive
from workbench.reports.report import Report


def load_report(path: str | os.PathLike[str]) -> Report:
    """The report that `report.save("….json")` wrote, in this release or an earlier one."""
    file = Path(os.path.expanduser(path))
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder, not a report")
    if not file.exists():
        raise FileNotFoundError(f"{file}: no such report")
    try:
        return _report(_parse(file.read_bytes()))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{file}: {error}") from None


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        if error.doc.lstrip().startswith("{"):
            raise ValueError(f"the JSON is damaged or cut short at line {error.lineno} ({error.msg})") from None
    except (UnicodeDecodeError, RecursionError):
        pass
    raise ValueError("this is not JSON. Only a report that was saved as .json can be read back")


def _report(saved: Any) -> Report:
    if not isinstance(saved, dict) or saved.get("format") != archive.FORMAT:
        raise ValueError(f'this JSON is not a report: it lacks "format": "{archive.FORMAT}"')
    version = saved.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"the format version cannot be {version!r:.60}")
    if version > archive.VERSION:
        raise ValueError(
            f"it has format version {version}, and this release reads up to {archive.VERSION}: upgrade linalg-workbench"
        )
    for name, kind in (("partial", bool), ("provenance", dict), ("notes", list), ("results", list)):
        if not isinstance(saved.get(name), kind):
            raise ValueError(f'"{name}" is missing, or is not a {kind.__name__}')
    if not all(isinstance(text, str) for text in [*saved["notes"], *saved["provenance"].values()]):
        raise ValueError("the notes and the provenance must hold only text")

    results = []
    for place, record in enumerate(saved["results"], start=1):
        try:
            results.append(archive.read_result(record))
        except ValueError as error:
            raise ValueError(f"result {place}: {error}") from None
    return Report(results, saved["provenance"], saved["notes"], partial=saved["partial"])
