"""The command line. Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 inconclusive."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from workbench import backends, dtypes, provenance
from workbench.errors import BackendUnavailable, KernelError
from workbench.lab import open_lab
from workbench.reports.saving import check_destination
from workbench.reports.wording import printable
from workbench.resources import cache_folder
from workbench.verification import verify
from workbench.version import __version__

EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    parser = _parser()
    parsed, rest = parser.parse_known_args(arguments)
    if parsed.run is _verify:  # argparse does not gather positionals that follow an option
        parsed.ops += [word for word in rest if not word.startswith("-")]
        rest = [word for word in rest if word.startswith("-")]
    if rest and parsed.run is not _lab:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    parsed.rest = rest
    try:
        return parsed.run(parsed)
    except (ValueError, TypeError, OSError, MemoryError, BackendUnavailable, KernelError) as error:
        print("workbench: " + "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("workbench: interrupted", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "workbench",
        description="Verify CUDA kernels for batched linear algebra, and their gradients.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"linalg-workbench {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser(
        "verify",
        help="check operations and their gradients",
        epilog="Exit status: 0 pass, 1 fail, 2 bad usage or input, 3 inconclusive.",
        allow_abbrev=False,
    )
    command.set_defaults(run=_verify)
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

    command = commands.add_parser(
        "lab",
        help="open the notebooks in JupyterLab",
        epilog="Other options, written as --name=value, go to JupyterLab.",
        allow_abbrev=False,
    )
    command.set_defaults(run=_lab)
    command.add_argument(
        "--folder",
        type=Path,
        help="where to keep your copy of the notebooks; default: ./workbench-notebooks, or a checkout's own",
    )

    commands.add_parser("info", help="say what can run on this machine, and why the rest cannot").set_defaults(
        run=_info
    )
    return parser


def _verify(parsed: argparse.Namespace) -> int:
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
    _show(str(report))
    if parsed.report is not None:
        report.save(parsed.report)
        _show(f"\nWrote {printable(parsed.report)}")
    return EXIT_STATUS[report.status]


def _lab(parsed: argparse.Namespace) -> int:
    return open_lab(parsed.folder, parsed.rest)


def _info(parsed: argparse.Namespace) -> int:
    lines = [provenance.versions(), provenance.hardware(), f"kernel cache: {cache_folder()}", ""]
    for name in backends.NAMES:
        if reason := backends.why_unavailable(name):
            lines.append(f"{name:9} no   {reason.partition('cannot run: ')[2]}")
        else:
            backend = backends.get(name)
            lines.append(f"{name:9} yes  {backend.description}")
            lines += [f"{'':14} {label}: {text}" for label, text in backend.provenance().items()]
    _show("\n".join(lines))
    return 0


def _show(text: str) -> None:
    """A reader that has gone, as after `| head`, costs neither the report file nor the exit status."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
