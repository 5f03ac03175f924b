"""`workbench lab`."""

import argparse
from pathlib import Path
from typing import Any

from workbench.cli.lab import open_lab


def register(commands: Any) -> None:
    command = commands.add_parser(
        "lab",
        help="open the notebooks in JupyterLab",
        epilog="Other options, written as --name=value, go to JupyterLab.",
        allow_abbrev=False,
    )
    command.set_defaults(run=run, passes_on=True)
    command.add_argument(
        "--folder",
        type=Path,
        help="where to keep your copy of the notebooks; default: ./workbench-notebooks, or a checkout's own",
    )


def run(parsed: argparse.Namespace) -> int:
    return open_lab(parsed.folder, parsed.rest)
