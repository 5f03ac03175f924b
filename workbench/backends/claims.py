"""What a user's implementation says of itself: what it accepts, and how it differs from ours."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import lcm
from typing import Any, NamedTuple

import numpy as np

from workbench.core import dtypes as element_types
from workbench.core.arguments import as_call, integer, listed
from workbench.operations.operation import Operation
from workbench.operations.options import Choice, Flag


@dataclass(frozen=True, repr=False)
class Supports:
    """The calls that an implementation accepts. `verify` makes its cases to fit.

    dtypes: by default, all that the operation takes.
    batch: False for single matrices only.
    broadcast: False if all the operands must have the same batch.
    strided: False for contiguous, aligned arrays only.
    empty: False if no axis may have length 0.
    multiple_of, max_size: a number, for every side of every matrix, or one for each axis, as {"m": 128, "k": 8}.
    options: the values that an option may take, as {"trans_b": ["T"]}.
    square: True if all the operation's sizes must be equal. A system's right-hand sides stay free.
    """

    dtypes: Any = None
    batch: bool = True
    broadcast: bool = True
    strided: bool = True
    empty: bool = True
    multiple_of: int | Mapping[str, int] = 1
    max_size: int | Mapping[str, int] | None = None
    options: Mapping[str, Sequence[Any]] | None = None
    square: bool = False

    def __post_init__(self) -> None:
        for name in ("batch", "broadcast", "strided", "empty", "square"):
            Flag().parse(name, getattr(self, name), np.dtype(bool))
        object.__setattr__(self, "multiple_of", _sizes("multiple_of", self.multiple_of))
        if self.max_size is not None:
            object.__setattr__(self, "max_size", _sizes("max_size", self.max_size))
        for axis in (None, *_named_axes(self)):
            if (most := _of_axis(self.max_size, axis)) is not None:
                integer("max_size" + f"[{axis!r}]" * bool(axis), most, least=_of_axis(self.multiple_of, axis) or 1)
        if self.dtypes is not None:
            names = [element_types.parse(dtype).name for dtype in _several("dtypes", self.dtypes)]
            object.__setattr__(self, "dtypes", names)
        if self.options is not None:
            if not isinstance(self.options, Mapping):
                raise TypeError(f'options must be a dict, such as {{"trans_b": ["T"]}}, not {self.options!r}')
            values = {name: _several(f"options[{name!r}]", given) for name, given in self.options.items()}
            object.__setattr__(self, "options", values)

    __repr__ = as_call


def _sizes(name: str, value: Any) -> int | dict[str, int]:
    if isinstance(value, Mapping):
        return {axis: integer(f"{name}[{axis!r}]", size, least=1) for axis, size in value.items()}
    if isinstance(value, (tuple, list)):
        raise TypeError(f'{name} takes a number, or a dict that names the axes, as {{"m": 128, "k": 8}}, not {value!r}')
    return integer(name, value, least=1)


def _named_axes(supports: Supports) -> list[str]:
    return [axis for sizes in (supports.multiple_of, supports.max_size) if isinstance(sizes, Mapping) for axis in sizes]


def _of_axis(sizes: int | Mapping[str, int] | None, axis: str | None) -> int | None:
    """A number holds for every axis, named or not."""
    return sizes.get(axis or "") if isinstance(sizes, Mapping) else sizes


class Extent(NamedTuple):
    """The sizes that an axis may have."""

    step: int
    most: int | None

    def objection(self, what: str, size: int) -> str | None:
        if size % self.step:
            return f"{what} that is no multiple of {self.step}"
        return f"{what} above {self.most}" if self.most is not None and size > self.most else None


def _several(name: str, value: Any) -> list:
    """None is a value that an option may take."""
    return listed(name, value) or [None]


@dataclass(frozen=True, repr=False)
class Convention:
    """How an implementation's right answers differ from ours.

    complex: "torch" for ∂L/∂Re + i·∂L/∂Im, as in PyTorch and Paddle; "jax" for its conjugate.
    pivot_base: 1 for LAPACK's pivots.
    cholesky_gradient: the form of a Hermitian input's gradient: "hermitian"; "triangle", all of it in the
        triangle that is read; or "any" that has the right Hermitian part.
    """

    complex: str = "torch"
    pivot_base: int = 0
    cholesky_gradient: str = "hermitian"

    def __post_init__(self) -> None:
        Choice("torch", "jax").parse("complex", self.complex, np.dtype(bool))
        Choice("hermitian", "triangle", "any").parse("cholesky_gradient", self.cholesky_gradient, np.dtype(bool))
        if self.pivot_base not in (0, 1):
            raise ValueError(f"pivot_base must be 0 or 1, not {self.pivot_base!r}")

    __repr__ = as_call

    def conjugated(self, arrays: Sequence[Any]) -> tuple:
        """Cotangents or gradients, from either complex convention into the other."""
        flip = self.complex == "jax"
        return tuple(
            np.asarray(x.conj()) if flip and isinstance(x, np.ndarray) and x.dtype.kind == "c" else x for x in arrays
        )


class Claim:
    """The calls of one operation that a backend accepts. `cases.Scope` makes the cases to fit.

    values: those that some options are held to.
    counts: the numbers of operands that it takes.
    layouts: the names of those that its arrays can have; None for any that a single array can.
    """

    def __init__(
        self,
        op: Operation,
        supports: Supports | None = None,
        values: Mapping[str, Sequence[Any]] | None = None,
        counts: Sequence[int] | None = None,
        layouts: Collection[str] | None = None,
    ) -> None:
        self.op, self.supports, self.values = op, supports or Supports(), dict(values or {})
        self.counts = counts or range(len(op.operands) + 1)
        self.layouts = layouts if self.supports.strided else ("contiguous",)
        self.dtypes = [kind for kind in op.dtypes if kind.name in (self.supports.dtypes or [kind.name])]
        if not self.dtypes:
            raise ValueError(f"supports names no dtype that {op.name} takes; it takes {element_types.names(op.dtypes)}")
        axes = op.axes(op.defaults)
        if unknown := [axis for axis in _named_axes(self.supports) if axis not in axes]:
            raise ValueError(f"supports names the axis {unknown[0]!r}, but {op.name}'s axes are: {', '.join(axes)}")
        if op.structure == "general" and not axes and (self.supports.max_size or self.supports.multiple_of != 1):
            raise ValueError(
                f"supports limits the size of an axis, but {op.name} names none; define it with one, as in (n)->(n)"
            )
        for name, allowed in self.values.items():
            for value in allowed:
                if not any(self._suits(name, value, kind) for kind in self.dtypes):
                    op.options[name].parse(name, value, self.dtypes[0])  # raises, with the reason

    def extent(self, *axes: str) -> Extent:
        """The sizes that suit all of these axes at once. With none named, those that every side must have."""
        steps, largest = (
            [size for axis in (None, *axes) if (size := _of_axis(sizes, axis))]
            for sizes in (self.supports.multiple_of, self.supports.max_size)
        )
        return Extent(lcm(*steps), min(largest, default=None))

    def _suits(self, name: str, value: Any, dtype: np.dtype) -> bool:
        try:
            self.op.options[name].parse(name, value, dtype)
        except (TypeError, ValueError):
            return False
        return True

    def samples(self, name: str, dtype: np.dtype) -> Sequence[Any]:
        if name not in self.values:
            return self.op.options[name].samples(dtype)
        return [value for value in self.values[name] if self._suits(name, value, dtype)]

    def same_value(self, name: str, written: Any, parsed: Any) -> bool:
        """Whether an option as it was written gives this value, in some dtype that is claimed."""
        option = self.op.options[name]
        return any(
            self._suits(name, written, kind) and option.parse(name, written, kind) == parsed for kind in self.dtypes
        )

    @property
    def defaults(self) -> dict[str, Any]:
        """The options' defaults, or else the first values that are claimed."""
        held = {name: allowed[0] for name, allowed in self.values.items() if self.op.defaults[name] not in allowed}
        return {**self.op.defaults, **held}
