"""The built-in cases of an operation that is known by its signature: each named axis is swept, alone and with the rest.

Such a kernel mostly gives a row to a warp or a block, so it goes wrong in the tail past 32, 128 or 1,024 entries.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

from workbench.cases.case import Case
from workbench.cases.families import families_of
from workbench.cases.layouts import STRIDED
from workbench.cases.planner import PAST_GRID_Y, Planner
from workbench.cases.scope import Dimensions
from workbench.core.arrays import Shape
from workbench.operations.operation import NoReference

SMALL = (7, 5, 6, 9, 4, 10)
UNEQUAL = (33, 67, 18, 35, 12, 9)
"""Sizes of the axes in turn. They differ, so that one axis cannot pass for another."""
TOGETHER = (1, 2, 3, 8, 16, 31, 32, 33, 64, 96, 128, 129)
ALONE = (1, 32, 33, 129, 257, 1024, 1025)
LONG_ROW = 4099
MORE_TOGETHER = (4, 5, 15, 17, 48, 63, 65, 127, 192, 256)
MORE_ALONE = (
    2,
    3,
    31,
    64,
    65,
    127,
    128,
    255,
    256,
    511,
    512,
    513,
    768,
    1023,
    2048,
    2049,
    4096,
    LONG_ROW,
    16_385,
    65_537,
)
MOST_ENTRIES = {False: 2**17, True: 2**20}
"""In one array, at the quick level and at the full one. A gradient costs a hundred calls of the reference."""
LARGEST_CLAIM_TRIED = 2**16


class AxisSweeps(Planner):
    @property
    def _count(self) -> int:
        return len(self.op.axes(self.op.defaults))

    def _alone(self, place: int, n: int) -> Dimensions:
        return tuple(n if other == place else size for other, size in enumerate(self.op.dimensions(SMALL)))

    def _sized(self, dimensions: Dimensions, batch: int, length: int, **how: Any) -> Case:
        """With no named axis, a kernel's loop runs over the batch, so that gets the `length`."""
        return self.case(dimensions, (batch if self._count else length,), **how)

    def lengths(self, together: Sequence[int], alone: Sequence[int]) -> Iterator[Case]:
        for n in together:
            yield self._sized((n,), 3 if n <= 33 else 2, n)
        for place, n in itertools.product(range(max(self._count, 1)), alone):
            yield self._sized(self._alone(place, n), 3 if n <= 33 else 2, n)

    def options(self, *sizes: Dimensions) -> Iterator[Case]:
        for options, dimensions in itertools.product(self.option_sets, sizes):
            yield self._sized(dimensions, 2, dimensions[0], options=options)

    def layouts(self, dimensions: Dimensions, layouts: Sequence[str] = STRIDED) -> Iterator[Case]:
        for layout in layouts:
            yield self.case(dimensions, (2, 3 if self._count else dimensions[0]), layout=layout)

    def broadcasts(self, dimensions: Dimensions, many: int) -> Iterator[Case]:
        places = range(len(self.op.operands))
        if len(places) < 2:
            return
        batches: list[list[Shape]] = [[() if place == shared else (many,) for place in places] for shared in places]
        batches.append([() if place else (many,) for place in places])  # as a layer's weights are shared
        batches.append([(3,) if place else (2, 1) for place in places])
        for each in batches:
            yield self.case(dimensions, each)

    def batches(self, first_dtype: bool) -> Iterator[Case]:
        """Several blocks, the last not full, with short rows and with those that need more than a warp."""
        yield self.case(SMALL, ())
        yield self.case(SMALL, (131,))
        yield self.case((33,), (37,))
        for place in range(self._count):
            yield self.case(self._alone(place, 129), (9,))
        if self.full or (first_dtype and not self.op.is_slow):
            yield self.case((2,), (PAST_GRID_Y,))

    def empty(self) -> Iterator[Case]:
        """A maximum of nothing has no value, so an empty axis is tried only if the reference takes it."""
        for case in (self.case(SMALL, (0,)), *(self.case(self._alone(place, 0)) for place in range(self._count))):
            try:
                self.op.require_reference(case.build()[0], case.options)
            except NoReference:
                continue
            yield case

    def families(self, dimensions: Dimensions, option_sets: Sequence[Mapping[str, Any] | None]) -> Iterator[Case]:
        for name, options in itertools.product(families_of(self.op, self.dtype), option_sets):
            if name != "random":
                yield self._sized(dimensions, 3, 10 * max(dimensions), family=name, options=options)

    def limits(self) -> Iterator[Case]:
        """The largest size that the claim names, for each axis."""
        for place, extent in enumerate(self.scope.extents()[: self._count]):
            if extent.most and extent.most <= LARGEST_CLAIM_TRIED:
                yield self.case(self._alone(place, extent.most), (2,))

    def standard(self, first_dtype: bool) -> Iterator[Case]:
        cases = [
            *self.lengths(TOGETHER, (*ALONE, *[LONG_ROW] * (self._count < 3))),
            *self.options(SMALL, UNEQUAL, (129,)),
            *self.layouts(SMALL),
            *self.layouts((64,), ["fortran", "sliced", "offset"]),  # a size at which loads are vectorised
            *self.broadcasts(SMALL, 70),
            *self.broadcasts(UNEQUAL, 2),
            *self.families(UNEQUAL, self.option_sets[:1]),
        ]
        for place in range(self._count):  # a running maximum is rescaled only where a row takes several passes
            if "large" in families_of(self.op, self.dtype):
                cases.append(self.case(self._alone(place, 1025), (2,), "large"))
                # A maximum loses nothing with a short tail, unless it lies there.
                cases.append(self.case(self._alone(place, LONG_ROW if self._count < 3 else 1025), (2,), "peak-last"))
        if self.full:
            cases += [*self.lengths(MORE_TOGETHER, MORE_ALONE), *self.layouts(UNEQUAL), *self.layouts((128,))]
            for dimensions in (SMALL, UNEQUAL, *(self._alone(place, 1025) for place in range(self._count))):
                cases += [*self.options(dimensions), *self.families(dimensions, self.option_sets)]
        if self.full and first_dtype and self.scope.supports.batch:
            cases.append(self.case(SMALL, layout="far"))
        # What a claim has enlarged is kept, or a kernel for large tiles alone would be left with no case.
        most = max(
            MOST_ENTRIES[self.full], 8 * max(map(prod, self.case(SMALL, (), options=self.option_sets[0]).shapes))
        )
        yield from (case for case in cases if _largest_array(case) <= most)
        yield from (case for case in (*self.batches(first_dtype), *self.limits()) if _largest_array(case) <= 8 * most)
        yield from self.empty()

    def at_sizes(self, orders: Sequence[int]) -> Iterator[Case]:
        for n in orders:
            yield from self.lengths([n], [n])
            yield from self.options((n,))
            yield from self.layouts((n,))
            yield from self.broadcasts((n,), 2)
            yield from self.families((n,), [None])


def _largest_array(case: Case) -> int:
    return max(prod(shape) for shape, _ in (*case.input_specs, *case.output_specs))
