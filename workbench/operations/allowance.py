"""How far each entry of a result may be from a reference's, given the reference's response to rounding.

docs/check.md gives the reason for each term. ε is `finfo.eps` and u = ε/2.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.core.precision import NATIVE, Arithmetic, Format
from workbench.operations.neighbourhoods import Neighbourhoods
from workbench.operations.ratios import Measure, quotient

LIMIT = 4.0
STEP = 2.5
"""An input moves by about this many rounding errors, so the draws' largest change is above `LIMIT` typical ones."""
MARGIN = 1.25
"""A result on the other side of a jump errs by the whole change that was seen, and must still be under the limit."""
SHORT_SUM = 16
"""Any result may take as many operations as a sum of this length."""
SWEEPS = 3
"""An algorithm that makes long sums may make them over and over, as an SVD or a matrix exponential does."""
NOISIEST = 2.0**-36
"""More noise than this, relative to the result, is a kink or a step in single precision, and is not scaled up."""
NOISE_SAMPLE = 100
"""One sample of rounding noise is seldom this many times below its usual size."""
COARSEST, COARSEST_IN_HALF = 0.01, 0.1
"""An error above this share of an entry and its neighbours gets no pass, however ill-conditioned the function is."""
FEWEST_IN_A_ROW = 8
"""Fewer entries may all be near zero by chance."""
CANCELLED = 1e-3
"""A result this far below its tolerance is a zero that cancellation leaves, and has no digits to get right."""
UNSEEN_JUMPS = 0.1
"""The draws miss a few of the jumps that lie within rounding's reach: up to this share of those that they find."""


class Rounding(NamedTuple):
    """The sizes of the rounding errors of one computation."""

    dtype: np.dtype
    terms: float
    """The length of its longest sum."""
    arithmetic: Arithmetic

    @property
    def accumulator(self) -> Format:
        return self.arithmetic.accumulator or Format.of(dtypes.arithmetic(self.dtype))

    @property
    def of_sum(self) -> float:
        """The relative error of a sum, whose rounding errors add up like a random walk.

        A margin costs little in the arrays' own arithmetic. In a narrow accumulator it would admit the next narrower.
        """
        return self.accumulator.eps / 2 * math.sqrt(self.terms) / (4 if self.arithmetic.accumulator else 2)

    @property
    def of_native_sum(self) -> float:
        """The same, had no precision been declared."""
        return self._replace(arithmetic=NATIVE).of_sum

    @property
    def total(self) -> float:
        return dtypes.eps(self.dtype) / 2 + self.of_sum

    @property
    def step(self) -> float:
        """The relative step of a draw, in the normal range."""
        return STEP * self.total + (self.arithmetic.inputs.eps if self.arithmetic.inputs else 0)


class Response(NamedTuple):
    """How one of the reference's outputs changes when the inputs move."""

    spread: np.ndarray
    """The largest change under steps the size of rounding errors. It is infinite if no step could be taken."""
    jump: np.ndarray
    """The height of a discontinuity within a few steps, or zero."""
    noise: np.ndarray
    """One sample of the reference's own rounding error."""
    flushing: np.ndarray | float = 0
    """The change when subnormal inputs are taken for zero, if they may be."""
    reached: np.ndarray | bool = False
    """For an integer output, whether some step gave what f gave."""


@dataclass
class Allowance:
    """One output beside the reference's, which is `right`. `returned` is in its own type."""

    returned: np.ndarray
    right: np.ndarray
    response: Response
    near: Neighbourhoods
    rounding: Rounding
    accuracy: float

    def __post_init__(self) -> None:
        self.got, self.size = np.asarray(lift(self.returned)), abs(finite_part(self.right))
        self.is_integer = dtypes.is_integer(self.returned.dtype)

    def measure(self, name: str = "") -> Measure:
        with np.errstate(all="ignore"):
            ratios = np.where(np.isinf(self.errors), np.inf, LIMIT * quotient(self.errors, self.tolerance))
            ties = self._unseen_jumps(ratios >= LIMIT)
            unanswered = np.isnan(self.right) & ~np.isnan(self.got)
            undecided = ties | unanswered | ((self._admits_zeros() | self._far_off()) & (ratios < LIMIT))
        return Measure(name, np.where(ties, 0, ratios), LIMIT, admits_anything=np.asarray(undecided))

    @cached_property
    def errors(self) -> np.ndarray:
        """Infinite where only one side is finite, or two infinities differ. Zero where the reference gives NaN."""
        got, right, dtype = self.got, self.right, self.returned.dtype
        agree = (got == right) | np.isnan(right)
        if dtypes.is_complex(right.dtype):  # libraries differ in the parts of a complex infinity
            agree |= np.isinf(right) & ~np.isfinite(got)
        if not self.is_integer:  # a result within rounding of the type's largest number may overflow
            beyond = abs(right) * (1 + LIMIT * dtypes.eps(dtype)) > dtypes.largest(dtype)
            agree |= beyond & np.isinf(got) & (dtypes.is_complex(dtype) | (np.sign(got) == np.sign(right)))
        return np.where(agree, 0, np.nan_to_num(abs(difference(got, right)), nan=np.inf, posinf=np.inf))

    @cached_property
    def tolerance(self) -> np.ndarray:
        """The error at which each entry fails: `LIMIT` allowances."""
        spread, jump, _, flushing, reached = self.response
        if self.is_integer:
            return np.where(reached | np.isinf(spread), np.maximum(spread, jump), 0) + 0.5
        typical = self.near.mean(spread)
        # A factorisation or a transform is stable in norm only: it spreads each entry's error over the others.
        mixed = SWEEPS * (spread + typical) if self.rounding.terms > SHORT_SUM else typical
        mixed = mixed * STEP * self.rounding.of_native_sum / self.rounding.step
        # Among many entries, some respond little to every draw by chance. Their neighbours show that.
        of_inputs = np.maximum(np.clip(typical, spread, 2 * spread), jump) + flushing
        return MARGIN * of_inputs + mixed + self._of_formula() + self._plain

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """Their mean size. A row that cancels to nothing, as in attention's gradient, takes that of its peers."""
        sizes = self.near.mean(self.size)
        is_void = sizes <= NOISE_SAMPLE * np.minimum(
            self.near.mean(self.response.noise), NOISIEST * sizes.max(initial=0)
        )
        return np.where(is_void, np.maximum(sizes, self.near.over_peers(sizes)), sizes)

    @cached_property
    def _plain(self) -> np.ndarray:
        """The part that a well-conditioned function gets too: for rounding the result and the sums that make it."""
        if self.is_integer:
            return np.zeros(self.size.shape)
        own, (_, terms, arithmetic), sums = Format.of(self.returned.dtype), self.rounding, self.rounding.accumulator
        relative = LIMIT * max(self.rounding.total, 0 if arithmetic.output else own.eps / 2)
        # Intermediate results are operands too, as the weights of an attention are.
        relative += arithmetic.inputs.eps if arithmetic.inputs else 0
        underflow = 2 * own.eps * own.smallest_normal + terms * sums.eps * sums.smallest_normal
        underflow += math.sqrt(terms) * sums.smallest_normal if arithmetic.flushed_below else 0
        declared = MARGIN * arithmetic.output_error(self.size) + self.accuracy * (self.size + LIMIT * self._neighbours)
        # A small entry may be what is left of terms the size of its neighbours, as in 1 + erf(x), or of larger terms
        # where its input is large, as in x + x·erf(x).
        of_large_terms = LIMIT * self.rounding.of_native_sum * (self.near.prominence() - 1) * self._neighbours
        return relative * (self.size + self._neighbours) + of_large_terms + underflow + declared

    def _of_formula(self) -> np.ndarray:
        """The reference's formula may lose digits that the function does not, and so may any copy of that formula."""
        noise, near, dtype, double = self.response.noise, self.near, self.rounding.dtype, dtypes.eps(dtypes.FLOAT64)
        gauge = self.size + self.response.spread / self.rounding.step
        if not (noise <= NOISIEST * (gauge + near.mean(gauge) + self._neighbours)).all():
            return LIMIT * (noise + near.mean(noise))
        # The noise of the sums comes again in the accumulator's type. What is beyond that is cancellation, as in
        # 1 − tanh², and comes again in the type that intermediate results are stored in.
        cancelled = near.largest(np.where(noise > double * math.sqrt(self.rounding.terms) * gauge, noise, 0))
        of_sums = dtypes.eps(dtypes.arithmetic(dtype)) * (noise + near.mean(noise))
        return LIMIT / double * (of_sums + dtypes.eps(dtype) * (cancelled + LIMIT * near.over_peers(cancelled)) / 2)

    def _unseen_jumps(self, wrong: np.ndarray) -> np.ndarray:
        """The wrong entries that may be ties, decided in a way that no draw happened on."""
        spread, jump, *_ = self.response
        # Any of several equal entries may be picked, however far apart their indices are.
        ties = wrong & (np.maximum(spread, jump) > 0) & self.is_integer
        rest = wrong & ~ties
        are_few = rest.sum() <= math.ceil(UNSEEN_JUMPS * (self.crossed_jumps() & ~wrong).sum())
        return wrong if are_few and (self.errors[rest] <= MARGIN * jump.max(initial=0)).all() else ties

    def crossed_jumps(self) -> np.ndarray:
        """The entries that lie on the other side of a discontinuity from the reference's."""
        return (self.response.jump > 0) & (self.errors > self.response.jump / 2 + self._plain)

    def _far_off(self) -> np.ndarray:
        """The entries that have hardly a right digit, which only the function's conditioning can excuse."""
        if self.is_integer:
            return np.zeros(self.size.shape, bool)
        size = self.size + np.maximum(self._neighbours, self.near.over_peers(self._neighbours))
        is_half = max(dtypes.eps(self.rounding.dtype), self.rounding.arithmetic.eps) >= dtypes.eps(dtypes.FLOAT16)
        allowed = (COARSEST_IN_HALF if is_half else COARSEST) * size + self._plain + MARGIN * self.response.flushing
        return (self.errors > allowed) & self._has_digits(size)

    def _has_digits(self, size: np.ndarray) -> np.ndarray:
        """False for a zero that cancellation leaves. Near a pole the tolerance dwarfs a result too, but not noise."""
        noise = self.response.noise + self.near.mean(self.response.noise)
        return (size > CANCELLED * self.tolerance) | ((noise > 0) & (CANCELLED * size > NOISE_SAMPLE * noise))

    def _admits_zeros(self) -> np.ndarray:
        """Where zeros would pass as well. A result that is right to its last digits needs no allowance, and stands."""
        size, shape = self.size, self.size.shape
        if np.isnan(self.right).all():
            return np.ones(shape, bool)
        zeros_pass, is_close = (size < self.tolerance) & ~np.isinf(self.right), self.errors <= self._plain
        if zeros_pass.all():
            underflows = size.any() and not self.is_integer and (size <= self._plain).all()
            return np.full(shape, underflows or not is_close.all())
        # A row that is small beside its peers, as a saturated one is, is judged on their scale.
        stands_out = self.tolerance > COARSEST_IN_HALF * self.near.over_peers(self._neighbours)
        leading = [axis for axis in range(size.ndim) if math.prod(shape[axis:]) >= FEWEST_IN_A_ROW]
        row = tuple(range(max(leading, default=0), size.ndim))
        has_digits = self._has_digits(size).any(row, keepdims=True)
        rows = (zeros_pass & stands_out).all(row, keepdims=True) & has_digits & ~is_close.all(row, keepdims=True)
        return np.broadcast_to(rows, shape)


def finite_part(x: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(x), x, 0)


def difference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """x − y as floating numbers. Unequal integers differ by at least one, even beyond the digits of a double."""
    if not (dtypes.is_integer(x.dtype) and dtypes.is_integer(y.dtype)):
        return np.asarray(x - y)
    gap = cast(x, dtypes.FLOAT64) - cast(y, dtypes.FLOAT64)
    return np.where(gap == 0, x != y, gap)
