"""The built-in cases of an operation: sweeps over sizes, options, layouts, batches and matrix families."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from workbench.cases.case import Case
from workbench.cases.families import families_for
from workbench.cases.scope import Dimensions, Scope
from workbench.core import dtypes
from workbench.core.arrays import Shape
from workbench.operations.operation import Operation
from workbench.operations.products import LONG_SUM

Level = Literal["quick", "full"]

# Either side of each size class and tile, with one right-hand side and with many.
SIZES: list[Dimensions] = [
    *[(1, 1, 1), (2, 3, 2), (4, 4, 7), (5, 3, 1), (8, 8, 8), (13, 9, 2), (16, 16, 11)],
    *[(17, 20, 3), (31, 33, 1), (32, 32, 32), (33, 31, 1), (65, 33, 67)],
]
MORE_SIZES: list[Dimensions] = [
    *[(n, n + 1, sides) for n in (3, 7, 9, 15, 24, 32) for sides in (1, n, 130)],
    *[(64, 64, 64), (97, 130, 5), (130, 97, 70), (260, 3, 2)],
]
SMALL, TALL, ABOVE_REGISTERS = (3, 5, 2), (5, 3, 4), (34, 35, 5)
STRIDED = ("fortran", "column-major", "batch-swapped", "sliced", "reversed", "zero-stride", "offset")
PAST_GRID_Y = 70_000
WIDEST = 600_000
LARGEST_CLAIM_TRIED = 512


def option_sets(op: Operation, dtype: np.dtype, scope: Scope | None = None) -> list[dict[str, Any]]:
    """Every combination of the exhaustive options; the others take their samples in turn."""
    samples = {name: (scope or Scope(op)).samples(name, dtype) for name in op.options}
    if not all(samples.values()):
        return []
    exhaustive = [name for name, option in op.options.items() if option.exhaustive]
    combinations = list(itertools.product(*(samples[name] for name in exhaustive)))
    sets = []
    for turn in range(max([len(combinations), *map(len, samples.values())])):
        # The extra terms keep a scalar from moving in step with a flag.
        options = {
            name: values[(turn + turn // len(values) + turn // 4 * 3) % len(values)] for name, values in samples.items()
        }
        if turn < max(map(len, samples.values()), default=0):
            options = {name: values[turn % len(values)] for name, values in samples.items()}
        options |= zip(exhaustive, combinations[turn % len(combinations)], strict=True)
        try:
            op.parse_options(options, dtype)
        except ValueError:
            continue  # a combination that the operation refuses
        sets.append(options)
    return sets


class Planner:
    def __init__(self, op: Operation, dtype: np.dtype, level: Level, seed: int, scope: Scope | None = None) -> None:
        self.op, self.dtype, self.full, self.seed = op, dtype, level == "full", seed
        self.scope = scope or Scope(op)
        self.option_sets = option_sets(op, dtype, scope)
        # Each sweep meets the options in turn, and from another start for each dtype.
        self._turn = dtypes.ALL.index(dtype) * 5

    def case(
        self,
        dimensions: Dimensions,
        batch: Shape | Sequence[Shape] = (3,),
        family: str = "random",
        layout: str = "contiguous",
        options: Mapping[str, Any] | None = None,
    ) -> Case:
        """`batch` is a tuple for all the operands, or a list with one for each."""
        if options is None:
            self._turn += 11  # shares no factor with the number of option sets
            options = self.option_sets[self._turn % len(self.option_sets)]
        cores = self.op.core_shapes(*self.scope.dimensions(dimensions), self.op.parse_options(options, self.dtype))
        layout = layout if layout in self.scope.layouts else "contiguous"
        batches: Any = batch if isinstance(batch, list) else [batch] * len(cores)
        shapes = tuple(leading + core for leading, core in zip(self.scope.batches(batches), cores, strict=True))
        return Case(self.op, self.dtype, shapes[: max(self.scope.counts)], family, layout, options, self.seed)

    def sizes(self, sizes: Sequence[Dimensions]) -> Iterator[Case]:
        for dimensions in sizes:
            yield self.case(dimensions, (3,) if dimensions[0] <= 16 else (2,))

    def options(self, *sizes: Dimensions) -> Iterator[Case]:
        for options, dimensions in itertools.product(self.option_sets, sizes):
            case = self.case(dimensions, (2,), options=options)
            yield case
            masks = self.op.unread(case.shapes, case.options).values()
            if any(map(np.any, masks)) and not dtypes.is_integer(self.dtype):
                yield self.case(dimensions, (2,), "poisoned", options=options)

    def layouts(self, dimensions: Dimensions, layouts: Sequence[str] = STRIDED) -> Iterator[Case]:
        for layout in layouts:
            yield self.case(dimensions, (2, 3) if dimensions[0] <= 32 else (2, 2), layout=layout)
        if self.op.takes_lists:
            yield self.case(dimensions, layout="list")
            yield self.case(dimensions, [(3,), (), (2, 1)], layout="list")

    def broadcasts(self, dimensions: Dimensions, many: int) -> Iterator[Case]:
        # Pivots mostly go with the factors before them.
        owners = list(itertools.accumulate(operand.role != "pivots" for operand in self.op.operands))
        if len(set(owners)) < len(owners):
            for shared in range(2):
                yield self.case(dimensions, [() if place == shared else (2,) for place in range(len(owners))])
        if len(set(owners)) < 2:
            return
        for chosen in sorted(set(owners)):
            yield self.case(dimensions, [() if owner == chosen else (many,) for owner in owners])
        yield self.case(dimensions, [(2, 1) if owner == 1 else (3,) for owner in owners])
        yield self.case(dimensions, [(1,) if owner == 1 else (0,) for owner in owners])

    def edges(self) -> Iterator[Case]:
        yield self.case(SMALL, ())
        yield self.case(SMALL, (0,))
        yield self.case(SMALL, (131,))  # more than one block, the last not full
        for dimensions in ((0, 3, 2), (3, 0, 2), (3, 3, 0)):
            case = self.case(dimensions)
            if any(0 in shape for shape in case.shapes):
                yield case
        for shapes, family, options in self.op.special_cases(self.dtype):
            yield Case(self.op, self.dtype, shapes, family, "contiguous", {**self.op.defaults, **options}, self.seed)

    def limits(self) -> Iterator[Case]:
        """What a narrow claim would lose with the special cases, and the largest size that it names."""
        claim = self.scope.supports
        if self.op.structure == "product" and (self.scope.values or claim.multiple_of > 1):
            for family in ("ones", "positive"):
                yield self.case((2, LONG_SUM, 3), (), family, options=self.scope.defaults)
        if claim.max_size is not None and claim.max_size <= LARGEST_CLAIM_TRIED:
            yield self.case((claim.max_size,) * 3, (1,))

    def families(self, orders: Sequence[int]) -> Iterator[Case]:
        for name, family in families_for(self.op.structure, self.dtype).items():
            for n in orders:
                if name in ("random", "poisoned") or (family.broken and n < 2):
                    continue
                n = min(n, family.largest)
                case = self.case((n, n, 1 + self._turn % 3), (3,) if family.broken else (2,), name)
                # A unit diagonal would hide the zero that makes a triangle singular.
                hides = family.broken and np.diagonal(self.op.unread(case.shapes, case.options).get(0, [[False]])).any()
                yield self.case((n, n, 2), family=name, options=self.scope.defaults) if hides else case

    def large(self, first_dtype: bool) -> Iterator[Case]:
        """Index arithmetic is the same in every dtype, so the costliest cases are tried in one."""
        if self.full or first_dtype:
            yield self.case((2, 2, 1), (PAST_GRID_Y,))
        if self.full and first_dtype:
            yield self.case(SMALL, layout="far")
            yield self.case(ABOVE_REGISTERS, layout="far")
        if self.op.core_shapes(2, 2, 1, self.op.defaults) != self.op.core_shapes(2, 2, 2, self.op.defaults):
            yield self.case((2, 2, 1100), (2,))
            if self.full:
                yield self.case((2, 2, WIDEST), (), options=self.scope.defaults)

    def standard(self, first_dtype: bool) -> Iterator[Case]:
        has_size_classes = self.op.structure != "data"
        yield from self.sizes(SIZES)
        yield from self.options(SMALL)
        yield from self.layouts(SMALL)
        yield from self.broadcasts(SMALL, 70)
        yield from self.edges()
        yield from self.limits()
        yield from self.families([6, (19, 34)[dtypes.ALL.index(self.dtype) in (0, 3)]] if self.op.can_fail else [6])
        yield from self.large(first_dtype)
        if has_size_classes:
            yield from self.layouts(ABOVE_REGISTERS, ["fortran", "sliced"])
            yield from self.broadcasts(ABOVE_REGISTERS, 2)
        else:
            yield from self.options(TALL)
        if self.full:
            yield from self.sizes(MORE_SIZES)
            yield from self.options(TALL, (20, 12, 9), ABOVE_REGISTERS)
            for dimensions in ((7, 6, 1), (12, 16, 9), (20, 32, 1), ABOVE_REGISTERS):
                yield from self.layouts(dimensions)
            yield from self.families([2, 3, 11, 19, 32, 34, 65])

    def at_sizes(self, orders: Sequence[int]) -> Iterator[Case]:
        for n in orders:
            yield from self.sizes([(n, n, 1), (n, n, n)])
            yield from self.options((n, n, 2))
            yield from self.layouts((n, n, 2))
            yield from self.broadcasts((n, n, 2), 2)
            yield from self.families([n])


def builtin_cases(
    op: Operation,
    kinds: Sequence[np.dtype],
    level: Level,
    seed: int,
    sizes: Sequence[int] | None = None,
    scope: Scope | None = None,
) -> list[Case]:
    cases: list[Case] = []
    for dtype in kinds:
        planner = Planner(op, dtype, level, seed, scope)
        if not planner.option_sets:
            continue
        if not op.operands:  # the options say it all
            cases += [*planner.options(SMALL), *planner.edges()]
        else:
            cases += planner.standard(dtype == kinds[0]) if sizes is None else planner.at_sizes(sizes)
    return [case for case in {case.id: case for case in cases}.values() if scope is None or scope.admits(case)]
