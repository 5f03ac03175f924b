"""How far a right implementation may be from a reference, entry by entry, for any function.

The allowance is measured: the reference is run in double precision on inputs that are moved as rounding would move
them. docs/check.md derives each term. ε is `finfo.eps` and u = ε/2.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.core.precision import NATIVE, Arithmetic, Format
from workbench.operations.neighbourhoods import Neighbourhoods
from workbench.operations.ratios import Measure, quotient

Reference = Callable[..., Sequence[Any]]

LIMIT = 4.0
DRAWS = 7
"""With the exact call and the probes of `Sensitivity`, the reference is called at most 14 times."""
STEP = 2
"""An input moves by about this many rounding errors, so the draws' largest change is about `LIMIT` typical ones."""
MARGIN = 1.25
"""A result on the other side of a jump errs by the whole change that was seen, and must still be under the limit."""
WIDE = 4
"""How many steps away a jump is looked for."""
TINY = 2.0**-32
"""A relative step whose square is lost in double precision, so that a second difference is rounding noise alone."""
NOISIEST = 2.0**-36
"""More noise than this, relative to the result, is a kink or a step in single precision, and is not scaled up."""
SHORT_SUM = 16
"""Any result may take as many operations as a sum of this length."""
FEWEST_IN_A_ROW = 8
"""Fewer entries may all be near zero by chance."""
CANCELLED = 1e-3
"""A row this far below its allowance is a zero that cancellation leaves, and has no digits to get right."""
UNSEEN_JUMPS = 0.1
"""The draws miss a few of the jumps that lie within rounding's reach: up to this share of those that they find."""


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
    return [sensitivity.measure(place) for place in range(len(outputs))]


class Response(NamedTuple):
    """How one of the reference's outputs changes when the inputs move."""

    spread: np.ndarray
    """The largest change under steps the size of rounding errors. It is infinite if no step could be taken."""
    jump: np.ndarray
    """The height of a discontinuity within a few steps, or zero."""
    noise: np.ndarray
    """One sample of the reference's own rounding error."""


class Sensitivity:
    """The reference's outputs and their response to rounding, from which any arithmetic's allowance follows.

    An input that is no floating array is handed to the reference as it is. `expected` saves the first call.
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
    ) -> None:
        self.outputs, self.arithmetic, self.accuracy = [np.asarray(y) for y in outputs], arithmetic, accuracy
        self._reference, self._rng = reference, rng or np.random.default_rng(0)
        self.dtype = working_dtype(inputs, self.outputs)
        self._point = [lift(x) if _is_floating(x) else x for x in inputs]
        self._moving = _moving(self._point)
        with np.errstate(all="ignore"):
            given = reference(*_copies(self._point)) if expected is None else expected
            self.expected = [_lifted(y) for y in given]
            if (found := [y.shape for y in self.expected]) != (shapes := [y.shape for y in self.outputs]):
                raise ValueError(f"the reference's results have the shapes {found}, not {shapes}")
            self.terms = self._count_terms()
            self._responses = self._respond()
            arrays = [self._point[place] for place in self._moving]
            self._near = [Neighbourhoods(y.shape, arrays) for y in self.expected]

    def changes(self, move: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray] | None:
        """How each output changes when `move(x)` is added to each input. None if the reference refuses that."""
        point = _copies(self._point)
        for place in self._moving:
            x = point[place]
            point[place] = np.where(np.isfinite(x) & (x != 0), x + move(x), x)
        try:
            moved = [_lifted(y) for y in self._reference(*point)]
        except Exception:
            return None
        if [y.shape for y in moved] != [y.shape for y in self.expected]:
            return None
        # A step that leaves the domain says nothing of that entry.
        return [_finite(_difference(y, right)) for y, right in zip(moved, self.expected, strict=True)]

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
            return self.changes(lambda x: sign * size(x) * self._signs(x, rng))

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
        changes = self.changes(lambda x: 2.0**-12 * x * (sum(np.indices(x.shape, sparse=True)) % period == 0))
        if changes is None:
            return longest
        pairs = zip(changes, self.expected, strict=True)
        share = max((float((c != 0).sum() / ((_finite(y) != 0).sum() or 1)) for c, y in pairs), default=1.0)
        return longest if share > 0.5 else max(2 * share * period, SHORT_SUM)

    def _summing(self, arithmetic: Arithmetic) -> float:
        """The relative error of a sum, whose rounding errors add up like a random walk."""
        return self._accumulator(arithmetic).eps / 2 * math.sqrt(self.terms) / 2

    def _accumulator(self, arithmetic: Arithmetic) -> Format:
        return arithmetic.accumulator or Format.of(dtypes.arithmetic(self.dtype))

    def _rounding(self, arithmetic: Arithmetic) -> float:
        return dtypes.eps(self.dtype) / 2 + self._summing(arithmetic)

    def _respond(self) -> list[Response]:
        zeros = [np.zeros(y.shape) for y in self.expected]
        if not self._moving or not any(y.size for y in self.expected):
            return [Response(zero, zero, zero) for zero in zeros]

        def step(x: np.ndarray) -> np.ndarray:
            return STEP * self._rounding(self.arithmetic) * abs(x) + self.arithmetic.input_error(x)

        draws = [self.changes(lambda x: step(x) * self._signs(x)) for _ in range(DRAWS)]
        if self.arithmetic.inputs or self.arithmetic.flushed_below:
            # Cutting digits off and flushing move every entry toward zero, so their errors do not cancel.
            draws.append(self.changes(lambda x: -x * quotient(self.arithmetic.input_error(x), abs(x))))
        taken = [draw for draw in draws if draw is not None]
        wide, tiny = self._both_ways(lambda x: WIDE * step(x)), self._both_ways(lambda x: TINY * abs(x))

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
            responses.append(Response(spread, jump, noise))
        return responses

    def _spread(self, place: int, arithmetic: Arithmetic) -> np.ndarray:
        """For another arithmetic than the declared one, the response is taken to be linear in the step."""
        steps = [STEP * self._rounding(a) + (a.inputs.eps if a.inputs else 0) for a in (arithmetic, self.arithmetic)]
        return self._responses[place].spread * (steps[0] / steps[1])

    def _plain_tolerance(self, place: int, arithmetic: Arithmetic) -> np.ndarray:
        """The part that a well-conditioned function gets too: for rounding the result and the sums that make it."""
        size, dtype = abs(_finite(self.expected[place])), self.outputs[place].dtype
        if dtypes.is_integer(dtype):
            return np.zeros(size.shape)
        # A small entry may be what is left of terms the size of its neighbours, as in 1 + erf(x).
        near, own, accumulator = self._near[place].mean(size), Format.of(dtype), self._accumulator(arithmetic)
        relative = LIMIT * max(self._rounding(arithmetic), 0 if arithmetic.output else own.eps / 2) * (size + near)
        underflow = 2 * own.eps * own.smallest_normal + self.terms * accumulator.eps * accumulator.smallest_normal
        declared = MARGIN * arithmetic.output_error(size) + math.sqrt(self.terms) * arithmetic.flushed_below
        # Intermediate results are operands too, as the weights of an attention are.
        declared = declared + (arithmetic.inputs.eps * (size + near) if arithmetic.inputs else 0)
        return relative + underflow + declared + self.accuracy * (size + LIMIT * near)

    def tolerance(self, place: int, arithmetic: Arithmetic | None = None) -> np.ndarray:
        """The error at which each entry of an output fails: `LIMIT` allowances. By default as it was declared."""
        arithmetic = self.arithmetic if arithmetic is None else arithmetic
        (_, jump, noise), near, spread = self._responses[place], self._near[place], self._spread(place, arithmetic)
        if dtypes.is_integer(self.outputs[place].dtype):
            return np.maximum(self._responses[place].spread, jump) + 0.5
        with np.errstate(all="ignore"):
            # The reference's formula may lose digits that the function does not, and so may any copy of that formula.
            size = abs(_finite(self.expected[place])) + spread / (STEP * self._rounding(arithmetic))
            is_rounding = (noise <= NOISIEST * (size + near.mean(size))).all()
            scale = dtypes.eps(dtypes.arithmetic(self.dtype)) / dtypes.eps(dtypes.FLOAT64) if is_rounding else 1
            formula = LIMIT * scale * (noise + near.mean(noise))
            # A factorisation or a transform is stable in norm only: it spreads each entry's error over the others.
            mixed = near.mean(spread) * self._summing(NATIVE) / self._rounding(arithmetic)
            return MARGIN * np.maximum(spread, jump) + mixed + formula + self._plain_tolerance(place, arithmetic)

    def errors(self, place: int) -> np.ndarray:
        """Infinite where only one side is finite, or two infinities differ. Zero where the reference gives NaN."""
        got, right = _lifted(self.outputs[place]), self.expected[place]
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(abs(_difference(got, right)), nan=np.inf, posinf=np.inf)
            agree = (got == right) | np.isnan(right)
            if dtypes.is_complex(right.dtype):  # libraries differ in the parts of a complex infinity
                agree |= np.isinf(right) & ~np.isfinite(got)
            if not dtypes.is_integer(dtype := self.outputs[place].dtype):
                # A result within rounding of the type's largest number may overflow.
                beyond = abs(right) * (1 + LIMIT * dtypes.eps(dtype)) > dtypes.largest(dtype)
                agree |= beyond & np.isinf(got) & (dtypes.is_complex(dtype) | (np.sign(got) == np.sign(right)))
        return np.where(agree, 0, errors)

    def measure(self, place: int, arithmetic: Arithmetic | None = None) -> Measure:
        arithmetic = self.arithmetic if arithmetic is None else arithmetic
        errors, tolerance = self.errors(place), self.tolerance(place, arithmetic)
        ratios = np.where(np.isinf(errors), np.inf, LIMIT * quotient(errors, tolerance))
        ties = self._unseen_jumps(place, errors, ratios >= LIMIT, arithmetic)
        unanswered = np.isnan(self.expected[place]) & ~np.isnan(_lifted(self.outputs[place]))
        open_ = ties | unanswered | self._unresolved(place, errors, tolerance, arithmetic)
        name = "entrywise error" if len(self.outputs) == 1 else f"entrywise error of output {place}"
        return Measure(name, np.where(ties, 0, ratios), LIMIT, admits_anything=np.asarray(open_))

    def _unseen_jumps(self, place: int, errors: np.ndarray, wrong: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
        """The wrong entries that may be ties, decided in a way that no draw happened on."""
        spread, jump, _ = self._responses[place]
        # Any of several equal entries may be picked, however far apart their indices are.
        ties = wrong & (np.maximum(spread, jump) > 0) & dtypes.is_integer(self.outputs[place].dtype)
        crossed = ~wrong & (jump > 0) & (errors > jump / 2 + self._plain_tolerance(place, arithmetic))
        rest = wrong & ~ties
        are_few = rest.sum() <= math.ceil(UNSEEN_JUMPS * crossed.sum())
        return wrong if are_few and (errors[rest] <= MARGIN * jump.max(initial=0)).all() else ties

    def _unresolved(self, place: int, errors: np.ndarray, tolerance: np.ndarray, arithmetic: Arithmetic) -> np.ndarray:
        """Where zeros would pass as well. A result that is right to its last digits needs no allowance, and stands."""
        right, dtype = self.expected[place], self.outputs[place].dtype
        size, plain = abs(_finite(right)), self._plain_tolerance(place, arithmetic)
        if np.isnan(right).all():
            return np.ones(right.shape, bool)
        zeros_pass, is_close = (size < tolerance) & ~np.isinf(right), errors <= plain
        if zeros_pass.all():
            is_lost = size.any() and not dtypes.is_integer(dtype) and (size <= plain).all()
            return np.full(right.shape, is_lost or not is_close.all())
        leading = [axis for axis in range(right.ndim) if math.prod(right.shape[axis:]) >= FEWEST_IN_A_ROW]
        row = tuple(range(max(leading, default=0), right.ndim))
        has_digits = (size > CANCELLED * tolerance).any(row, keepdims=True)
        rows = zeros_pass.all(row, keepdims=True) & has_digits & ~is_close.all(row, keepdims=True)
        return np.broadcast_to(rows, right.shape)


def working_dtype(inputs: Sequence[Any], outputs: Sequence[Any]) -> np.dtype:
    """The coarsest floating type among the inputs, or else among the outputs."""
    kinds = [x.dtype for x in inputs if _is_floating(x)] or [y.dtype for y in outputs if _is_floating(y)]
    return max(kinds, key=dtypes.eps, default=dtypes.FLOAT64)


def _is_floating(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in dtypes.FLOATING


def _moving(point: Sequence[Any]) -> list[int]:
    """The inputs that rounding can touch. Beside others, one of zeros and ones is a mask, and must stay exact."""
    floating = [place for place, x in enumerate(point) if _is_floating(x) and x.size]
    return [place for place in floating if not np.isin(_finite(point[place]), (0, 1)).all()] or floating


def _copies(point: Sequence[Any]) -> list[Any]:
    return [x.copy("K") if isinstance(x, np.ndarray) else x for x in point]


def _lifted(y: Any) -> np.ndarray:
    return np.asarray(lift(np.asarray(y)))


def _finite(x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), x, 0)


def _difference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """x − y as floating numbers. Unequal integers differ by at least one, even beyond the digits of a double."""
    if not (dtypes.is_integer(x.dtype) and dtypes.is_integer(y.dtype)):
        return np.asarray(x - y)
    gap = cast(x, dtypes.FLOAT64) - cast(y, dtypes.FLOAT64)
    return np.where(gap == 0, x != y, gap)
