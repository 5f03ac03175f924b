"""One case on one backend: runs it in the case's layout, and notices what needs no arithmetic to condemn."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from workbench.backends import Backend
from workbench.backends.foreign import Malformed
from workbench.cases.case import Case
from workbench.cases.layouts import OF_INPUTS_ONLY, arrange
from workbench.checks.causes import Cause
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape, each, lift, stacked, to_numpy
from workbench.core.errors import BackendUnavailable, KernelError
from workbench.operations.operation import Spec
from workbench.operations.ratios import equilibrate
from workbench.reports.result import Status
from workbench.reports.wording import counted

SAMPLED_ABOVE, SAMPLE_SIZE = 256, 32


class Verdict(NamedTuple):
    status: Status
    message: str = ""
    cause: str | None = None
    ratio: float = np.nan
    limit: float = np.nan
    resolution: float = np.nan
    evidence: str = ""


class Settled(Exception):
    """Ends a check early with its verdict."""

    def __init__(self, status: Status, message: str, cause: str | None = None, evidence: str = "") -> None:
        super().__init__(message)
        self.verdict = Verdict(status, message, cause, evidence=evidence)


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
        try:
            outputs, info = self._run(lambda inputs: self.backend.forward(self.op, inputs, self.options), self.inputs)
        except Settled as settled:
            if self.backend.foreign and settled.verdict.cause == "error":  # they have no `info` to say it with
                if self.case.family.broken:
                    raise Settled("pass", "it refused a batch that holds a bad matrix") from settled
                if self.near_singular():
                    raise Settled("inconclusive", "it refused a matrix that is singular to this precision") from settled
            raise
        specs = self.case.output_specs
        if self.backend.foreign and self.op.can_fail and not dtypes.is_complex(self.case.dtype):
            # NumPy gives a real spectrum a real type.
            outputs = [
                y.astype(spec.dtype) if y is not None and y.dtype == dtypes.real_of(spec.dtype) else y
                for y, spec in zip(outputs, specs, strict=False)
            ] + list(outputs[len(specs) :])
        outputs = fetch("output", outputs, specs)
        if info is None:
            return outputs, np.zeros(self.case.batch, np.int32)
        return outputs, fetch("info", [info], [Spec(self.case.batch, dtypes.INT32)])[0]

    def backward(self, outputs: tuple, cotangents: tuple, needs: tuple[bool, ...]) -> tuple[np.ndarray, ...]:
        gradients = self._run(
            lambda *groups: self.backend.backward(self.op, *groups, needs, self.options),  # type: ignore[call-arg]
            self.inputs,
            outputs,
            cotangents,
        )
        return fetch(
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
            require_unchanged(groups, placed, [operand.name for operand in self.op.operands])
        except (Settled, BackendUnavailable):
            raise
        except Malformed as error:
            raise Settled("fail", str(error), "shape") from error
        except SystemExit as error:
            raise Settled("fail", f"it called exit({error.code!r})", "crash") from error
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


def require_unchanged(before: Sequence[tuple], after: Sequence[tuple], input_names: Sequence[str]) -> None:
    """Of a call's inputs and, for a VJP, its outputs and cotangents."""
    for kind, old, new in zip(("input", "output", "cotangent"), before, after, strict=False):
        for place, (x, y) in enumerate(zip(old, new, strict=True)):
            if x is not None and x.tobytes() != stacked(to_numpy(y)).tobytes():
                name = input_names[place] if kind == "input" else f"{kind}s[{place}]"
                raise Settled("fail", f"the call changed its argument {name}", "input-modified")


def fetch(what: str, arrays: Sequence[Array], specs: Sequence[Spec | None]) -> tuple:
    """As NumPy's arrays, once they have the right number, shapes and types. None where the spec is."""
    if len(arrays) != len(specs):
        rule = ": one for each input, with None for an integer one" if what == "gradient" else ""
        raise Settled("fail", f"it returned {counted(len(arrays), what)}, not {len(specs)}{rule}", "shape")
    fetched = tuple(
        None if spec is None or x is None else np.asarray(to_numpy(x)) for x, spec in zip(arrays, specs, strict=True)
    )
    for place, (x, spec) in enumerate(zip(fetched, specs, strict=True)):
        if spec is not None and (x is None or (x.shape, x.dtype) != spec):
            found = "None" if x is None else f"{x.dtype} of shape {x.shape}"
            which = f"the {what}" if len(specs) == 1 else f"{what} {place}"
            cause = Cause("shape") if x is None else _misshapen(what, x.shape, spec.shape)
            raise Settled("fail", f"{which} is {found}, not {spec.dtype} of shape {spec.shape}", *cause)
    return fetched


def _misshapen(what: str, found: Shape, expected: Shape) -> Cause:
    if found == expected:
        return Cause("shape", "The shape is right, but the type is not.")
    stretched = len(found) >= len(expected) and all(
        n in (1, m) for n, m in zip(expected[::-1], found[::-1], strict=False)
    )
    if what == "gradient" and stretched and prod(found) != prod(expected):
        return Cause("broadcast", "It has not been summed over the axes along which its input was broadcast.")
    if len(found) > 1 and found == expected[:-2] + expected[-2:][::-1]:
        return Cause("transpose", "Its last two axes are swapped.")
    return Cause("shape")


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
