"""Steps, and the algebra in which a gradient rule is written once for every backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from workbench.backends.base import Backend
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape, broadcast_axes, namespace

STEPS: dict[str, "Step"] = {}

ADJOINT_OF = {"N": "C", "C": "N", "T": "R", "R": "T"}
TRANSPOSE_OF = {"N": "T", "T": "N", "C": "R", "R": "C"}


class Step(ABC):
    """Something that a backend can run: an operation, or a piece of a gradient rule."""

    name: ClassVar[str]
    can_fail: ClassVar[bool] = False
    """Whether `info` follows the outputs."""
    portable: ClassVar[bool] = False
    """Whether the reference runs on CuPy's arrays as well as NumPy's."""
    defaults: Mapping[str, Any] = {}

    def __init__(self) -> None:
        STEPS.setdefault(self.name, self)

    @abstractmethod
    def reference(self, *inputs: Any, **options: Any) -> tuple[Array, ...]:
        """The outputs as new arrays, computed in the inputs' own precision."""


class SumTo(Step):
    """Undoes broadcasting in a gradient."""

    name = "sum_to"
    portable = True

    def reference(self, x: Array, *, shape: Shape) -> tuple[Array]:
        # Along a leading axis NumPy adds term by term, so the sum is taken in the wider type.
        total = x.astype(dtypes.lifted(x.dtype)).sum(axis=tuple(broadcast_axes(x.shape, shape)))
        return (namespace(x).asarray(total).astype(x.dtype).reshape(shape),)


sum_to = SumTo()


class Algebra:
    """A backend's own operations on its own arrays, by name and with nothing checked: `on.gemm(a, b)`.

    A matrix that fails gives NaN, so one singular matrix spoils only its own gradient.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Callable[..., Array]:
        if name not in STEPS:
            raise AttributeError(name)
        step = STEPS[name]
        return lambda *inputs, **options: self._backend.run(step, *inputs, **{**step.defaults, **options})[0]

    def zeros(self, shape: Shape, dtype: np.dtype) -> Array:
        return self._backend.zeros(shape, dtype)

    def product(
        self,
        trans: str,
        left: tuple[Array, str],
        right: tuple[Array, str],
        alpha: complex = 1,
        **options: Any,
    ) -> Array:
        """op(α·op(x)·op(y)), each matrix given with its op, as one gemm."""
        (x, trans_x), (y, trans_y) = left, right
        if trans in "TC":
            flip = TRANSPOSE_OF if trans == "T" else ADJOINT_OF
            (x, trans_x), (y, trans_y) = (y, flip[trans_y]), (x, flip[trans_x])
        alpha = alpha.conjugate() if trans == "C" else alpha
        return self.gemm(x, y, alpha=alpha, trans_a=trans_x, trans_b=trans_y, **options)
