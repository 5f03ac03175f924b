"""The part of an operation that an implementation claims. It bends the built-in cases to fit."""

from collections.abc import Collection, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from workbench.backends.claims import Supports
from workbench.cases.case import Case
from workbench.cases.layouts import LAYOUTS
from workbench.core import dtypes
from workbench.core.arrays import Shape
from workbench.operations.operation import Operation

Dimensions = tuple[int, int, int]
"""Rows, columns and right-hand sides."""
MOST_ENTRIES = 2**21
"""Of an operand that was enlarged to fit."""


class Scope:
    def __init__(
        self,
        op: Operation,
        supports: Supports | None = None,
        values: Mapping[str, Sequence[Any]] | None = None,
        counts: Sequence[int] | None = None,
        layouts: Collection[str] = tuple(LAYOUTS),
    ) -> None:
        """values: those that some options are held to. counts: the numbers of operands that it takes."""
        self.op, self.supports, self.values = op, supports or Supports(), dict(values or {})
        self.counts = counts or range(len(op.operands) + 1)
        self.layouts = layouts if self.supports.strided else ("contiguous",)
        self.dtypes = [kind for kind in op.dtypes if kind.name in (self.supports.dtypes or [kind.name])]
        if not self.dtypes:
            raise ValueError(f"supports names no dtype that {op.name} takes; it takes {dtypes.names(op.dtypes)}")
        for name, allowed in self.values.items():
            for value in allowed:
                if not any(self._suits(name, value, kind) for kind in self.dtypes):
                    op.options[name].parse(name, value, self.dtypes[0])  # raises, with the reason

    def with_lists(self) -> "Scope":
        """Few functions take a pointer-array batch, so foreign code meets one only on request."""
        return Scope(self.op, self.supports, self.values, self.counts, (*self.layouts, "list"))

    def _suits(self, name: str, value: Any, dtype: np.dtype) -> bool:
        try:
            self.op.options[name].parse(name, value, dtype)
        except (TypeError, ValueError):
            return False
        return True

    def samples(self, name: str, dtype: np.dtype) -> Sequence[Any]:
        if name not in self.values:
            return self.op.options[name].samples(dtype)
        return [value for value in self.values[name] if self._suits(name, value, dtype)]

    def same_value(self, name: str, written: Any, parsed: Any) -> bool:
        option = self.op.options[name]
        return any(
            self._suits(name, written, kind) and option.parse(name, written, kind) == parsed for kind in self.dtypes
        )

    @property
    def defaults(self) -> dict[str, Any]:
        """The operation's, where they are claimed."""
        held = {name: allowed[0] for name, allowed in self.values.items() if self.op.defaults[name] not in allowed}
        return {**self.op.defaults, **held}

    def dimensions(self, wanted: Dimensions) -> Dimensions:
        """The nearest that are claimed. Those that differ stay different where there is room, and so rectangular."""
        step, most = self.supports.multiple_of, self.supports.max_size
        counts, count = {0: 0}, 0
        for size in sorted(set(wanted) - {0}):
            count = counts[size] = max(-(-size // step), count + 1)
        room = count if most is None else most // step
        for size in sorted(counts, reverse=True)[:-1]:
            counts[size] = max(min(counts[size], room), 1)
            room = counts[size] - 1
        rows, columns, sides = (counts[size] * step for size in wanted)
        return rows, columns, sides

    def batches(self, wanted: Sequence[Shape]) -> Sequence[Shape]:
        return wanted if self.supports.batch else [()] * len(wanted)

    def objection(self, case: Case) -> str | None:
        """Why the case lies outside the claim, if it does."""
        claim, shapes = self.supports, [*case.shapes] or [spec.shape for spec in case.output_specs]
        whole = not case.shapes or self.op.operands[0].rank is None or self.op.ranks(shapes, case.options)[0] > 2
        ranks = [min(len(shape), 2) for shape in shapes] if whole else self.op.ranks(shapes, case.options)
        batches = [shape[: len(shape) - rank] for shape, rank in zip(shapes, ranks, strict=True)]
        sides = [n for shape, batch in zip(shapes, batches, strict=True) for n in shape[len(batch) :]]
        if self.op.structure == "data" and not whole:  # a diagonal's length is the matrix's affair
            sides = list(shapes[0][-2:])
        odd_rank = ranks[0] < 2 or (self.op.takes_vector and ranks[-1] == 1)
        objections = {
            f"dtype {case.dtype}": case.dtype not in self.dtypes,
            "a batch, or an operand that is no matrix": not claim.batch and (any(batches) or odd_rank),
            "broadcasting": not claim.broadcast
            and (len(set(shapes if whole else batches)) > 1 or (odd_rank and not whole)),
            f"the {case.layout} layout": case.layout not in self.layouts,
            "an empty axis": not claim.empty and any(0 in shape for shape in shapes),
            f"a side that is no multiple of {claim.multiple_of}": any(n % claim.multiple_of for n in sides),
            f"a side above {claim.max_size}": claim.max_size is not None and max(sides, default=0) > claim.max_size,
            f"{len(case.shapes)} operands": len(case.shapes) not in self.counts,
        }
        for name, allowed in self.values.items():
            outside = not any(self.same_value(name, value, case.options[name]) for value in allowed)
            objections[f"{name}={case.written_options[name]!r}"] = outside
        return next((f"{what} is outside what it claims" for what, applies in objections.items() if applies), None)

    def admits(self, case: Case) -> bool:
        """Of a built-in case, which must also still be of use once it has been bent to fit."""
        if self.supports.multiple_of > 1 and case.shapes:
            if max(map(prod, case.shapes)) > max(MOST_ENTRIES, 32 * self.supports.multiple_of**2):
                return False
            if max(case.shapes[0][-2:], default=0) > case.family.largest:
                return False
        return self.objection(case) is None
