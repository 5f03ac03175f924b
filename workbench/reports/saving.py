"""The file formats of a report, where it may be written, and writing it whole or not at all."""

import os
from pathlib import Path

from workbench.host.atomic import write_atomically
from workbench.reports import archive
from workbench.reports.data import ReportData
from workbench.reports.views import junit, markdown, markup, spreadsheet

RENDERERS = {
    ".html": markup.render_page,
    ".json": archive.render,
    ".csv": spreadsheet.render,
    ".xml": junit.render,
    ".md": markdown.render,
}


def save(report: ReportData, path: str | os.PathLike[str]) -> None:
    target = check_destination(path)
    text = RENDERERS[Path(path).suffix.lower()](report)
    try:
        write_atomically(target, text.encode(), sync=True)
    except OSError as error:
        raise type(error)(f"cannot write a report to {target}: {error.strerror or error}") from error


def check_destination(path: str | os.PathLike[str]) -> Path:
    """The file that saving to `path` would write, so that a bad path can be refused before a long run.

    Raises ValueError for an unsupported suffix, and an OSError for a place that cannot take the file.
    """
    given = Path(os.path.expanduser(path))
    # A symbolic link is written through, not replaced.
    target = Path(os.path.realpath(given))
    refusal = f"cannot write a report to {given}"
    if target.is_dir():
        raise IsADirectoryError(f"{refusal}: it is a folder. Name a file, such as {given / 'report.html'}")
    if given.suffix.lower() not in RENDERERS:
        raise ValueError(f"{refusal}: the name must end in a supported suffix ({', '.join(RENDERERS)})")
    if target.exists() and not target.is_file():
        raise OSError(f"{refusal}: it is not an ordinary file")
    if not target.parent.exists():
        raise FileNotFoundError(f"{refusal}: the folder {target.parent} does not exist")
    if not target.parent.is_dir():
        raise NotADirectoryError(f"{refusal}: {target.parent} is not a folder")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"{refusal}: no permission to write in {target.parent}")
    return target
