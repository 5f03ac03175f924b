"""Verifies the `cpu` backend under gcov and coverage.py, and lists what no case reached. It needs g++ 11 or later."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tools.cpu_coverage import counts, instrumented
from workbench.backends.cpu.threads import VARIABLES
from workbench.core.resources import KERNELS, PACKAGE, digest, folder_digest

SOURCES = KERNELS / "cpu"


def print_kernels(folder: Path) -> None:
    def quoted(line: counts.Line) -> str:
        file, number = line
        return f"{file}:{number}: {(SOURCES / file).read_text(encoding='utf-8').splitlines()[number - 1].strip()}"

    every = {instrumented.stem(kernel) for kernel in counts.instantiations(SOURCES)}
    ran = {path.name.partition(".")[0] for path in folder.glob("*.gcda")}
    if unknown := ran - every:
        sys.exit(f"{min(unknown)} ran, but `instantiations` in tools/cpu_coverage/counts.py does not list it")
    print(f"Instantiations run: {len(ran)} of {len(every)}", *sorted(every - ran), sep="\n  ")

    lines, branches = counts.read(folder, SOURCES)
    missed = [quoted(line) for line in sorted(lines) if not lines[line]]
    print(f"Lines reached: {sum(lines.values())} of {len(lines)}", *missed, sep="\n  ")
    partial = [
        f"{sum(taken)} of {ways}, {quoted(line)}" for (line, ways), taken in sorted(branches.items()) if not all(taken)
    ]
    taken, ways = (sum(map(count, branches.values())) for count in (sum, len))
    print(f"Branches taken: {taken} of {ways}", *partial, sep="\n  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.cpu_coverage", description=__doc__)
    parser.add_argument("--level", choices=("quick", "full"), default="full")
    parser.add_argument("--cases", nargs="+", default=[], metavar="GLOB", help="run only these cases")
    parser.add_argument("--append", action="store_true", help="add to the counts of the last run")
    parser.add_argument("--folder", type=Path, default=Path("build/cpu-coverage"), help="for the libraries and counts")
    arguments = parser.parse_args()

    folder = arguments.folder.absolute() / digest([folder_digest(SOURCES), *instrumented.FLAGS])
    folder.mkdir(parents=True, exist_ok=True)
    for stale in () if arguments.append else folder.glob("*.gcda"):
        stale.unlink()
    coverage, data = [sys.executable, "-m", "coverage"], f"--data-file={folder / 'python'}"
    measuring = ["run", data, "--branch", f"--source={PACKAGE / 'backends' / 'cpu'}", *["--append"] * arguments.append]
    verifying = ["-m", instrumented.__name__, str(folder), arguments.level, *arguments.cases]
    # A limit on threads would keep the backend from its threaded paths.
    environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    run = subprocess.run([*coverage, *measuring, *verifying], env=environment, check=False)
    print_kernels(folder)
    subprocess.run([*coverage, "report", data, "--show-missing"], check=True)
    sys.exit(run.returncode)


if __name__ == "__main__":
    main()
