"""The short names of what goes wrong."""

from typing import NamedTuple

CAUSES = (
    *("conjugate", "transpose", "scale", "zero", "diagonal", "triangle", "symmetry", "broadcast", "batch"),
    *("convention", "precision", "layout", "shape", "option", "pivoting", "non-finite", "unwritten"),
    *("input-modified", "nondeterministic", "error", "unreported", "kernel-fault", "crash", "timeout", "unknown"),
)


class Cause(NamedTuple):
    name: str = "unknown"
    evidence: str = ""
