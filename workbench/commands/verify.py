"""`workbench verify`."""

import argparse
from typing import Any

from workbench import backends, dtypes
from workbench.console import EXIT_STATUS, show
from workbench.reports.saving import check_destination
from workbench.reports.wording import printable
from workbench.verification import verify


def register(commands: Any) -> None:
    command = commands.add_parser(
        "verify",
        help="check operations and their gradients",
        epilog="Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 inconclusive.",
        allow_abbrev=False,
    )
    command.set_defaults(run=run)
    add = command.add_argument
    add("ops", nargs="*", metavar="OP", help="default: all of them")
    add(
        "--backend",
        action="append",
        metavar="B",
        help=f"{', '.join(backends.NAMES)} or all; default: cuda, or emulator without a GPU",
    )
    add("--dtype", action="append", metavar="D", help=f"{dtypes.names(dtypes.ALL)}; may be repeated")
    add(
        "--matrix",
        action="append",
        metavar="FILE",
        help="a Matrix Market file, in place of the built-in cases; may be repeated",
    )
    add("--case", action="append", metavar="ID", help="a case id, or a glob over ids; may be repeated")
    add(
        "--level",
        choices=("quick", "full"),
        default="quick",
        help="full adds more sizes and the very large cases",
    )
    add("--seed", type=int, default=0, metavar="N")
    add("--report", metavar="FILE", help="also write the report as one HTML file")


def run(parsed: argparse.Namespace) -> int:
    if parsed.report is not None:
        check_destination(parsed.report)  # now, not after the run
    report = verify(
        parsed.ops or None,
        backend="all" if parsed.backend == ["all"] else parsed.backend,
        dtypes=parsed.dtype,
        matrices=parsed.matrix,
        cases=parsed.case,
        level=parsed.level,
        seed=parsed.seed,
    )
    show(str(report))
    if parsed.report is not None:
        report.save(parsed.report)
        show(f"\nWrote {printable(parsed.report)}")
    return EXIT_STATUS[report.status]
