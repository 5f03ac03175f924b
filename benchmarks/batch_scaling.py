"""How time and peak memory grow with ten times the batch: `python -m benchmarks.batch_scaling [BACKEND]`.

Forward pass and VJP together, through the public call, in float32 with n = 8. Time is the least of five
interleaved runs; memory is what NumPy allocates. The emulator's times say nothing about a GPU's.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np

from workbench import catalogue
from workbench.cases.plan import Planner
from workbench.ops.operation import Operation

SMALL, LARGE = 1_000, 10_000


def make_call(op: Operation, backend: str, count: int) -> Callable[[], object]:
    options = {**op.defaults} if op.operands else {"rows": 8, "batch": (count,), "dtype": "float32"}
    inputs, _ = Planner(op, np.dtype(np.float32), "quick", 0).case((8, 8, 2), (count,), options=options).build()

    def call() -> object:
        outputs = op(*inputs, backend=backend, **options)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return op.vjp(inputs, outputs, outputs, backend=backend, **options)

    return call


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(backend: str = "emulator") -> None:
    print(f"{backend}: batch {LARGE:,} over batch {SMALL:,}\n{'':12}{'time':>6}{'memory':>8}")
    for op in catalogue.operations():
        calls = [make_call(op, backend, count) for count in (SMALL, LARGE)]
        small, large = np.min([[seconds(call) for call in calls] for _ in range(5)], axis=0)
        print(f"{op.name:12}{large / small:6.1f}{peak_bytes(calls[1]) / peak_bytes(calls[0]):8.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
