"""Where a report may be written, and writing it whole or not at all."""

import os
from pathlib import Path

from workbench.host.atomic import write_atomically

SUFFIXES = (".html", ".json", ".csv", ".xml", ".md")


def check_destination(path: str | os.PathLike[str]) -> Path:
    """The file that saving to `path` would write. Raises now what `Report.save` would raise later.

    ValueError for an unsupported suffix; an OSError for a place that cannot take the file.
    """
    given = Path(os.path.expanduser(path))
    # A symbolic link is written through, not replaced.
    target = Path(os.path.realpath(given))
    refusal = f"cannot write a report to {given}"
    if target.is_dir():
        raise IsADirectoryError(f"{refusal}: it is a folder. Name a file, such as {given / 'report.html'}")
    if given.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{refusal}: the name must end in a supported suffix ({', '.join(SUFFIXES)})")
    if target.exists() and not target.is_file():
        raise OSError(f"{refusal}: it is not an ordinary file")
    if not target.parent.exists():
        raise FileNotFoundError(f"{refusal}: the folder {target.parent} does not exist")
    if not target.parent.is_dir():
        raise NotADirectoryError(f"{refusal}: {target.parent} is not a folder")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"{refusal}: no permission to write in {target.parent}")
    return target


def write_report(target: Path, text: str) -> None:
    try:
        write_atomically(target, text.encode(), sync=True)
    except OSError as error:
        raise type(error)(f"cannot write a report to {target}: {error.strerror or error}") from error
