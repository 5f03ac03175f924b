"""The cases that lie within a backend's claim, and the nearest ones to those that do not."""

from collections.abc import Collection, Sequence
from math import prod

from workbench.backends.claims import Claim, Extent
from workbench.cases.case import Case
from workbench.cases.layouts import LAYOUTS
from workbench.core.arrays import Shape
from workbench.operations.operation import Operation, Options

Dimensions = tuple[int, ...]
"""Rows, columns and right-hand sides; or the size of each named axis, for an operation that has a signature."""
MOST_ENTRIES = 2**21
"""An operand that was enlarged to fit a claim may have this many entries."""


class Scope(Claim):
    layouts: Collection[str]

    def __init__(self, op: Operation, claim: Claim | None = None, *, with_lists: bool = False) -> None:
        """Without a claim it is the whole operation.

        Few functions take a pointer-array batch, so a claim has the "list" layout only `with_lists`.
        """
        self.is_whole, claim = claim is None, claim or Claim(op)
        layouts = list(claim.layouts or (name for name in LAYOUTS if name != "list"))
        if with_lists or self.is_whole:
            layouts.append("list")
        super().__init__(op, claim.supports, claim.values, claim.counts, layouts)

    @property
    def all_equal(self) -> bool:
        """Whether `square` was claimed of an operation that does not ask for it itself."""
        return self.supports.square and not self.op.square

    @property
    def largest_step(self) -> int:
        return self.extent(*self.op.axes(self.op.defaults)).step

    def extents(self, options: Options | None = None) -> list[Extent]:
        """Those of the rows, the columns and the right-hand sides. A transposed operand swaps their names."""
        axes = self.op.axes({**self.defaults, **(options or {})})
        places = range(len(self.op.dimensions((1, 1, 1))))
        return [self.extent(*(axis for axis, own in axes.items() if own == at or self.all_equal)) for at in places]

    def dimensions(self, wanted: Dimensions, options: Options | None = None) -> Dimensions:
        """The nearest sizes that are claimed."""
        wanted = self.op.dimensions(wanted)
        if self.all_equal:
            wanted = (wanted[0] if all(wanted) else 0,) * len(wanted)
        pairs = zip(wanted, self.extents(options), strict=True)
        return tuple(_nearest(wanted, extent)[size] for size, extent in pairs)

    def batches(self, wanted: Sequence[Shape]) -> Sequence[Shape]:
        return wanted if self.supports.batch else [()] * len(wanted)

    def objection(self, case: Case) -> str | None:
        """Why the case lies outside the claim, if it does."""
        if self.is_whole:
            return None
        claim, shapes = self.supports, [*case.shapes] or [spec.shape for spec in case.output_specs]
        whole = not case.shapes or self.op.operands[0].rank is None or self.op.ranks(shapes, case.options)[0] > 2
        ranks = [min(len(shape), 2) for shape in shapes] if whole else self.op.ranks(shapes, case.options)
        batches = [shape[: len(shape) - rank] for shape, rank in zip(shapes, ranks, strict=True)]
        sides = [n for shape, batch in zip(shapes, batches, strict=True) for n in shape[len(batch) :]]
        if self.op.structure == "data" and not whole:  # a diagonal's length is the matrix's affair
            sides = list(shapes[0][-2:])
        odd_rank = ranks[0] < 2 or (self.op.takes_vector and ranks[-1] == 1)
        sizes = self.op.sizes(shapes, case.options)
        if self.op.structure == "general":  # any rank is its own, and a fixed size is no part of a claim
            whole, odd_rank, sides, batches = False, False, [], self.op.batches(shapes, case.options)
        misfits = [self.extent().objection("a side", n) for n in sides]
        misfits += [self.extent(axis).objection(f"a size {axis}", n) for axis, n in sizes.items()]
        objections = {
            f"dtype {case.dtype}": case.dtype not in self.dtypes,
            "a batch" + ", or an operand that is no matrix" * (self.op.structure != "general"): not claim.batch
            and (any(batches) or odd_rank),
            "broadcasting": not claim.broadcast
            and (len(set(shapes if whole else batches)) > 1 or (odd_rank and not whole)),
            f"the {case.layout} layout": case.layout not in self.layouts,
            "an empty axis": not claim.empty and any(0 in shape for shape in shapes),
            "a matrix that is not square": self.all_equal and len(set(sizes.values())) > 1,
            f"{len(case.shapes)} operands": len(case.shapes) not in self.counts,
        }
        objections |= dict.fromkeys(filter(None, misfits), True)
        for name, allowed in self.values.items():
            outside = not any(self.same_value(name, value, case.options[name]) for value in allowed)
            objections[f"{name}={case.written_options[name]!r}"] = outside
        return next((f"{what} is outside what it claims" for what, applies in objections.items() if applies), None)

    def admits(self, case: Case) -> bool:
        """Whether a built-in case is claimed, and is still of use now that it has been resized to fit."""
        if self.largest_step > 1 and case.shapes:
            if max(map(prod, case.shapes)) > max(MOST_ENTRIES, 32 * self.largest_step**2):
                return False
            if max(case.shapes[0][-2:], default=0) > case.family.largest:
                return False
        return self.objection(case) is None


def _nearest(wanted: Dimensions, extent: Extent) -> dict[int, int]:
    """For each wanted size, the nearest within the extent. Those that differ stay different where there is room."""
    counts, count = {0: 0}, 0
    for size in sorted(set(wanted) - {0}):
        count = counts[size] = max(-(-size // extent.step), count + 1)
    room = count if extent.most is None else extent.most // extent.step
    for size in sorted(counts, reverse=True)[:-1]:
        counts[size] = max(min(counts[size], room), 1)
        room = counts[size] - 1
    return {size: count * extent.step for size, count in counts.items()}
