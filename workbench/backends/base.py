"""What every backend provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.core.arrays import Array, Shape, to_numpy
from workbench.host.cache import Progress

if TYPE_CHECKING:
    from workbench.backends.claims import Convention
    from workbench.cases.scope import Scope
    from workbench.operations.operation import Operation
    from workbench.operations.step import Step


class Backend(ABC):
    name: str
    description: str
    """For the report: what ran, and where."""
    on_gpu = False
    xp: ModuleType = np
    foreign = False
    """Whether it runs other people's code, which is isolated, and is not bound by what only we promise."""
    uses_autodiff = False
    """Whether its VJP runs its own forward pass again, and so cannot be judged apart from it."""
    takes_needs = True
    """Whether its VJP can be asked for some gradients only, and be given None for a cotangent."""
    checks: Collection[str] = ("forward", "gradient")
    """What it has to be judged on."""
    cholesky_gradient = "hermitian"

    @abstractmethod
    def run(self, step: "Step", *inputs: Array, **options: Any) -> tuple[Array, ...]:
        """The outputs, then `info` if the step can fail. Raises NotImplementedError for what it lacks."""

    @classmethod
    def implements(cls, step: "Step") -> bool:
        return True

    def scope(self, op: "Operation") -> "Scope | None":
        """The calls that it claims, if not all."""
        return None

    def forward(
        self, op: "Operation", inputs: Sequence[Array], options: Mapping[str, Any]
    ) -> tuple[tuple, Array | None]:
        """A whole call, as the checks make it: the outputs, and `info` if there is one."""
        return op.forward(self, inputs, options)

    def backward(
        self,
        op: "Operation",
        inputs: tuple,
        outputs: tuple,
        cotangents: tuple,
        needs: tuple,
        options: Mapping[str, Any],
    ) -> tuple:
        return op.backward(self, inputs, outputs, cotangents, needs, options)

    def variants(self, op: "Operation", check: str) -> "dict[Convention, str]":
        """Conventions other than the one that it claims, each with the cause to name if it passes under that."""
        return {}

    def as_arguments(self) -> str:
        """What to pass to `verify` to run it again."""
        return f"backend={self.name!r}"

    def device_in_use(self) -> str | None:
        """Where it finds itself running, if `description` cannot say."""
        return None

    def fused_vjp(
        self, step: "Step", inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, **options: Any
    ) -> tuple[Array, ...] | None:
        """Gradients not yet summed over broadcast axes, or None to leave them to the operation's rule."""
        return None

    def place(self, array: Array) -> Array:
        """The array, of either library, where this backend can read it."""
        return to_numpy(array)

    def place_with_layout(self, array: np.ndarray) -> Array:
        """As `place`, with the strides and alignment kept, so that they are put to the test."""
        return array

    def zeros(self, shape: Shape, dtype: np.dtype) -> Array:
        """Read-only: one element, broadcast."""
        return self.xp.broadcast_to(self.xp.zeros((), dtype), shape)

    def memory_bytes(self) -> int:
        """The most that new arrays could take."""
        import psutil

        available = psutil.virtual_memory().available + psutil.swap_memory().free
        container_limit = Path("/sys/fs/cgroup/memory.max")
        limit = container_limit.read_text().strip() if container_limit.exists() else ""
        return min(available, int(limit)) if limit.isdigit() else available

    def guarded(self) -> AbstractContextManager[None]:
        """Within it, the backend does what it can to make stray and missing writes show."""
        return nullcontext()

    def prepare(self, calls: Iterable[Callable[["Backend"], object]], progress: Progress | None) -> None:
        """Gets ready for these calls, if there is anything to compile."""
        return None

    def provenance(self) -> dict[str, str]:
        return {}

    def notes(self, operations: Collection[str]) -> list[str]:
        """What a reader of a report on these operations must know."""
        return []
