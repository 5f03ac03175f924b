"""The entrywise judge of any function: how its reference responds when the inputs move as rounding would move them.

The reference is run in double precision. `allowance.py` makes the allowances from what is measured here.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import lift
from workbench.core.precision import NATIVE, Arithmetic
from workbench.operations.allowance import (
    LIMIT,
    SHORT_SUM,
    STEP,
    Allowance,
    Response,
    Rounding,
    difference,
    finite_part,
)
from workbench.operations.neighbourhoods import Neighbourhoods
from workbench.operations.ratios import Measure, quotient

Reference = Callable[..., Sequence[Any]]

MOST_CALLS = 15
"""Of the reference, for one verdict. Those that no probe needs go to random draws."""
WIDE = 4
"""How many steps away a jump is looked for."""
TINY = 2.0**-32
"""A relative step whose square is lost in double precision, so that a second difference is rounding noise alone."""
NEAR_INTEGER = 3
"""A rounded number moves by a few units, and the draws need not hit each of them."""
LEAST_FILL, STILL = 2.0**13, 0.01
"""A fill is at least as large as the −1e4 of half precision, and moves by less than this share of a step."""
MORE_LOOKS, CLOSE, RARE = 12, 30, 0.01
"""Up to this many more measurements, if the worst entry is within this factor of the limit and so few are over it."""


def measures_against(
    reference: Reference,
    inputs: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    arithmetic: Arithmetic,
    accuracy: float = 0.0,
    rng: np.random.Generator | None = None,
) -> list[Measure]:
    """A measure for each output, with a ratio for each entry.

    `reference(*inputs)` gets floating inputs in double precision, and returns a tuple of arrays like `outputs`.
    `accuracy` is a relative error that the implementation may add.
    """
    sensitivity = Sensitivity(reference, inputs, outputs, arithmetic, accuracy, rng)
    sensitivity.look_closer()
    names = [f"entrywise error of output {place}" for place in range(len(outputs))]
    return [
        sensitivity.allowance(place).measure(name if len(names) > 1 else "entrywise error")
        for place, name in enumerate(names)
    ]


class Sensitivity:
    """The reference's outputs and their response to rounding, from which any arithmetic's allowance follows.

    An input that is no floating array is handed to the reference as it is. `expected` holds its outputs at the
    inputs themselves, if it has been run there, and `calls` is how many more times it may be.
    """

    def __init__(
        self,
        reference: Reference,
        inputs: Sequence[Any],
        outputs: Sequence[np.ndarray],
        arithmetic: Arithmetic = NATIVE,
        accuracy: float = 0.0,
        rng: np.random.Generator | None = None,
        expected: Sequence[np.ndarray] | None = None,
        calls: int = MOST_CALLS - 1,
    ) -> None:
        self.outputs, self.arithmetic, self.accuracy = [np.asarray(y) for y in outputs], arithmetic, accuracy
        self._reference, self._rng = reference, rng or np.random.default_rng(0)
        self.inputs, self.dtype, self._calls_left = inputs, working_dtype(inputs, self.outputs), calls
        self._point = [lift(x) if _is_floating(x) else x for x in inputs]
        self._moving = _moving(self._point)
        with np.errstate(all="ignore"):
            given = reference(*_copies(self._point)) if expected is None else expected
            self.expected = [_lifted(y) for y in given]
            if (found := [y.shape for y in self.expected]) != (shapes := [y.shape for y in self.outputs]):
                raise ValueError(f"the reference's results have the shapes {found}, not {shapes}")
            self._rounding = Rounding(self.dtype, self._count_terms(), arithmetic)
            self._responses = self._respond()
            arrays = [self._point[place] for place in self._moving]
            pairs = zip(self.expected, self._responses, strict=True)
            self._near = [Neighbourhoods(y.shape, arrays, self._fills(y, response)) for y, response in pairs]

    def _fills(self, y: np.ndarray, response: Response) -> np.ndarray:
        """The entries that hold a mask's large constant, as attention's scores do."""
        size = abs(finite_part(y))
        return (size >= LEAST_FILL) & (response.spread < STILL * self._rounding.step * size)

    def _changes(self, move: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray] | None:
        """How each output changes when `move(x)` is added to each input. None if the reference refuses that."""
        point = _copies(self._point)
        for place in self._moving:
            x = point[place]
            point[place] = np.where(np.isfinite(x) & (x != 0), x + move(x), x)
        return self._changes_at(point)

    def _changes_at(self, point: Sequence[Any]) -> list[np.ndarray] | None:
        self._calls_left -= 1
        try:
            moved = [_lifted(y) for y in self._reference(*point)]
        except Exception:
            return None
        if [y.shape for y in moved] != [y.shape for y in self.expected]:
            return None
        # A step that leaves the domain says nothing of that entry.
        return [finite_part(difference(y, right)) for y, right in zip(moved, self.expected, strict=True)]

    def _signs(self, x: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Random numbers of about unit size. They are unequal, so that two equal terms never cancel."""
        parts = (rng or self._rng).uniform(-1, 1, (1 + dtypes.is_complex(x.dtype), *x.shape))
        parts += np.copysign(0.5, parts)
        return parts[0] if len(parts) == 1 else (parts[0] + 1j * parts[1]) / math.sqrt(2)

    def _both_ways(self, size: Callable[[np.ndarray], np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]] | None:
        """Each output's changes under one random step and under its opposite."""
        seed = self._rng.integers(2**63)

        def along(sign: int) -> list[np.ndarray] | None:
            rng = np.random.default_rng(seed)
            return self._changes(lambda x: sign * size(x) * self._signs(x, rng))

        forth, back = along(1), along(-1)
        return None if forth is None or back is None else list(zip(forth, back, strict=True))

    def _count_terms(self) -> float:
        """The length of the longest sum, at most. A long axis that is only a batch must not widen the allowance.

        A few entries of every line are moved. The share of results that notice shows how much of a line each sums.
        """
        arrays = [self._point[place] for place in self._moving]
        fewest = min((y.size for y in self.expected if y.size), default=1)
        longest = max((max((*x.shape, x.size // fewest)) for x in arrays), default=1)
        if longest <= 4 * SHORT_SUM:
            return max(longest, SHORT_SUM)
        period = max(max(x.shape, default=1) for x in arrays) // 4 or 1
        changes = self._changes(lambda x: 2.0**-12 * x * (sum(np.indices(x.shape, sparse=True)) % period == 0))
        if changes is None:
            return longest
        pairs = zip(changes, self.expected, strict=True)
        share = max((float((c != 0).sum() / ((finite_part(y) != 0).sum() or 1)) for c, y in pairs), default=1.0)
        return longest if share > 0.5 else max(2 * share * period, SHORT_SUM)

    def _respond(self) -> list[Response]:
        zeros = [np.zeros(y.shape) for y in self.expected]
        if not self._moving or not any(y.size for y in self.expected):
            return [Response(zero, zero, zero) for zero in zeros]

        def step(x: np.ndarray) -> np.ndarray:
            return STEP * self._rounding.total * abs(x) + self.arithmetic.input_error(x)

        draws = []
        if self.arithmetic.inputs:  # to cut digits off moves every entry toward zero, so those errors do not cancel
            draws.append(self._changes(lambda x: -x * quotient(self.arithmetic.input_error(x), abs(x))))
        wide, tiny = self._both_ways(lambda x: WIDE * step(x)), self._both_ways(lambda x: TINY * abs(x))
        # One call is kept back where it could explain an error: by flushed inputs, or by the reference's own.
        calls = self._calls_left - (self._has_subnormals() or dtypes.real_of(self.dtype) == dtypes.FLOAT32)
        draws += [self._changes(lambda x: step(x) * self._signs(x)) for _ in range(calls)]
        taken = [draw for draw in draws if draw is not None]

        responses = []
        for place, zero in enumerate(zeros):
            spread, jump, noise = zero if taken else zero + np.inf, zero, zero
            for draw in taken:
                spread = np.maximum(spread, abs(draw[place]))
            if wide:
                less, more = np.sort(np.abs(wide[place]), axis=0)
                is_jump = (more > 8 * less) | dtypes.is_integer(self.outputs[place].dtype)
                spread, jump = np.maximum(spread, less / WIDE), np.where(is_jump, more, 0)
            if tiny:
                noise = abs(tiny[place][0] + tiny[place][1]) / 2
            seen = [draw[place] for draw in taken] + list(wide[place] if wide else ())
            responses.append(Response(spread, jump, noise, reached=self._reached(place, seen)))
        return responses

    def _reached(self, place: int, changes: Sequence[np.ndarray]) -> np.ndarray | bool:
        """Whether the steps took each integer to what f gave, or to either side of that.

        Two indices may be nearly tied, and those between them are no better for it.
        """
        if not dtypes.is_integer(self.outputs[place].dtype):
            return False
        error = difference(self.outputs[place], self.expected[place])
        gaps = np.stack([-error, *(change - error for change in changes)])
        is_near = abs(gaps) <= NEAR_INTEGER
        return np.asarray((is_near & (gaps <= 0)).any(0) & (is_near & (gaps >= 0)).any(0) | is_near.all(0))

    def look_closer(self) -> None:
        """Measures again while a few entries are a little over the limit, at many more calls than `MOST_CALLS`.

        Among a hundred thousand short rows, some respond little to every draw, and show no noise, by chance.
        """
        for _ in range(MORE_LOOKS):
            over = [self.allowance(place).measure().ratios / LIMIT for place in range(len(self.outputs))]
            if not any(1 <= each.max(initial=0) < CLOSE and (each >= 1).mean() < RARE for each in over):
                return
            self._calls_left = MOST_CALLS // 2
            with np.errstate(all="ignore"):
                anew = [new._replace(noise=x) for new, x in zip(self._respond(), self._one_sided_noise(), strict=True)]
            self._responses = [Response(*map(np.maximum, *pair)) for pair in zip(self._responses, anew, strict=True)]

    def _one_sided_noise(self) -> list[np.ndarray]:
        """Around inputs with few digits, a sum rounds in opposite ways under opposite steps, which hides its noise."""
        seed = self._rng.integers(2**63)

        def along(times: int) -> list[np.ndarray] | None:
            rng = np.random.default_rng(seed)
            return self._changes(lambda x: times * ((x + TINY * abs(x) * self._signs(x, rng)) - x))

        once, twice = along(1), along(2)
        if once is None or twice is None:
            return [response.noise for response in self._responses]
        return [abs(far / 2 - near) for near, far in zip(once, twice, strict=True)]

    def allowance(self, place: int, arithmetic: Arithmetic | None = None, dtype: np.dtype | None = None) -> Allowance:
        """That of one output, as declared. For another precision, the response is taken to be linear in the step."""
        rounding = self._rounding if arithmetic is None else self._rounding._replace(arithmetic=arithmetic)
        rounding = rounding if dtype is None else rounding._replace(dtype=dtype)
        response = self._responses[place]
        response = response._replace(spread=response.spread * (rounding.step / self._rounding.step))
        if rounding.arithmetic.flushed_below and self._when_flushed:
            response = response._replace(flushing=abs(self._when_flushed[place]))
        return Allowance(
            self.outputs[place], self.expected[place], response, self._near[place], rounding, self.accuracy
        )

    def _is_subnormal(self, x: np.ndarray) -> np.ndarray:
        return (x != 0) & (abs(x) < dtypes.smallest_normal(self.dtype))

    def _has_subnormals(self) -> bool:
        return any(self._is_subnormal(self._point[place]).any() for place in self._moving)

    @cached_property
    def _when_flushed(self) -> list[np.ndarray] | None:
        return self._changes(lambda x: -x * self._is_subnormal(x)) if self._has_subnormals() else None

    def error_in_single(self, place: int) -> np.ndarray:
        """The reference's own error on float32 inputs: zero for other inputs, or if it refuses them."""
        return np.zeros(()) if self._in_single is None else abs(self._in_single[place])

    @cached_property
    def _in_single(self) -> list[np.ndarray] | None:
        if dtypes.real_of(self.dtype) != dtypes.FLOAT32 or self._has_subnormals():  # which take the last call
            return None
        return self._changes_at(_copies(self.inputs))


def working_dtype(inputs: Sequence[Any], outputs: Sequence[Any]) -> np.dtype:
    """The coarsest floating type among the inputs, or else among the outputs."""
    kinds = [x.dtype for x in inputs if _is_floating(x)] or [y.dtype for y in outputs if _is_floating(y)]
    return max(kinds, key=dtypes.eps, default=dtypes.FLOAT64)


def _is_floating(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in dtypes.FLOATING


def _moving(point: Sequence[Any]) -> list[int]:
    """The inputs that rounding can touch. Beside others, a mask or an array of labels stays exact."""
    floating = [place for place, x in enumerate(point) if _is_floating(x) and x.size]
    return [place for place in floating if not _is_mask(finite_part(point[place]))] or floating


def _is_mask(x: np.ndarray) -> bool:
    """Whether it holds only 0 and ±1, or only 0 and a fill."""
    fill = x.flat[abs(x).argmax()]
    return bool(
        np.isin(x, (-1, 0, 1)).all() or (abs(fill) >= LEAST_FILL and x.size > 1 and np.isin(x, (0, fill)).all())
    )


def _copies(point: Sequence[Any]) -> list[Any]:
    return [x.copy("K") if isinstance(x, np.ndarray) else x for x in point]


def _lifted(y: Any) -> np.ndarray:
    return np.asarray(lift(np.asarray(y)))
