"""Where the wrong entries of an array lie: in the last tile of an axis, in one row, in one item, or all over."""

import math
from typing import NamedTuple

import numpy as np

from workbench.checks.symptoms import first_marked

TILES = (256, 128, 64, 32, 16, 8, 4, 2)
SMALLEST_FIRST = 8
"""Errors that grow along an axis may pass their limit at index 2 or 4, with no tile behind that."""
BY_CHANCE = 1e-3
"""A pattern is told only if entries that were wrong at random would show it less often than this."""
MOST_LISTED = 3


class Span(NamedTuple):
    """The indices of one axis to which the wrong entries are confined."""

    axis: int
    extent: int
    indices: tuple[int, ...]

    @property
    def tile(self) -> int | None:
        """The size of the tile, if they fill most of the last one and that is a partial one."""
        for tile in TILES:
            rest = self.extent % tile
            if tile < self.extent and self.indices[0] >= self.extent - rest and 2 * len(self.indices) > rest:
                return tile
        return None

    @property
    def first_tile(self) -> int | None:
        """The size of the tile, if they fill most of what lies beyond the first one."""
        first = self.indices[0]
        is_filled = 2 * len(self.indices) > self.extent - first
        return first if first in TILES and first >= SMALLEST_FIRST and is_filled else None

    def in_words(self, rank: int) -> str:
        noun = "item" if self.axis < rank - 2 else "index" if rank == 1 else ("row", "column")[self.axis - rank + 2]
        nouns = "indices" if noun == "index" else f"{noun}s"
        first, last, count = self.indices[0], self.indices[-1], len(self.indices)
        whole = f"of {self.extent}" + (f" along axis {self.axis}" if noun == "item" and rank > 3 else "")
        if count == 1:
            return f"{noun} {first}{', the last' if last == self.extent - 1 else ''} {whole}"
        if self.tile:
            return f"the last tile, {nouns} {self.extent - self.extent % self.tile} to {self.extent - 1} {whole}"
        if count == last - first + 1:
            return f"{nouns} {first} to {last} {whole}"
        if count <= MOST_LISTED:
            return f"{nouns} {', '.join(map(str, self.indices[:-1]))} and {last} {whole}"
        if (step := math.gcd(*np.diff(self.indices))) > 1:
            return f"{nouns} that are {step} apart, from {first} to {last} {whole}"
        return f"{count} {nouns} from {first} to {last} {whole}"


class Location(NamedTuple):
    wrong: int
    shape: tuple[int, ...]
    first: tuple[int, ...]
    spans: tuple[Span, ...]

    @classmethod
    def of(cls, wrong: np.ndarray) -> "Location":
        count, spans = int(wrong.sum()), []
        for axis, extent in enumerate(wrong.shape if count else ()):
            indices = np.flatnonzero(wrong.any(tuple(other for other in range(wrong.ndim) if other != axis)))
            # Along an only axis each entry has an index of its own, so only a run or a stride is a pattern.
            is_regular = count > 1 and len(set(np.diff(indices))) <= 1
            ways = extent if is_regular else math.comb(extent, min(len(indices), MOST_LISTED))
            is_unlikely = math.log(ways) + count * math.log(len(indices) / extent) < math.log(BY_CHANCE)
            is_whole = count == wrong.size // extent * len(indices) and (is_regular or count > len(indices))
            is_sparse = count > 4 * len(indices) or is_regular
            if len(indices) < extent and (is_whole or (is_unlikely and is_sparse)):
                spans.append(Span(axis, extent, tuple(map(int, indices))))
        return cls(count, wrong.shape, first_marked(wrong) if count else (), tuple(spans))

    @property
    def tail(self) -> Span | None:
        """The span, if the wrong entries are confined to a partial last tile of a row or a column."""
        return next((span for span in self.spans[::-1] if span.tile and span.axis >= len(self.shape) - 2), None)

    @property
    def places(self) -> str:
        """Words for the pattern, if there is one."""
        spans = " and ".join(span.in_words(len(self.shape)) for span in self.spans)
        return f"all in {spans}" if spans else ""

    def __str__(self) -> str:
        total = math.prod(self.shape)
        if total == 1 or not self.wrong:
            return ""
        if self.wrong == total:
            return f"all {total:,} entries are wrong"
        if self.wrong == 1:
            return f"1 of {total:,} entries is wrong, at {self.first}"
        return f"{self.wrong:,} of {total:,} entries are wrong, {self.places or 'spread all over'}"
