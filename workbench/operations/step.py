"""Steps: what a backend can be asked to run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from workbench.core import dtypes
from workbench.core.arrays import Array, Shape, broadcast_axes, namespace

STEPS: dict[str, "Step"] = {}
"""By name, for the gradient rules: `on.gemm(a, b)` runs `STEPS["gemm"]`."""


class Step(ABC):
    """Something that a backend can run: an operation, or a piece of a gradient rule."""

    name: str
    can_fail: ClassVar[bool] = False
    """Whether `info` follows the outputs."""
    portable: ClassVar[bool] = False
    """Whether the reference runs on CuPy's arrays as well as NumPy's."""
    defaults: Mapping[str, Any] = {}
    built_in: ClassVar[bool] = True
    """Whether our backends and gradient rules know it. One that a user has defined has only its reference."""

    def __init__(self) -> None:
        if self.built_in:
            STEPS.setdefault(self.name, self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """One of ours is the same object in every process. Any other travels whole."""
        is_ours = STEPS.get(self.name) is self and type(self).__module__.startswith(__package__)
        return (_named, (self.name,)) if is_ours else super().__reduce_ex__(protocol)

    @abstractmethod
    def reference(self, *inputs: Any, **options: Any) -> tuple[Array, ...]:
        """The outputs as new arrays, computed in the inputs' own precision."""


def _named(name: str) -> Step:
    return STEPS[name]


class SumTo(Step):
    """Undoes broadcasting in a gradient."""

    name = "sum_to"
    portable = True

    def reference(self, x: Array, *, shape: Shape) -> tuple[Array]:
        # Along a leading axis NumPy adds term by term, so the sum is taken in the wider type.
        total = x.astype(dtypes.lifted(x.dtype)).sum(axis=tuple(broadcast_axes(x.shape, shape)))
        return (namespace(x).asarray(total).astype(x.dtype).reshape(shape),)


sum_to = SumTo()
