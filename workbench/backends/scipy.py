"""Each operation's own reference."""

from typing import Any

import numpy as np

from workbench.backends.base import Backend
from workbench.core.arrays import Array, stacked
from workbench.operations.step import Step


class ScipyBackend(Backend):
    name = "scipy"
    description = "SciPy and NumPy, in each case's own precision; no kernel of ours ran"

    def run(self, step: Step, *inputs: Array, **options: Any) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):  # a kernel overflows without a warning too
            return tuple(map(np.asarray, step.reference(*map(stacked, inputs), **options)))
