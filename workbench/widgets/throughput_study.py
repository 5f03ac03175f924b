"""The timing that the throughput panel has its worker do, for one size and one batch."""

from typing import TYPE_CHECKING, Any

from workbench.operations.operation import Operation
from workbench.timing.benchmark import Run

if TYPE_CHECKING:
    import pandas

BUDGET = 0.1
"""Seconds of timing for a cell, beyond its least number of rounds: less than `benchmark` takes, to stay live."""


def time_cell(op: Operation, dtype: str, n: int, batch: int, contenders: dict[str, Any]) -> "pandas.DataFrame":
    run = Run(op, dtypes=dtype, sizes=n, batch=batch, **contenders)
    run.budget = BUDGET
    return run.frame(run)
