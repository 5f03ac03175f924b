"""`workbench compare`, which lists what changed between two saved reports."""

import argparse
from typing import Any

from workbench.cli.console import EXIT_STATUS, show
from workbench.reports import comparison
from workbench.reports.loading import load_report


def register(commands: Any) -> None:
    command = commands.add_parser(
        "compare",
        help="list what changed between two .json reports",
        epilog="Exit status: 1 if anything broke or is no longer checked, 2 for bad usage or input, otherwise 0.",
        allow_abbrev=False,
    )
    command.set_defaults(run=run)
    add = command.add_argument
    add("old", metavar="OLD", help="the earlier report, saved as .json")
    add("new", metavar="NEW", help="the later one")
    add(
        "--drift",
        type=float,
        default=comparison.DRIFT,
        metavar="FACTOR",
        help="list a passing ratio that moved by this factor; default: %(default)g",
    )
    add("--all", action="store_true", help="list every result, not one example of each change")


def run(parsed: argparse.Namespace) -> int:
    compared = comparison.compare(load_report(parsed.old), load_report(parsed.new), parsed.drift)
    show(comparison.render(compared, every=parsed.all))
    return EXIT_STATUS["fail" if compared.regressed else "pass"]
