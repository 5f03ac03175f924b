"""Cases that differ from one another in a single respect, for shrinking a failure and finding what it depends on."""

import itertools
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from workbench.cases.case import Case
from workbench.cases.scope import Dimensions, Scope
from workbench.core.arrays import Shape

MOST_ENTRIES = 2**16
ORDINARY = (3,)
"""The dimensions of an operation with no named axis. They shape nothing, and must only not look degenerate."""


class Change(NamedTuple):
    """What to set in any case. A field that is None is left as it is."""

    dimensions: Dimensions | None = None
    batch: Shape | None = None
    family: str | None = None
    layout: str | None = None
    options: Mapping[str, Any] | None = None

    @classmethod
    def between(cls, old: "CaseSpec", new: "CaseSpec") -> "Change":
        return cls(
            new.dimensions if new.dimensions != old.dimensions else None,
            new.batches[0] if new.batches != old.batches else None,
            new.family if new.family != old.family else None,
            new.layout if new.layout != old.layout else None,
            {name: value for name, value in new.options.items() if value != old.options[name]},
        )


class CaseSpec(NamedTuple):
    """A case by its parts. `dimensions` is None for a special case, whose shapes are its own."""

    origin: Case
    dimensions: Dimensions | None
    batches: tuple[Shape, ...]
    family: str
    layout: str
    options: Mapping[str, Any]

    @classmethod
    def of(cls, case: Case) -> "CaseSpec":
        op, shapes = case.op, case.shapes
        if op.structure == "general":
            named = op.dimensions(tuple(op.sizes(shapes, case.options).values()) or ORDINARY)
            batches = tuple(op.batches(shapes, case.options))
            return cls(case, named, batches, case.family_name, case.layout, case.written_options)
        sizes = sorted({1, *(n for shape in shapes for n in shape[-2:])})
        for sides in sizes if shapes and len(shapes[0]) >= 2 else []:
            dimensions = shapes[0][-2], shapes[0][-1], sides
            pairs = list(zip(shapes, op.core_shapes(*dimensions, case.options), strict=False))
            if all(shape[max(len(shape) - len(core), 0) :] == core for shape, core in pairs):
                batches = tuple(shape[: len(shape) - len(core)] for shape, core in pairs)
                return cls(case, dimensions, batches, case.family_name, case.layout, case.written_options)
        return cls(
            case, None, tuple(op.batches(shapes, case.options)), case.family_name, case.layout, case.written_options
        )

    @property
    def key(self) -> str:
        """Two specs with one key make the same case."""
        return repr((self.dimensions, self.batches, self.family, self.layout, self.options))

    @property
    def is_empty(self) -> bool:
        return any(0 in shape for shape in self.origin.shapes)

    @property
    def is_plain(self) -> bool:
        return (self.family, self.layout) == ("random", "contiguous")

    @property
    def broadcasts(self) -> bool:
        return len(set(self.batches if self.dimensions else self.origin.shapes)) > 1 and (
            self.dimensions is not None or len(set(self.batches)) > 1 or self.origin.op.operands[0].rank is None
        )

    def with_batch(self, batch: Shape) -> "CaseSpec":
        return self._replace(batches=(batch,) * len(self.batches))

    def changed(self, *changes: Change) -> "CaseSpec":
        """The family "real" takes the imaginary parts from the options too."""
        spec = self
        for change in changes:
            options = {**spec.options, **(change.options or {})}
            if change.family == "real":
                options = {name: x.real if isinstance(x, complex) else x for name, x in options.items()}
            spec = spec if change.batch is None else spec.with_batch(change.batch)
            spec = spec._replace(
                dimensions=change.dimensions or spec.dimensions,
                family=change.family or spec.family,
                layout=change.layout or spec.layout,
                options=options,
            )
        return spec

    def case(self, scope: Scope) -> Case | None:
        """The case that it describes. None if there is no such case, or it is not claimed."""
        origin, op = self.origin, self.origin.op
        try:
            if self.dimensions is None:
                own = op.batches(origin.shapes, origin.options)
                cores = tuple(shape[len(batch) :] for shape, batch in zip(origin.shapes, own, strict=True))
            else:
                cores = op.cores(self.dimensions, op.parse_options(self.options, origin.dtype))
            shapes = tuple(itertools.starmap(tuple.__add__, zip(self.batches, cores, strict=False)))
            case = Case(op, origin.dtype, shapes, self.family, self.layout, self.options, origin.seed)
            case.validate()
        except (ValueError, TypeError):
            return None
        too_small = case.family.broken and shapes[0][-1] < 2
        too_large = _entries(case) > max(_entries(origin), MOST_ENTRIES)  # a long batch at a larger size
        return case if scope.admits(case) and not too_small and not too_large else None


def _entries(case: Case) -> int:
    return sum(map(prod, case.shapes))
