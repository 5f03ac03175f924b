"""`wb.benchmark`."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench import backends as all_backends
from workbench.backends.cpu.threads import allowed_threads
from workbench.core import dtypes as all_dtypes
from workbench.core.arguments import integer, require_kind
from workbench.core.errors import BackendUnavailable
from workbench.core.precision import Precision
from workbench.operations import catalogue
from workbench.operations.operation import Operation
from workbench.timing import contenders, roofline
from workbench.timing.contenders import ARRAYS, Contender
from workbench.timing.problem import Problem
from workbench.timing.race import COLUMNS, Row, race
from workbench.verification import provenance

if TYPE_CHECKING:
    import pandas as pd

SIZES = (4, 8, 16, 32)
PASSES = ("forward", "vjp")


def benchmark(
    ops: Any,
    *,
    backends: Any = None,
    forward: Callable | None = None,
    vjp: Callable | None = None,
    arrays: str = "numpy",
    passes: Any = None,
    dtypes: Any = None,
    sizes: Any = None,
    batch: Any = 10_000,
    precision: Precision | None = None,
) -> "pd.DataFrame":
    """Checks each contender's result, then times them in turn. Each of `ops`, `backends`, `passes`, `dtypes`, `sizes`
    and `batch` is one value or a list. The check judges a sample, and that repeated inputs give the same results.

    backends: "cpu", "cuda" and "scipy" through the public call; "numpy", "torch", "jax" (jitted), "cupy", "cublas",
        "torch-cuda" and "jax-cuda" on their own arrays. By default all that can run here, but for "scipy".
        An operation made by `define` has only "reference", which is its reference in double precision.
    forward, vjp: your own functions, as for `verify`, timed as the backend "yours". They get `arrays`: "numpy",
        "cupy", "torch" or "jax".
    passes: "forward" and "vjp". By default both, or those that you gave a function for.
    dtypes, sizes: by default float64, and n = 4, 8, 16 and 32. A system has one right-hand side.
    precision: the arithmetic that yours use, as for `verify`. The other contenders are held to the dtype's own.

    The frame has a row for each contender in each cell:

        op, pass, dtype, n, batch   the cell
        backend, device             the contender, and "cpu" or "gpu"
        status, message             "ok"; or "wrong", "error" or "unsupported" and why, with NaN for every figure
        seconds, spread, rounds     a call's median time, the interquartile range over that, and the sample's size
        matrices_per_s, gflop_per_s, gb_per_s, flop_per_byte    counting the least arithmetic and traffic
        roofline_share              the least time that the roofline allows, over `seconds`; above 1 only from cache
        speedup                     the time of the fastest other contender on that device, over `seconds`
        transfer_seconds            on a GPU: inputs there and results back, once. It is no part of `seconds`

    `frame.attrs` holds "hardware", "threads", "versions" and "roofline". That maps each device to its measured "GB/s",
    and to its GFLOP/s in "float32" and "float64".
    """
    run = Run(
        ops,
        backends=backends,
        forward=forward,
        vjp=vjp,
        arrays=arrays,
        passes=passes,
        dtypes=dtypes,
        sizes=sizes,
        batch=batch,
        precision=precision,
    )
    frame = run.frame(run)
    for row in frame[frame.status.isin(["wrong", "error"])].drop_duplicates(["backend", "op", "pass"]).itertuples():
        warnings.warn(f"{row.backend} was not timed on {row.op} ({row.dtype}, n={row.n}): {row.message}", stacklevel=2)
    return frame


class Run:
    """Runs `benchmark` a row at a time, for a caller that shows progress or stops early. Bad arguments raise at once.

    `len(run)` is the number of rows, iterating measures them, and `run.frame(rows)` makes the frame of any of them.
    """

    budget = 1.5
    """Seconds of timing for each cell, once it has had its least number of rounds."""

    def __init__(
        self,
        ops: Any,
        *,
        backends: Any = None,
        forward: Callable | None = None,
        vjp: Callable | None = None,
        arrays: str = "numpy",
        passes: Any = None,
        dtypes: Any = None,
        sizes: Any = None,
        batch: Any = 10_000,
        precision: Precision | None = None,
    ) -> None:
        operations = [catalogue.find(op) for op in _listed("ops", ops, catalogue.operations())]
        yours = {name: function for name, function in zip(PASSES, (forward, vjp), strict=True) if function is not None}
        if yours and len(operations) != 1:
            raise ValueError("forward= and vjp= implement one operation: name exactly one")
        require_kind("precision", precision, Precision, "a wb.Precision(...)")
        if precision is not None and not yours:
            raise ValueError("precision describes your own code: give forward= or vjp= too")
        if arrays not in ARRAYS:
            raise ValueError(f"arrays must be one of {', '.join(ARRAYS)}, not {arrays!r}")
        chosen_passes = _listed("passes", passes, yours or PASSES)
        if unknown := [name for name in chosen_passes if name not in PASSES]:
            raise ValueError(f"a pass is 'forward' or 'vjp', not {unknown[0]!r}")
        kinds = [all_dtypes.parse(dtype) for dtype in _listed("dtypes", dtypes, [])]
        orders = [integer("each size", n, least=1) for n in _listed("sizes", sizes, SIZES)]
        counts = [integer("batch", count, least=1) for count in _listed("batch", batch, [10_000])]

        self._cells = []
        for op in operations:
            taken = [dtype for dtype in kinds or [default_dtype(op)] if dtype in op.dtypes]
            if not taken and ops is not None:
                names, asked = all_dtypes.names, kinds or [default_dtype(op)]
                raise ValueError(f"{op.name} does not take {names(asked)}; it takes {names(op.dtypes)}")
            for cell in itertools.product([op], taken, orders, counts):
                problem = Problem(*cell)
                problem.check_fits()
                self._cells.append(
                    (cell, [name for name in chosen_passes if name == "forward" or problem.has_gradient])
                )
        if not any(cell_passes for _, cell_passes in self._cells):
            raise ValueError("nothing is left to time: these operations have no gradient in these dtypes")

        self.contenders: list[Contender] = []
        if yours:
            self.contenders.append(contenders.Yours(arrays, operations[0], forward, vjp, precision))
        usual = [name for op in operations for name in (contenders.DEFAULT if op.built_in else [contenders.REFERENCE])]
        for name in _listed("backends", backends, dict.fromkeys(usual)):
            with suppress(*([BackendUnavailable] if backends is None else [])):
                self.contenders.append(contenders.get(name))

    def __len__(self) -> int:
        return len(self.contenders) * sum(len(passes) for _, passes in self._cells)

    def __iter__(self) -> Iterator[Row]:
        rooflines = self.rooflines()
        for cell, passes in self._cells:
            problem = Problem(*cell)  # made here, so that only one cell's arrays are held
            for name in passes:
                yield from race(problem, name, self.contenders, rooflines, self.budget)

    def rooflines(self) -> dict[str, roofline.Roofline]:
        return {device: roofline.measure(device) for device in sorted({c.device for c in self.contenders})}

    def machine(self) -> dict[str, Any]:
        rooflines, hardware = self.rooflines(), provenance.hardware()
        if "gpu" in rooflines:
            hardware += f"; {all_backends.get('cuda').provenance()['GPU']}"
        modules = dict.fromkeys(c.library.module for c in self.contenders if c.library.module is not np)
        versions = ", ".join([provenance.versions(), *(f"{m.__name__} {m.__version__}" for m in modules)])
        return {"hardware": hardware, "threads": allowed_threads(), "versions": versions, "roofline": rooflines}

    def frame(self, rows: Iterable[Row]) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(list(rows), columns=COLUMNS)
        frame.attrs = self.machine()
        return frame


def default_dtype(op: Operation) -> np.dtype:
    """Returns float64, or else the first dtype of a user's operation that was defined without it."""
    return all_dtypes.FLOAT64 if op.built_in or all_dtypes.FLOAT64 in op.dtypes else op.dtypes[0]


def _listed(name: str, value: Any, default: Iterable[Any]) -> list[Any]:
    """Returns one value, or those of any iterable such as an array of sizes, as a list with no repeats."""
    if value is None:
        return list(default)
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, (str, type)) else [value]
    if not items:
        raise ValueError(f"{name} is empty, so nothing would be timed; leave it out for the default")
    return [item for place, item in enumerate(items) if item not in items[:place]]
