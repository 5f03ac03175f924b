"""Where the cpu backend should leave its own kernels for a library: `python -m benchmarks.crossover [DTYPE]`.

Each figure is the library's time over the lanes' time, so the lanes win above 1. The limits in solvers.py and
products.py, in workbench/backends/cpu, follow from these.
"""

import functools
import sys
from unittest import mock

import numpy as np

from workbench import ops
from workbench.backends.cpu import products, solvers
from workbench.operations import catalogue
from workbench.timing.clock import Timed, interleave
from workbench.timing.problem import Problem

GRIDS = [
    (solvers, ("solve", "inv", "cholesky", "eig"), (16, 32, 48, 64), (1, 4, 16, 256)),
    (products, ("gemm", "gemv"), (2, 4, 8, 12, 16), (16, 256, 10_000)),
]


def library_over_lanes(module: object, problem: Problem) -> float:
    answers = {False: lambda *sizes: False, True: lambda *sizes: True}  # a Mock's bookkeeping would be timed too

    def call(in_lanes: bool) -> None:
        with mock.patch.object(module, "suits_lanes", answers[in_lanes]):
            for _ in range(max(64 // problem.batch, 1)):  # patching takes time too
                getattr(ops, problem.op.name)(*problem.inputs, backend="cpu")

    entries = [Timed(functools.partial(call, in_lanes)) for in_lanes in (False, True)]
    for entry in entries:
        entry.call()
    library, lanes = np.median(interleave(entries, budget=0), axis=1)
    return float(library / lanes)


def main(dtype: str = "float64") -> None:
    for module, names, orders, batches in GRIDS:
        print(f"{dtype:10}{'batch':>7}" + "".join(f"{f'n={n}':>7}" for n in orders))
        for name in names:
            for batch in batches:
                problems = [Problem(catalogue.find(name), np.dtype(dtype), n, batch) for n in orders]
                ratios = "".join(f"{library_over_lanes(module, problem):7.2f}" for problem in problems)
                print(f"{name:10}{batch:7}{ratios}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
