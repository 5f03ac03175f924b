"""NumPy's gufunc signatures, such as `(m,k),(k,n)->(m,n)`: the trailing axes of each input and output."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.core.arrays import Shape

Axes = tuple[str | int, ...]
"""An axis has a name, or a fixed size."""

_ARRAYS = re.compile(r"\([^()]*\)(,\([^()]*\))*")
_EXAMPLES = 'as in "(n)->(n)" or "(m,k),(k,n)->(m,n)"'


class Signature(NamedTuple):
    inputs: tuple[Axes, ...]
    outputs: tuple[Axes, ...]

    @classmethod
    def parse(cls, text: str) -> "Signature":
        if not isinstance(text, str):
            raise TypeError(f"signature must be a string, {_EXAMPLES}, not {type(text).__name__}")
        try:
            sides = re.sub(r"\s*(->|[(),])\s*", r"\1", text).split("->")
            if len(sides) != 2:
                raise ValueError("it needs one '->' between the inputs and the outputs")
            signature = cls(_read_arrays("input", sides[0]), _read_arrays("output", sides[1]))
            for axis in (axis for axes in signature.outputs for axis in axes):
                if isinstance(axis, str) and axis not in signature.names:
                    raise ValueError(f"no input has the axis {axis}, so its size is unknown; give it a fixed size")
        except ValueError as error:
            raise ValueError(f"{text!r} is not a gufunc signature, {_EXAMPLES}: {error}") from None
        return signature

    def __str__(self) -> str:
        return "->".join(",".join(map(spelled, side)) for side in self)

    @property
    def names(self) -> tuple[str, ...]:
        """The named axes, in the order in which they first appear."""
        return tuple(dict.fromkeys(axis for axes in self.inputs for axis in axes if isinstance(axis, str)))

    def sizes(self, cores: Sequence[Shape], operands: Sequence[str]) -> dict[str, int]:
        """The size of each named axis, given the operands' trailing axes. Raises ValueError if they do not fit."""
        sizes: dict[str, int] = {}
        for operand, axes, core in zip(operands, self.inputs, cores, strict=True):
            for axis, size in zip(axes, core, strict=True):
                expected = sizes.setdefault(axis, size) if isinstance(axis, str) else axis
                if size != expected:
                    known = f" with {axis} = {expected}" if isinstance(axis, str) else ""
                    raise ValueError(f"{operand} must end in {spelled(axes)}{known}, but ends in {core}")
        return sizes


def spelled(axes: Axes) -> str:
    return f"({','.join(map(str, axes))})"


def shapes_of(arrays: Sequence[Axes], sizes: Mapping[str, int]) -> tuple[Shape, ...]:
    return tuple(tuple(sizes[axis] if isinstance(axis, str) else axis for axis in axes) for axes in arrays)


def _read_arrays(kind: str, text: str) -> tuple[Axes, ...]:
    if not _ARRAYS.fullmatch(text):
        raise ValueError(f"each {kind} is a list of axes in brackets, which is () for a number, and commas part them")
    return tuple(tuple(map(_read_axis, axes.split(","))) if axes else () for axes in text[1:-1].split("),("))


def _read_axis(text: str) -> str | int:
    if text.isidentifier():
        return text
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if text == "...":
        raise ValueError("leave out '...', since any axes before those that are named are the batch")
    if text.endswith("?"):
        raise ValueError(f"an optional axis such as {text} is not supported; define each form by itself")
    raise ValueError(f"an axis is a name or a positive integer, not {text!r}")
