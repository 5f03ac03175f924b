"""`workbench lab`, which opens the notebooks in JupyterLab."""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from workbench.core.resources import NOTEBOOKS, PACKAGE

LARGEST_UPLOAD = 2**28
"""In bytes. By default the connection drops at 10 MiB, which a dense matrix of order 1,200 exceeds."""


def register(commands: Any) -> None:
    command = commands.add_parser(
        "lab",
        help="open the notebooks in JupyterLab",
        epilog="Other options, written as --name=value, go to JupyterLab.",
        allow_abbrev=False,
    )
    command.set_defaults(run=run, takes_unknown_options=True)
    command.add_argument(
        "--folder",
        type=Path,
        help="where to keep your copy of the notebooks; default: ./workbench-notebooks, or a checkout's own",
    )


def run(parsed: argparse.Namespace) -> int:
    if importlib.util.find_spec("jupyterlab") is None:
        raise OSError("JupyterLab is not installed; install it with `pip install jupyterlab`")
    folder, options = writable_notebooks(parsed.folder), parsed.rest
    print(f"Notebooks: {folder}", flush=True)
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    command.append("--LabApp.default_url=/lab/tree/tour.ipynb")
    if not any(option.startswith(("--ip", "--ServerApp.ip")) for option in options):
        command.append("--ip=127.0.0.1")
    if not any(option.startswith("--ServerApp.tornado_settings") for option in options):
        command.append(f"--ServerApp.tornado_settings={{'websocket_max_message_size': {LARGEST_UPLOAD}}}")
    if sys.platform == "win32":
        return subprocess.call([*command, *options])
    # JupyterLab takes this process's place, so Ctrl-C and other signals reach it directly.
    os.execv(sys.executable, [*command, *options])


def writable_notebooks(folder: Path | None) -> Path:
    """A checkout's own notebooks, or a copy of the installed ones. A notebook already there is never replaced."""
    if folder is None and PACKAGE not in NOTEBOOKS.parents:
        return NOTEBOOKS
    folder = (folder or Path("workbench-notebooks")).absolute()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; name a folder for the notebooks with --folder")
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in NOTEBOOKS.glob("*.ipynb"):
        if not (folder / notebook.name).exists():
            shutil.copyfile(notebook, folder / notebook.name)  # the contents alone: the original may be read-only
    return folder
