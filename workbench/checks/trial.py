"""One case on one backend: runs it in the case's layout, and notices what needs no arithmetic to condemn."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from workbench import dtypes
from workbench.arrays import Array, Shape, each, lift, stacked, to_numpy
from workbench.backends import Backend
from workbench.cases.case import Case
from workbench.cases.layouts import OF_INPUTS_ONLY, arrange
from workbench.errors import BackendUnavailable, KernelError
from workbench.ops.operation import Spec
from workbench.ops.ratios import equilibrate
from workbench.reports.result import Status

SAMPLED_ABOVE, SAMPLE_SIZE = 256, 32


class Verdict(NamedTuple):
    status: Status
    message: str = ""
    cause: str | None = None
    ratio: float = np.nan
    limit: float = np.nan
    resolution: float = np.nan


class Settled(Exception):
    """Ends a check early with its verdict."""

    def __init__(self, status: Status, message: str, cause: str | None = None) -> None:
        super().__init__(message)
        self.verdict = Verdict(status, message, cause)


class Trial:
    def __init__(self, case: Case, backend: Backend) -> None:
        self.case, self.backend, self.op, self.options = case, backend, case.op, case.options
        self.inputs, self._matrix = case.build()
        self.batches = self.op.batches(case.shapes, self.options)

    def near_singular(self, *, equilibrated: bool = False) -> bool:
        """Whether rounding alone could make a right factorisation meet a zero or negative pivot.

        Bad scaling can bring that about too, but seldom; `equilibrated` discounts it.
        """
        a = self._matrix
        if (
            a is None
            or self.op.structure in ("data", "product", "diagonalizable")
            or a.size == 0
            or self.case.family.broken
        ):
            return False
        condition = np.linalg.cond(equilibrate(lift(a)) if equilibrated else lift(a))
        return not (condition * a.shape[-1] * dtypes.eps(a.dtype) <= 0.1).all()

    def forward(self) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The outputs and `info`, which is zero for an operation that cannot fail."""
        outputs, info = self._run(lambda inputs: self.op.forward(self.backend, inputs, self.options), self.inputs)
        outputs = _fetch("output", outputs, self.case.output_specs)
        if info is None:
            return outputs, np.zeros(self.case.batch, np.int32)
        return outputs, _fetch("info", [info], [Spec(self.case.batch, dtypes.INT32)])[0]

    def backward(self, outputs: tuple, cotangents: tuple, needs: tuple[bool, ...]) -> tuple[np.ndarray, ...]:
        gradients = self._run(
            lambda *groups: self.op.backward(self.backend, *groups, needs, self.options),  # type: ignore[call-arg]
            self.inputs,
            outputs,
            cotangents,
        )
        return _fetch(
            "gradient",
            gradients,
            [spec if needed else None for spec, needed in zip(self.case.input_specs, needs, strict=True)],
        )

    def _run(self, function: Callable[..., Any], *groups: tuple) -> Any:
        layouts = [self.case.layout] + 2 * ["contiguous" if self.case.layout in OF_INPUTS_ONLY else self.case.layout]
        try:
            placed = [
                tuple(None if x is None else each(self.backend.place_with_layout, arrange(x, layout)) for x in group)
                for group, layout in zip(groups, layouts, strict=False)
            ]
            with self.backend.guarded():
                result = function(*placed)
            for group, after in zip(groups, placed, strict=True):
                if any(
                    x is not None and x.tobytes() != stacked(to_numpy(y)).tobytes()
                    for x, y in zip(group, after, strict=True)
                ):
                    raise Settled("fail", "the call changed one of its arguments", "input-modified")
        except (Settled, BackendUnavailable):
            raise
        except NotImplementedError as error:
            raise Settled("unsupported", str(error) or "not implemented") from error
        except MemoryError as error:  # only the far layout asks for more than a machine may have
            status: Status = "unsupported" if self.case.layout == "far" else "inconclusive"
            raise Settled(status, f"it ran out of memory: {error}") from error
        except Exception as error:
            cause = "kernel-fault" if isinstance(error, KernelError) else "error"
            raise Settled("fail", f"it raised {type(error).__name__}: {error}", cause) from error
        return result

    def sample(self) -> np.ndarray | None:
        """Of a very large batch, the flat indices to judge: the first, the last, either side of 2¹⁶, and others."""
        count = prod(self.case.batch)
        if count <= SAMPLED_ABOVE:
            return None
        drawn = self.case.rng("sample").integers(count, size=SAMPLE_SIZE)
        return np.unique(np.minimum([0, 1, 2**16 - 1, 2**16, count - 2, count - 1, *drawn], count - 1))

    def select(self, arrays: Sequence[Array], indices: np.ndarray, batches: Sequence[Shape] | None = None) -> tuple:
        """These items of the batch, along one axis. The arrays have the whole batch, or else `batches`."""
        batch = self.case.batch
        where = np.unravel_index(indices, batch or (1,))
        return tuple(
            None if x is None else np.broadcast_to(x, (batch or (1,)) + x.shape[len(own) :])[where]
            for x, own in zip(arrays, batches or [batch] * len(arrays), strict=True)
        )


def _fetch(what: str, arrays: Sequence[Array], specs: Sequence[Spec | None]) -> tuple:
    if len(arrays) != len(specs):
        raise Settled("fail", f"it returned {len(arrays)} {what}s, not {len(specs)}", "shape")
    fetched = tuple(
        None if spec is None or x is None else np.asarray(to_numpy(x)) for x, spec in zip(arrays, specs, strict=True)
    )
    for x, spec in zip(fetched, specs, strict=True):
        if spec is not None and (x is None or (x.shape, x.dtype) != spec):
            found = "None" if x is None else f"{x.dtype} of shape {x.shape}"
            raise Settled("fail", f"the {what} is {found}, not {spec.dtype} of shape {spec.shape}", "shape")
    return fetched


def per_item(reduce: np.ufunc, x: np.ndarray, batch: Shape, initial: Any = 0) -> np.ndarray:
    """Reduces over all but the batch axes."""
    return reduce.reduce(x, axis=tuple(range(len(batch), x.ndim)), initial=initial)


def non_finite(what: str, x: np.ndarray, bad: np.ndarray) -> Settled:
    """For an array that should be finite wherever `bad` marks it is not."""
    first = tuple(int(axis) for axis in np.argwhere(bad)[0]) if bad.ndim else ()
    place = f"{int(bad.sum())} of {bad.size} entries of the {what}, the first at {first},"
    if set(x[bad].tobytes()) == {0xFF}:  # the poison that new arrays are filled with
        return Settled("fail", f"{place} were never written, or came from outside an operand", "unwritten")
    return Settled("fail", f"{place} are NaN or infinite", "non-finite")
