"""What a failing check saw, as fields. `str` makes the message, and no code reads that."""

from typing import NamedTuple, TypeAlias

import numpy as np

from workbench.host.watch import ForeignCall
from workbench.operations.operation import Spec

Index: TypeAlias = tuple[int, ...]


class OverLimit(NamedTuple):
    """A test ratio exceeds its limit, for `wrong` of `total` items."""

    measure: str
    ratio: float
    limit: float
    wrong: int
    total: int
    first: Index

    def __str__(self) -> str:
        where = f"; {self.wrong} of {self.total} are over it, the first at {self.first}" if self.total > 1 else ""
        return f"{self.measure}: {self.ratio:.3g} against a limit of {self.limit:.3g}{where}"


class WrongEntry(NamedTuple):
    at: Index
    got: complex
    expected: complex
    is_worst: bool = False

    def __str__(self) -> str:
        where = f"worst at {self.at}: " if self.is_worst else f"at {self.at}: " if self.at else ""
        return f"{where}{self.got:.6g} in place of {self.expected:.6g}"


class WrongGradient(NamedTuple):
    against: str
    error: float
    size: float | None
    """That of the right gradient. None where finite differences see no change at all."""
    resolution: float
    entry: WrongEntry | None = None

    def __str__(self) -> str:
        if self.size is None:
            words = "it is not zero where finite differences show that f does not change"
        else:
            amount = (
                f"{self.error / self.size:.2g} relative"
                if self.size
                else f"{self.error:.2g} where the gradient is zero"
            )
            words = f"error {amount} against {self.against}; this run resolves {self.resolution:.1g}"
        return f"{words}\n{self.entry}" if self.entry else words


class NonFinite(NamedTuple):
    what: str
    wrong: int
    total: int
    first: Index
    unwritten: bool
    """Whether they hold the poison that new arrays are filled with."""

    @classmethod
    def of(cls, what: str, x: np.ndarray, bad: np.ndarray) -> "NonFinite":
        return cls(what, int(bad.sum()), bad.size, first_marked(bad), set(x[bad].tobytes()) == {0xFF})

    def __str__(self) -> str:
        state = "were never written, or came from outside an operand" if self.unwritten else "are NaN or infinite"
        return f"{self.wrong} of {self.total} entries of the {self.what}, the first at {self.first}, {state}"


class BrokenRule(NamedTuple):
    """A part of the contract that no number measures, such as leaving the inputs alone."""

    words: str

    def __str__(self) -> str:
        return self.words


class WrongResults(BrokenRule):
    """It returned something other than the arrays that were asked for."""


class WrongShape(NamedTuple):
    which: str
    found: Spec | None
    expected: Spec

    def __str__(self) -> str:
        found = "None" if self.found is None else f"{self.found.dtype} of shape {self.found.shape}"
        return f"{self.which} is {found}, not {self.expected.dtype} of shape {self.expected.shape}"


class Raised(NamedTuple):
    exception: str
    text: str

    def __str__(self) -> str:
        return f"it raised {self.exception}: {self.text}"


class TimedOut(NamedTuple):
    call: ForeignCall | None
    seconds: float
    where: str

    def __str__(self) -> str:
        return f"{self.call} had not returned after {self.seconds:g} s{self.where}"


class Crashed(NamedTuple):
    call: ForeignCall | None
    """None if no call of foreign code was under way."""
    how: str
    where: str
    last_words: str

    def __str__(self) -> str:
        during, after = (
            f"{self.call} ended the process{self.how}{self.where}",
            f"the process ended{self.how} after the call had returned",
        )
        return (during if self.call else after) + (f"\nits last words: {self.last_words}" if self.last_words else "")


Symptom: TypeAlias = OverLimit | WrongGradient | NonFinite | BrokenRule | WrongShape | Raised | TimedOut | Crashed


def as_index(axes: "tuple | np.ndarray") -> Index:
    return tuple(int(axis) for axis in axes)


def first_marked(mask: np.ndarray) -> Index:
    return as_index(np.unravel_index(np.argmax(mask), mask.shape))
