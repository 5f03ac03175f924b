"""The function under test, as a function of a flat list of NumPy's arrays."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from workbench.cases.layouts import arrange
from workbench.checks.derivatives.arguments import CALL, Leaf, held, input_names, is_array, is_floating, is_key
from workbench.frameworks.base import Captured, Library, Surroundings
from workbench.frameworks.libraries import as_numpy, as_tuple, kind_of, library_class
from workbench.frameworks.reachable import is_inexact_array, reachable
from workbench.frameworks.trees import Tree, leaves_of


class FlatFunction:
    """The leaves are those of the inputs, then of f itself, which may be a pytree, and last those that it captures.

    A leaf that is no array, such as an axis, is handed over untouched. Every call gets private copies of the arrays and
    the same random numbers, and leaves the user's models as they were.
    """

    usage = CALL
    """How the public function is called, for the message of a call that does not fit."""

    def __init__(
        self, f: Callable[..., Any], inputs: Sequence[Any], options: Mapping[str, Any], arrays: str | None
    ) -> None:
        self.options = dict(options)
        names = input_names(f, len(inputs), options, self.usage)
        self._trees = [Tree(x, name) for name, x in zip(names, inputs, strict=True)]
        self._f, self.output_tree = Tree(f, "f"), Tree(())
        given: list[tuple] = [(owner, *leaf) for owner, tree in enumerate(self._trees) for leaf in tree.leaves]
        given += [(None, *leaf) for leaf in self._f.leaves]
        values = [x for *_, x in given]
        passed = reachable({**{name: x for owner, name, x in given if owner is not None}, **options})
        self.library = _library_for(values, passed.values(), arrays)
        self.leaves = [Leaf.of(name, owner, x, self.library) for owner, name, x in given]
        self.inputs = tuple(held(name, x) for _, name, x in given)
        self._arguments = len(given)
        self._generators = [(each, each.get_state()) for each in self.library.generators([*values, *options.values()])]

        self.captured, self._tensors = Captured(), list[Any]()
        self._views = {place: x for place, x in enumerate(values) if self.library.has_gaps(x)}
        """The inputs whose copies must lie as they do, within a copy of their storage."""
        self._tracking: list[int] = []
        """The inputs that require a gradient even in a plain call."""
        self._others: dict[int, Captured] = {}
        self._capture(Surroundings(f, values, passed, reachable({"f": f}, through_code=True)))
        for name, x in (self.captured.parameters | self.captured.constants).items():
            self.leaves.append(Leaf(name, None, is_constant=name in self.captured.constants))
            self.inputs += (held(name, x),)
            self._tensors.append(x)
        floating = [place for place, x in enumerate(self.inputs) if is_floating(x)]
        self.operands = [place for place in floating if not self.leaves[place].is_number] or floating
        """The leaves that rounding may touch. A Python number beside arrays is a setting, such as an exponent."""

    def with_operands(self, operands: Sequence[np.ndarray]) -> list[Any]:
        """The inputs, with these arrays in the places of the `operands`."""
        by_place = dict(zip(self.operands, operands, strict=True))
        return [by_place.get(place, x) for place, x in enumerate(self.inputs)]

    def _capture(self, surroundings: Surroundings) -> None:
        """If f cannot be run on plain copies, they are made more like what the user gave."""
        try:
            self.captured = self.library.capture(self._trial_call, surroundings)
        except Exception:
            # It may take a gradient itself, or reach into the storage around a view, as `as_strided` can.
            self._tracking = [place for place, leaf in enumerate(self.leaves) if leaf.is_tracked]
            self._views = {
                place: x for place, x in enumerate(surroundings.arguments) if self.library.is_partial_view(x)
            }
            if not self._tracking and not self._views:
                raise
            self.captured = self.library.capture(self._trial_call, surroundings)

    def _copies(self, arrays: Sequence[Any], layout: str | None = None) -> list[Any]:
        """Each array as a private one of the library's."""
        return [
            self.library.array(arrange(x, layout) if layout else x.copy("K")) if isinstance(x, np.ndarray) else x
            for x in arrays
        ]

    def _trial_call(self, inputs: Sequence[Any] | None = None, function: Callable[..., Any] | None = None) -> tuple:
        with self._handing(inputs or self.inputs) as handed:
            return self._call(handed, function)

    def _replay(self) -> None:
        for generator, state in self._generators:
            generator.set_state(state)

    @contextmanager
    def _handing(self, inputs: Sequence[Any], moving: Sequence[bool] = ()) -> Iterator[list[Any]]:
        """The leaves for one call. A Python number stays one, unless it is `moving` under autodiff."""
        are_numbers = [leaf.is_number and not (moving and moving[place]) for place, leaf in enumerate(self.leaves)]
        kinds = [x.dtype for x, leaf in zip(inputs, self.leaves, strict=True) if is_floating(x) and not leaf.is_number]
        captured = slice(self._arguments, self._arguments + len(self._tensors))
        with self.library.precision_for(kinds or [x.dtype for x in inputs if is_floating(x) and moving]):
            handed = [
                x.item() if number else self.library.array(_laid_out_as(like, x)) if isinstance(x, np.ndarray) else x
                for x, like, number in zip(inputs, self.inputs, are_numbers, strict=True)
            ]
            for place, view in self._views.items():
                handed[place] = self.library.placed_like(view, handed[place])
            for place in self._tracking:
                handed[place] = self.library.tracked(handed[place])
            try:
                with self.captured.holding(handed[captured]):
                    handed[captured] = self._tensors
                    yield handed
            finally:
                self._replay()

    def _nested_inputs(self, leaves: Sequence[Any]) -> tuple:
        remaining = iter(leaves)
        return tuple(tree.rebuilt(remaining) for tree in self._trees)

    def _call(self, leaves: Sequence[Any], function: Callable[..., Any] | None = None) -> tuple:
        """The leaves of the outputs."""
        inputs, f = self._nested_inputs(leaves), self._f.rebuilt(iter(leaves[self._arguments - len(self._f.leaves) :]))
        self._replay()
        returned = as_tuple((function or f)(*inputs, **self.options))
        if not self.output_tree.leaves:
            self.output_tree = Tree(returned, open_sparse=False)
            # Setting a generator's state takes longer than many an f, so only those that f drew from are replayed.
            self._generators = [
                (each, state)
                for each, state in self._generators
                if pickle.dumps(each.get_state()) != pickle.dumps(state)
            ]
        leaves = leaves_of(returned) if function is None else self._in_fs_order(returned)
        return tuple(None if is_key(y) else self.library.dense(y) for y in leaves)

    def _in_fs_order(self, returned: tuple) -> list[Any]:
        """A reference's outputs, matched to f's by their keys where the two are nested alike."""
        try:
            return self.output_tree.matching(returned)
        except ValueError:
            return leaves_of(returned)

    def _flat(self, *leaves: Any) -> tuple:
        return self._call(leaves)

    def _state_of(self, function: Callable[..., Any] | None, inputs: Sequence[Any]) -> Captured:
        """What a function in f's place captures, which must be left as it is too."""
        if id(function) not in self._others:
            surroundings = Surroundings(function, (), {}, reachable({"f": function}, through_code=True))
            call = partial(self._trial_call, inputs, function)
            self._others[id(function)] = Captured() if function is None else self.library.capture(call, surroundings)
        return self._others[id(function)]

    def forward(self, inputs: Sequence[Any], function: Callable[..., Any] | None = None) -> tuple:
        """The outputs of f, or of a `function` in its place. Each is an array or None."""
        with self._state_of(function, inputs).preserved(), self._handing(inputs) as handed:
            returned = self._call(handed, function)
            try:
                return tuple(None if y is None else np.array(as_numpy(y)) for y in returned)
            except TypeError as error:
                raise TypeError(f"f must return an array or a tuple of arrays, but returned {error}") from None


def _laid_out_as(like: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A copy of x with its axes in the order of the input that it stands for, since a fault may turn on that."""
    copy = np.empty_like(like, x.dtype)
    copy[...] = x
    return copy


def _library_for(values: Sequence[Any], inside: Iterable[Any], arrays: str | None) -> Library:
    kinds = {kind_of(x) for x in values if is_array(x)} - {"numpy"}
    if len(kinds) > 1:
        raise TypeError(f"the inputs mix {' and '.join(sorted(kinds))} arrays")
    # With no array to go by, a model still shows its library, and so does an array within some object.
    kinds = kinds or {kind_of(x) for x in values if hasattr(x, "parameters")} - {"numpy"}
    if not any(map(is_array, values)):
        kinds = kinds or {kind_of(x) for x in inside if is_inexact_array(x)} - {"numpy"}
    kind = arrays if arrays is not None else min(kinds, default="numpy")
    return library_class(kind)(next((x for x in values if kind_of(x) == kind and is_array(x)), None))
