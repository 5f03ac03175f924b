"""Draws mutants of kernels/cuda from a seed, and prints what becomes of each. `make mutants` runs it."""

import argparse
import sys
from collections import Counter

from tools.mutants.rules import draw
from tools.mutants.sweep import Fate, Sweep
from workbench.core.lapack import blas_threads
from workbench.core.resources import KERNELS
from workbench.operations import catalogue

COUNT = 64
EVIDENCE_SHOWN = 240
WRONG_RESULTS = (Fate.KILLED, Fate.FULL, Fate.DIFFERENT, Fate.UNSETTLED, Fate.UNREACHED)
"""A mutant counts as changing the results unless it has been shown not to."""


def summary(fates: Counter[Fate]) -> str:
    lines = [f"{fates[fate]:4}  {fate}" for fate in Fate if fates[fate]]
    killed, changed = fates[Fate.KILLED], sum(fates[fate] for fate in WRONG_RESULTS)
    for total, which in (
        (changed, "that may change a result"),
        (changed + fates[Fate.CHECKED], "if those that only checked=True kills count too"),
    ):
        if total:
            lines.append(f"The default level kills {killed} of the {total} {which}: {killed / total:.1%}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.mutants", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the mutants; the cases keep their own seed, 0")
    parser.add_argument("--count", type=int, default=COUNT)
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="run only these of the mutants")
    parser.add_argument("--default-only", action="store_true", help="do not settle the survivors, which takes longest")
    arguments = parser.parse_args()

    sources = KERNELS / "cuda"
    mutants = dict(enumerate(draw(sources, arguments.seed, arguments.count), 1))
    if unknown := set(arguments.only or ()) - set(mutants):
        sys.exit(f"there is no mutant {min(unknown)}: they are numbered 1 to {len(mutants)}")
    blas_threads(1)
    sweep, fates = Sweep(sources, catalogue.operations()), Counter[Fate]()
    for number in arguments.only or mutants:
        mutant = mutants[number]
        print(f"{number:3} {mutant.kind}, {mutant.file}:{mutant.line}: {mutant.changed_line(sources)}", flush=True)
        fate, evidence = sweep.outcome(mutant, settle=not arguments.default_only)
        print(f"    {fate}; {' '.join(evidence.split())[:EVIDENCE_SHOWN]}".rstrip("; "), flush=True)
        fates[fate] += 1
    print(summary(fates))


if __name__ == "__main__":
    main()
