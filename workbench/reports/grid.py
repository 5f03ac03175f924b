"""Results summed up by operation and dtype."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from workbench.reports.result import Result, Status
from workbench.reports.status import overall_status, unsettled

DTYPE_ORDER = ("int8", "float16", "bfloat16", "float32", "float64", "complex64", "complex128")
WORST_FIRST = ("fail", "waived", "inconclusive", "unsupported", "pass")

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """The items by their key. The groups are in the order of their first members."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def identity(result: Result) -> tuple[str | None, ...]:
    """A key for what was checked, which is equal in two runs of the same check."""
    return result.backend, result.op, result.case, result.dtype, result.matrix, result.check, result.operand


def of_one_case(results: Sequence[Result]) -> bool:
    """Whether all are of one case, as `gradcheck`'s are. Such results are few, so a view lists them without a grid."""
    return len({(result.backend, result.op, result.case) for result in results}) == 1


def dtypes_of(results: Iterable[Result]) -> list[str]:
    present = dict.fromkeys(result.dtype for result in results)
    known = [dtype for dtype in DTYPE_ORDER if dtype in present]
    return known + [dtype for dtype in present if dtype not in DTYPE_ORDER]


def share_of_limit(result: Result) -> float:
    """Ratio ÷ limit, which puts all checks on one scale: below 1 passes. NaN where nothing was measured."""
    return result.ratio / result.limit if result.limit > 0 else math.nan


@dataclass(frozen=True)
class Tally:
    """The status of a group of results, such as a grid's cell, by the same rule as a whole report's."""

    status: Status
    counts: Counter[Status]
    worst: float
    """The largest ratio ÷ limit among those that passed."""

    @property
    def figure(self) -> str:
        """The text beside the status: for a pass the worst ratio ÷ limit, otherwise how many results have it."""
        if self.status == "unsupported":
            return ""
        if self.status != "pass":
            return f"{self.counts[self.status]}/{self.counts.total()}"
        if math.isnan(self.worst):
            return ""
        if self.worst < 0.01:
            return "<0.01" if self.worst else "0"
        # Rounding must not make a pass read as if it had reached the limit.
        return ">0.99" if 0.99 < self.worst < 1 else f"{self.worst:.2f}"


def tally(results: Sequence[Result]) -> Tally:
    counts = Counter(result.status for result in results)
    shares = [share_of_limit(result) for result in results if result.status == "pass"]
    worst = max((share for share in shares if not math.isnan(share)), default=math.nan)
    return Tally(_cell_status(results, counts), counts, worst)


def _cell_status(results: Sequence[Result], counts: Counter[Status]) -> Status:
    if set(counts) == {"unsupported"}:
        return "unsupported"
    status = overall_status(results)
    # A waived failure does not count against the report, but its cell must not read as a plain pass.
    return "waived" if counts["waived"] and status != "fail" and not unsettled(results) else status


@dataclass(frozen=True)
class Grid:
    backend: str
    dtypes: list[str]
    rows: dict[str, list[Tally | None]]
    """For each operation a cell per dtype, None where there are no results."""

    @property
    def statuses(self) -> set[Status]:
        return {cell.status for row in self.rows.values() for cell in row if cell is not None}

    def as_table(self, name: Callable[[str], str], cell: Callable[[Tally], str]) -> list[list[str]]:
        """Rows of text, the heading first. `name` and `cell` write a name and a tally in the view's own way."""
        rows = [[name(op), *(cell(each) if each else "-" for each in row)] for op, row in self.rows.items()]
        return [[name(self.backend), *map(name, self.dtypes)], *rows]

    @property
    def shows_counts(self) -> bool:
        return bool(self.statuses & {"fail", "inconclusive", "waived"})


def grids(results: Sequence[Result]) -> list[Grid]:
    """A grid of operations by dtypes for each backend."""
    return [_grid(name, group) for name, group in grouped(results, lambda result: result.backend).items()]


def _grid(backend: str, results: Sequence[Result]) -> Grid:
    dtypes = dtypes_of(results)
    cells = grouped(results, lambda result: (result.op, result.dtype))
    rows = {
        op: [tally(cells[op, dtype]) if (op, dtype) in cells else None for dtype in dtypes]
        for op in dict.fromkeys(result.op for result in results)
    }
    return Grid(backend, dtypes, rows)
