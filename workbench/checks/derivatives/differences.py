"""Central differences on a ladder of steps, with an estimate of their own error. No step size is fixed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

FIRST_STEP, SHRINK, MOST_STEPS = 2.0**-6, 4, 20
NOISE_MARGIN = 4
"""How many times its measured noise a fine step may differ from a coarse one without discrediting it."""


class Slope(NamedTuple):
    value: np.ndarray
    error: np.ndarray
    """Infinite where no step gave an answer."""
    steps: np.ndarray
    """The ladder, coarsest first, relative to the input's size."""
    step_values: np.ndarray
    step_errors: np.ndarray
    """With an entry for each step along the first axis; the step of least error was taken."""

    def per_unit(self, reach: np.ndarray) -> "Slope":
        return Slope(
            self.value / reach, self.error / reach, self.steps, self.step_values / reach, self.step_errors / reach
        )


def slope(rise: Callable[[float], tuple[np.ndarray, np.ndarray]]) -> Slope:
    """φ′(0) for an array of functions, given `rise(h)`: φ(h) − φ(−h), and the rounding noise in that.

    A step at which a function fails should give NaN, and is passed over.
    """
    estimates: list[np.ndarray] = []
    noises: list[np.ndarray] = []
    step, coarser = FIRST_STEP, rise(FIRST_STEP)[0] / (2 * FIRST_STEP)
    for _ in range(MOST_STEPS):
        step /= SHRINK
        difference, noise = rise(step)
        central = difference / (2 * step)
        estimates.append(central + (central - coarser) / (SHRINK**2 - 1))  # Richardson: the h² term cancels
        noises.append(noise / step)
        coarser = central
        # Once two estimates differ by no more than a noise that is growing, finer steps can only be worse.
        if len(noises) > 1 and np.all(
            (abs(estimates[-1] - estimates[-2]) <= NOISE_MARGIN * noises[-1]) & (noises[-1] > noises[-2] / 2)
        ):
            break

    values, floors = np.stack(estimates), np.stack(noises)
    errors = abs(values[:-1] - values[1:]) + floors[:-1]
    for k in range(len(errors) - 1):
        # A step is trusted only as far as all the finer ones bear it out.
        dissent = abs(values[k] - values[k + 2 :]) - NOISE_MARGIN * floors[k + 2 :]
        errors[k] = np.maximum(errors[k], dissent.max(axis=0))
    errors = np.where(np.isnan(errors), np.inf, errors)
    best = errors.argmin(axis=0)[None]
    steps = FIRST_STEP / float(SHRINK) ** np.arange(1, len(values))
    return Slope(
        np.take_along_axis(values, best, 0)[0], np.take_along_axis(errors, best, 0)[0], steps, values[:-1], errors
    )
