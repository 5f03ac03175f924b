"""Whether a derivative's error is only the rounding of a right formula that is less stable than its problem.

`exp(x - logsumexp(x))` is one: it loses the digits of x, although its value hardly depends on them.
"""

import numpy as np

from workbench.checks.derivatives.arguments import is_floating
from workbench.checks.derivatives.comparison import Comparison
from workbench.checks.derivatives.ladder import norm
from workbench.checks.derivatives.numerical import SHAKES, over_rows
from workbench.checks.derivatives.structure import signs
from workbench.core import dtypes
from workbench.core.arrays import cast, lift

UNSTABLE = 2
"""A derivative is unstable if it responds to rounding by this many times what its problem does."""
REROUNDING_STEP = 2.0**-42
"""In double precision, a relative step that changes every rounding error and shows no curvature."""
FINER_THAN_SINGLE = 1e-9
"""Double precision has no wider type to vouch for it, so only an error below any narrower type's is excused there."""
REPEATABLE = 30
"""Two equal calls must agree to this many times less than the error, or the fault is that they do not."""


def instability(comparison: Comparison) -> str | None:
    """The reason not to fail it, if there is one. This is never grounds for a pass."""
    loss, found = comparison.numerical.loss, comparison.discrepancy
    given = comparison.recomputed(loss.inputs, loss.outputs)
    unrepeatable = (
        norm(comparison.recomputed(loss.inputs, loss.outputs) - given) * comparison.numerical.unit
        > found.errors / REPEATABLE
    )
    if comparison.is_zero or unrepeatable[found.wrong].any():
        return None
    noise = (
        np.fmax(_response_to_last_digits(comparison, given), _noise_in_double(comparison)) * comparison.numerical.unit
    )
    errors = np.fmin(found.errors, comparison.misses(comparison.numerical.sample, finest=True))
    explained = (noise > UNSTABLE * found.allowed) & (
        errors <= comparison.limits.ratio * np.hypot(noise, found.allowed)
    )
    if not explained[found.wrong].all():
        return _large_arguments(comparison, errors)
    return (
        f"it errs by {comparison.relative_error:.2g} relative, but changes as much when its arguments "
        "change in their last digit: the formula may be right, and is unstable here"
    )


def _large_arguments(comparison: Comparison, errors: np.ndarray) -> str | None:
    """A phase or an exponent that is as large as the inputs errs by their ε, and may do so in every call alike.

    In single precision, the same code must then be right in double.
    """
    loss, found = comparison.numerical.loss, comparison.discrepancy
    if loss.dtype in dtypes.HALF or not loss.lifted:
        return None
    is_double = dtypes.real_of(loss.dtype) == dtypes.FLOAT64
    largest = max(np.max(abs(x), where=np.isfinite(x), initial=0) for x in loss.point if is_floating(x))
    share = min(loss.eps * largest, FINER_THAN_SINGLE if is_double else np.inf)
    if not (errors <= share * comparison.expected_size())[found.wrong].all():
        return None
    try:
        if not is_double and comparison.at(loss.point, loss.subject.forward(loss.point)).wrong.any():
            return None
    except Exception:
        return None
    return (
        f"it errs as rounding a number of its inputs' size, {largest:.0e}, does in {loss.dtype}: "
        "the formula may be right, and is unstable here"
    )


def _response_to_last_digits(comparison: Comparison, given: np.ndarray) -> np.ndarray:
    """The median is taken, since a derivative that rounds to a narrower type now and then jumps by a whole unit."""
    loss, rng = comparison.numerical.loss, comparison.numerical.rng

    def shaken(arrays: tuple) -> tuple:
        return tuple(
            cast(np.asarray(lift(x) * (1 + dtypes.eps(x.dtype) * signs(rng, x.real))), x.dtype) if is_floating(x) else x
            for x in arrays
        )

    changes = [comparison.recomputed(shaken(loss.inputs), shaken(loss.outputs)) - given for _ in range(SHAKES)]
    return np.median([norm(change) for change in changes], axis=0)


def _noise_in_double(comparison: Comparison) -> np.ndarray:
    """The rounding noise of the same code in double precision, scaled to the dtype.

    An unstable formula is as noisy there, in units of ε. One that passes through a narrower type is not.
    """
    loss, rng = comparison.numerical.loss, comparison.numerical.rng
    if loss.dtype in dtypes.HALF or not loss.lifted:  # half types are computed in float32, and lose less
        return np.zeros(comparison.numerical.items)

    def at(moves: list, step: float) -> np.ndarray:
        point = tuple(
            x if move is None else np.asarray(x * (1 + step * move)) for x, move in zip(loss.point, moves, strict=True)
        )
        return comparison.recomputed(point, loss.subject.forward(point))

    differences = []
    try:
        for _ in range(SHAKES // 2):
            moves = [signs(rng, x.real) if is_floating(x) else None for x in loss.point]
            near, middle, far = (at(moves, k * REROUNDING_STEP) for k in (1, 2, 3))
            differences.append(norm(near - 2 * middle + far) / 6**0.5)
    except Exception:
        return np.zeros(comparison.numerical.items)
    return over_rows(np.array(differences)) * dtypes.eps(loss.dtype) / dtypes.eps(dtypes.FLOAT64)
