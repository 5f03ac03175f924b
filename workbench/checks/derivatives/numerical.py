"""What finite differences show of one input's gradient, and how much rounding may blur it.

Where f treats the items along an input's leading axes apart, each is measured by itself, in the same calls.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.derivatives import ladder
from workbench.checks.derivatives.ladder import Slopes, norm
from workbench.checks.derivatives.loss import Loss, rms
from workbench.checks.derivatives.structure import is_mirrored, signs
from workbench.checks.derivatives.subject import is_floating
from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.operations.ratios import quotient

DIRECTIONS, SHAKES = 3, 6
MOST_ITEMS = 2**14
FEW_ENTRIES, SHORT_SUM = 4, 64
SHARPEST_BEND = 256
"""Curvature over slope is counted up to this, since it is infinite at a turning point."""
INSENSITIVE = 2.0**-8
"""If f changes by a smaller share than this of its input's relative step, it needs larger steps."""
NEARER = 16
"""f is also tried at its input over this, to tell whether it is saturated."""


class Sample(NamedTuple):
    """Slopes along several directions; each field of `slopes` has a row for each."""

    directions: Sequence[np.ndarray]
    slopes: Slopes

    def joined(self, other: "Sample") -> "Sample":
        rows = map(np.concatenate, zip(self.slopes, other.slopes, strict=True))
        return Sample([*self.directions, *other.directions], Slopes(*rows))

    def along(self, gradient: np.ndarray) -> np.ndarray:
        items = self.slopes.value.shape[1]
        products = (np.where(v == 0, 0, (gradient.conj() * v).real) for v in self.directions)
        return np.array([product.reshape(items, -1).sum(axis=1) for product in products])


def over_rows(x: np.ndarray) -> np.ndarray:
    """The root mean square over directions, so that no single lucky one decides."""
    return np.hypot.reduce(abs(x), axis=0) / len(x) ** 0.5


class NumericalGradient:
    def __init__(self, loss: Loss, place: int, structure: str | None, *, entrywise: bool = False) -> None:
        """`entrywise` steps each entry in proportion to itself, for an input whose entries differ much in size."""
        self.loss, self.place, self.structure, self.x = loss, place, structure, loss.point[place]
        self.entrywise, self.rank = entrywise, self._independent_axes()
        self.batch, self.items = self.x.shape[: self.rank], prod(self.x.shape[: self.rank])
        reach = rms(self.x, self.rank)
        reach = np.where(reach > 0, reach, rms(self.x) if rms(self.x) > 0 else 1)
        self._item_reach = reach.reshape(-1)
        if entrywise:
            sizes = np.fmax(abs(self.x), abs(self.x).swapaxes(-1, -2)) if is_mirrored(structure) else abs(self.x)
            reach = np.where(sizes > 0, sizes, np.min(sizes, where=sizes > 0, initial=reach.max()))
        # No step moves an infinite entry, so where f is finite all the same, as under a mask, its gradient is zero.
        self.reach = np.where(np.isfinite(self.x) | loss.all_finite, reach, 0)
        self._lone_entries = self.x.size // self.items < FEW_ENTRIES
        self.magnitude, self.saturated = self._magnitude()
        self._unit = np.where(self.magnitude > 0, self.magnitude, self.magnitude.max() or 1)
        """Terms are counted in this, so that their squares stay in range."""
        self._step_headroom = self._headroom()
        self.sample = self.sample_along([self.direction() for _ in range(DIRECTIONS)])
        self.size = over_rows(np.nan_to_num(self.sample.slopes.size))
        self.amplification = np.ones(self.items)
        self.sensitivity = self._sensitivity(SHAKES)

    def direction(self) -> np.ndarray:
        return self.reach * signs(self.loss.rng, self.x, self.structure)

    def _magnitude(self) -> tuple[np.ndarray, np.ndarray]:
        """The size of each item's terms, which sets their rounding, and whether f is saturated there.

        A tail such as 1 + erf(x), or a confident cross-entropy, is what is left of a cancellation between terms of the
        size that f has nearer the origin.
        """
        loss, point = self.loss, self.loss.point
        nearer = loss.values((*point[: self.place], np.asarray(self.x / NEARER), *point[self.place + 1 :]))
        own, further_in = (
            np.nan_to_num(rms(loss.magnitudes(outputs, self.items), 1)[:, 0], posinf=0)
            for outputs in (loss.centre, nearer or loss.centre)
        )
        saturated = further_in > NEARER**2.5 * own
        terms = sum(y.size for y in loss.centre) / self.items
        return np.where(saturated, further_in, own) * terms**0.5, saturated

    def _spread(self, per_item: np.ndarray) -> np.ndarray:
        return per_item.reshape(self.batch + (1,) * (self.x.ndim - self.rank))

    def _values(self, step: Any, point: Sequence[Any] | None = None) -> list[np.ndarray] | None:
        point = self.loss.point if point is None else point
        return self.loss.values((*point[: self.place], np.asarray(point[self.place] + step), *point[self.place + 1 :]))

    def _change(self, step: Any, point: Sequence[Any] | None = None) -> np.ndarray:
        return self.loss.terms(self._values(step, point), self.items) / self._unit[:, None]

    def _independent_axes(self) -> int:
        shape, rank = self.x.shape, 0
        while (
            rank < len(shape) - 2 * (self.structure is not None)
            and prod(shape[: rank + 1]) <= MOST_ITEMS
            and all(y.shape[: rank + 1] == shape[: rank + 1] for y in self.loss.centre)
            and self._is_independent(rank)
        ):
            rank += 1
        return rank

    def _is_independent(self, axis: int) -> bool:
        """Any two indices differ in some bit, so moving those with and without each bit tries every pair."""
        x, eps = self.x, self.loss.working_eps
        count, move = x.shape[axis], signs(self.loss.rng, x, self.structure)
        # The largest step that f can take, since a weak coupling shows least under a small one.
        steps = [rms(x) / 8 or 1, rms(x, axis + 1) * eps**0.5, rms(x, axis + 1) * eps**0.8]
        for bit in range((count - 1).bit_length()):
            for side in (0, 1):
                moved = (np.arange(count) >> bit) % 2 == side
                mask = moved.reshape((count,) + (1,) * (x.ndim - axis - 1))
                while steps and (outputs := self._values(steps[0] * mask * move)) is None:
                    del steps[0]
                if not steps or not all(
                    np.array_equal(y.compress(~moved, axis), centre.compress(~moved, axis), equal_nan=True)
                    for y, centre in zip(outputs or (), self.loss.centre, strict=True)
                ):
                    return False
        return True

    def _headroom(self) -> np.ndarray:
        """Steps are relative to the input, but f may not notice those: exp near 0. Then they may grow towards 1."""
        if not (small := self._item_reach < ladder.FIRST_STEP).any():
            return np.ones(self.items)
        step = ladder.FIRST_STEP
        insensitive = norm(self._change(step * self.direction())) <= step * INSENSITIVE * self.magnitude / self._unit
        fours = np.minimum(np.floor(-np.log2(self._item_reach) / 2), 20)
        return np.where(small & insensitive, 4.0**fours, 1)

    def sample_along(self, directions: Sequence[np.ndarray]) -> Sample:
        def changes(v: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            return lambda steps: self._change(self._spread(steps) * v)

        rows = [
            ladder.choose(
                ladder.descend(changes(v), self.magnitude / self._unit, self._step_headroom, self.loss.working_eps),
                self.magnitude / self._unit,
                self.loss.working_eps,
            )
            for v in directions
        ]
        slopes = Slopes(*map(np.array, zip(*rows, strict=True)))
        in_units = ("value", "error", "finest_value", "finest_error", "size")
        return Sample(directions, slopes._replace(**{name: getattr(slopes, name) * self._unit for name in in_units}))

    def _shaken(self) -> list[Any]:
        """The inputs, each moved by a rounding error: in norm, as factorisations err. Only x has its zeros moved."""
        loss, point = self.loss, []
        for place, x in enumerate(loss.point):
            if place == self.place:
                x = x + loss.eps * np.maximum(self.reach, np.nan_to_num(abs(x), posinf=0)) * signs(
                    loss.rng, x, self.structure
                )
            elif is_floating(x):
                sizes = np.maximum(
                    np.nan_to_num(abs(x), posinf=0),
                    rms(x, max(x.ndim - 2, 0)) if x.ndim > 1 and not self.entrywise else 0,
                )
                x = x + loss.eps * sizes * (x != 0) * signs(loss.rng, x)
            point.append(np.asarray(x) if isinstance(x, np.generic) else x)
        return point

    def _sensitivity(self, shakes: int) -> np.ndarray:
        """How the slopes move under rounding. If f has no better precision than its own, their noise covers that."""
        loss, slopes = self.loss, self.sample.slopes
        if loss.eps <= loss.working_eps and loss.reference is None:
            return np.zeros(self.items)
        drifts, responses = [], []
        for v, step in zip(self.sample.directions, slopes.step, strict=True):
            move = self._spread(step) * v
            rise = self._change(move) - self._change(-move)
            for _ in range(shakes // DIRECTIONS):
                point = self._shaken()
                drifts.append(norm(self._change(move, point) - self._change(-move, point) - rise) / (2 * step))
                responses.append(norm(self._change(0, point)))
        # An algorithm that errs more than rounding its input explains may do so in its gradient too.
        own = [lift(loss.outputs[place]) for place in loss.floating]
        own_error = norm(loss.terms(own, self.items) / self._unit[:, None])
        explained = over_rows(np.array(responses)) + loss.eps * self.magnitude / self._unit
        self.amplification = np.maximum(1, np.nan_to_num(quotient(own_error, explained), nan=np.inf))
        return np.nan_to_num(over_rows(np.array(drifts)), nan=np.inf) * self._unit

    def shake_again(self) -> None:
        """Before a close verdict, since a few draws can all be small by luck."""
        self.sensitivity = np.maximum(self.sensitivity, self._sensitivity(4 * SHAKES))

    def rounding(self, got: np.ndarray) -> np.ndarray:
        """The error along a direction that a right gradient may have, for each item."""
        loss, per_item = self.loss, self.x.size // self.items
        terms = max(sum(y.size for y in loss.centre) / self.x.size, *self.x.shape[self.rank :], 1)
        growth = 1 if loss.dtype in dtypes.HALF else max(1, (terms / SHORT_SUM) ** 0.5)
        size = np.fmax(self.size, self.weighed(got))
        if self._lone_entries:
            others = np.minimum(np.median(self.size / self._item_reach) * self._item_reach, np.median(self.size))
            size = np.maximum(size, others)
        # A rule that starts from the rounded outputs, as 1 − y² does, errs by their ε over f's length scale.
        bend = over_rows(np.minimum(self.sample.slopes.bend, SHARPEST_BEND))
        cancellation = self.magnitude * bend if loss.eps > loss.working_eps or loss.eps < 1e-10 else 0
        underflow = dtypes.smallest_normal(loss.dtype) * self._item_reach * per_item**0.5 * (self.size > 0)
        underflow = underflow * (loss.eps if loss.dtype in dtypes.HALF else 1)
        return self.amplification * (self.sensitivity + loss.eps * (growth * size + cancellation)) + underflow

    def weighed(self, gradient: np.ndarray) -> np.ndarray:
        """The typical size of its product with a direction."""
        return (rms(gradient * self.reach, self.rank) * (self.x.size / self.items) ** 0.5).reshape(-1)

    def typical(self, sizes: np.ndarray) -> np.ndarray:
        """Each item's size, or that of the others if it is more: a vanishing gradient cannot be judged by itself."""
        if self._lone_entries:
            return np.maximum(sizes, rms(sizes).item())
        known = (sizes > 0) & (self.magnitude > 0) & ~self.saturated
        return (
            np.maximum(sizes, np.median(sizes[known] / self.magnitude[known]) * self.magnitude)
            if known.any()
            else sizes
        )
