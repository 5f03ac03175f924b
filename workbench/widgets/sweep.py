"""The accuracy experiment: one operation, over matrices of rising condition."""

import math

import numpy as np
import pandas as pd

from workbench import catalogue, dtypes
from workbench.cases.case import Case
from workbench.ops.operation import Operation
from workbench.verification import verify

BATCH = 4


def sweepable() -> list[Operation]:
    return [op for op in catalogue.operations() if op.can_fail]


def condition_sweep(op: Operation, backend: str, dtype: np.dtype, size: int, seed: int = 0) -> pd.DataFrame:
    """The results of `backend` and of SciPy, as in a report's frame, with the condition of each."""
    shapes = tuple((BATCH, *core) for core in op.core_shapes(size, size, 1, op.defaults))
    highest = math.floor(math.log10(0.1 / dtypes.eps(dtype)))
    conditions = {
        Case(op, dtype, shapes, f"condition-1e{power}", "contiguous", op.defaults, seed).id: 10.0**power
        for power in range(0, highest + 1, 1 if highest < 8 else 2)
    }
    frame = verify(op, backend=[backend, "scipy"], dtypes=dtype, sizes=size, cases=list(conditions)).to_frame()
    return frame.assign(condition=frame["case"].map(conditions))
