"""The function and the derivatives under test, as functions of a flat list of NumPy's arrays."""

import copy
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.foreign import Malformed, fetched
from workbench.backends.user import signatures
from workbench.cases.layouts import arrange
from workbench.checks.derivatives.arguments import Leaf, held, input_names, is_array, is_floating
from workbench.checks.symptoms import Raised, WrongResults
from workbench.checks.trial import fetch, require_unchanged
from workbench.checks.verdict import Cause, EarlyVerdict
from workbench.core.arrays import cast
from workbench.frameworks.base import Captured, Library
from workbench.frameworks.libraries import as_numpy, as_tuple, kind_of, library_class
from workbench.frameworks.trees import Tree, leaves_of
from workbench.operations.operation import Spec


class Subject:
    """The leaves are those of the inputs, then of f itself, which may be a pytree, and last those that it captures.

    A leaf that is no array, such as an axis, is handed over untouched. Every call gets private copies of the arrays and
    the same random numbers, and leaves the user's models as they were.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        vjp: Callable[..., Any] | None,
        jvp: Callable[..., Any] | None,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        arrays: str | None,
        convention: Convention | None,
    ) -> None:
        self.options = dict(options)
        self.vjp = None if vjp is None else signatures.vjp_signature(vjp, list(options))
        self.jvp = None if jvp is None else signatures.jvp_signature(jvp, list(options))
        self.convention = convention or Convention(cholesky_gradient="any" if vjp is None else "hermitian")
        self.silent: set[int] = set()
        """The outputs that autodiff does not follow, which get no cotangent."""

        self._trees = [Tree(x, name) for name, x in zip(input_names(f, len(inputs), options), inputs, strict=True)]
        self._f, self.output_tree = Tree(f, "f"), Tree(())
        given: list[tuple] = [(owner, *leaf) for owner, tree in enumerate(self._trees) for leaf in tree.leaves]
        given += [(None, *leaf) for leaf in self._f.leaves]
        values = [x for *_, x in given]
        self.library = _library_for(values, arrays)
        self.leaves = [Leaf.of(name, owner, x, self.library) for owner, name, x in given]
        self.inputs = tuple(held(name, x) for _, name, x in given)
        self._arguments = len(given)
        self._generators = [(each, each.get_state()) for each in self.library.generators([*values, *options.values()])]

        self.captured, self._tensors = Captured(), list[Any]()
        self._views: dict[int, Any] = {}
        try:
            self.captured = self.library.capture(self._trial_call, f, values)
        except Exception:
            # It may reach into the storage around a view, as `as_strided` can. That is copied too, from now on.
            self._views = {place: x for place, x in enumerate(values) if self.library.is_partial_view(x)}
            if not self._views:
                raise
            self.captured = self.library.capture(self._trial_call, f, values)
        for name, x in (self.captured.parameters | self.captured.constants).items():
            self.leaves.append(Leaf(name, None, is_constant=name in self.captured.constants))
            self.inputs += (held(name, x),)
            self._tensors.append(x)

    def _copies(self, arrays: Sequence[Any], layout: str | None = None) -> list[Any]:
        """Each array as a private one of the library's."""
        return [
            self.library.array(arrange(x, layout) if layout else x.copy("K")) if isinstance(x, np.ndarray) else x
            for x in arrays
        ]

    def _trial_call(self) -> tuple:
        with self._handing(self.inputs) as handed:
            return self._call(handed)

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
            handed = self._copies([x.item() if number else x for x, number in zip(inputs, are_numbers, strict=True)])
            for place, view in self._views.items():
                handed[place] = self.library.placed_like(view, handed[place])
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
        return tuple(self.library.dense(y) for y in leaves_of(returned))

    def _flat(self, *leaves: Any) -> tuple:
        return self._call(leaves)

    def forward(self, inputs: Sequence[Any], function: Callable[..., Any] | None = None) -> tuple:
        """The outputs of f, or of a `function` in its place. Each is an array or None."""
        with self._handing(inputs) as handed:
            returned = self._call(handed, function)
            try:
                return tuple(None if y is None else np.array(as_numpy(y)) for y in returned)
            except TypeError as error:
                raise TypeError(f"f must return an array or a tuple of arrays, but returned {error}") from None

    def dependence(self, needs: Sequence[bool]) -> "Dependence":
        """What autodiff follows, when it is asked for these gradients. Raises what it raises."""
        tracked: list[bool] = []
        outputs = self.forward(self.inputs)

        def observed(*leaves: Any) -> tuple:
            returned = self._call(leaves)
            tracked[:] = [bool(self.library.tracks(y)) for y in returned]
            return returned

        with self._handing(self.inputs, needs) as handed:
            zeros = self._copies([np.zeros_like(y) if is_floating(y) else None for y in outputs])
            gradients = self.library.differentiate(observed, handed, zeros, needs)
        return Dependence([g is not None for g in gradients], tracked)

    def backward(
        self,
        inputs: tuple,
        outputs: tuple,
        cotangents: tuple,
        needs: tuple[bool, ...],
        *,
        layout: str | None = None,
        twice: bool = False,
    ) -> tuple:
        """Gradients in our convention, where they are needed. Raises EarlyVerdict if they are not fit to be judged.

        The cotangents lie in `layout`. With `twice`, autodiff runs its backward pass a second time.
        """
        convention = self.convention if self.vjp else Convention()
        cotangents = convention.conjugated(cotangents)
        with self._handing(inputs, () if self.vjp else needs) as handed, _judged():
            seeds = self._copies(cotangents, layout)
            if self.vjp is None:
                differentiate = self.library.differentiate_twice if twice else self.library.differentiate
                returned: Sequence[Any] = differentiate(self._flat, handed, seeds, needs)
            else:
                given = [handed, self._copies(outputs), seeds]
                returned = self._pull_back(self.vjp, given, needs)
                self._require_unchanged([inputs, outputs, cotangents], given)
            gradients = [fetched("gradient", g) for g in returned]

        for place, (x, g) in enumerate(zip(inputs, gradients, strict=False)):
            if needs[place] and g is None and self.vjp is None:
                gradients[place] = np.zeros_like(x)
            elif needs[place] and g is not None and self.leaves[place].is_number:  # which has no precision to match
                gradients[place] = g if g.dtype.kind == "c" != x.dtype.kind else cast(g, x.dtype)
        specs = [Spec(x.shape, x.dtype) if needed else None for x, needed in zip(inputs, needs, strict=True)]
        return convention.conjugated(fetch("gradient", gradients, specs))

    def _pull_back(self, vjp: signatures.Signature, given: list[list[Any]], needs: tuple) -> list[Any]:
        wanted = {leaf.owner for leaf, needed in zip(self.leaves, needs, strict=True) if needed}
        by_input = tuple(owner in wanted for owner in range(len(self._trees)))
        groups = [self._nested_inputs(given[0]), *(self.output_tree.rebuilt(iter(group)) for group in given[1:])]
        self._replay()
        gradients = as_tuple(vjp.call(groups, {**self.options, "needs": by_input}))
        fetch("gradient", gradients, [None] * len(by_input))  # for their number
        pairs = zip(self._trees, gradients, by_input, strict=True)
        found = [leaf for tree, gradient, needed in pairs for leaf in _matching(tree, gradient if needed else None)]
        return found + [None] * (len(needs) - len(found))

    def _require_unchanged(self, groups: Sequence[Sequence[Any]], given: Sequence[Sequence[Any]]) -> None:
        """A rule must leave its arguments alone. Autodiff need not, since it runs f, which may work in place."""
        before = [tuple(x if isinstance(x, np.ndarray) else None for x in group) for group in groups]
        after = [
            tuple(None if x is None else as_numpy(y) for x, y in zip(*pair, strict=True))
            for pair in zip(before, given, strict=True)
        ]
        require_unchanged(before, after, [leaf.name for leaf in self.leaves])

    def push_forward(self, inputs: tuple, outputs: tuple, place: int, tangent: np.ndarray) -> tuple:
        """The outputs' tangents when one input moves. Raises EarlyVerdict if they are not fit to be judged."""
        moving = [other == place for other in range(len(inputs))]
        with self._handing(inputs, () if self.jvp else moving) as handed, _judged():
            if self.jvp is None:
                steps = self._copies([tangent if moves else None for moves in moving])
                returned: Sequence[Any] = self.library.push_forward(self._flat, handed, steps)
            else:
                tangents = [
                    tangent if moves else np.zeros_like(x) if is_floating(x) else None
                    for x, moves in zip(inputs, moving, strict=True)
                ]
                given = [handed, self._copies(outputs), self._copies(tangents)]
                groups = [
                    self._nested_inputs(given[0]),
                    self.output_tree.rebuilt(iter(given[1])),
                    self._nested_inputs(given[2]),
                ]
                self._replay()
                returned = _matching(self.output_tree, as_tuple(self.jvp.call(groups, self.options)))
            pushed = [fetched("tangent", y) for y in returned]
        wanted = [is_floating(y) and index not in self.silent for index, y in enumerate(outputs)]
        if self.jvp is None:
            pushed = [
                np.zeros_like(y) if y_dot is None and is_floating(y) else y_dot
                for y, y_dot in zip(outputs, pushed, strict=True)
            ]
        return fetch(
            "tangent", pushed, [Spec(y.shape, y.dtype) if w else None for y, w in zip(outputs, wanted, strict=True)]
        )

    def gradient_function(self, cotangents: tuple, needs: tuple[bool, ...]) -> "Subject":
        """The function from the inputs and the cotangents to autodiff's gradients. Its derivatives are f's second."""
        second, count = copy.copy(self), len(self.inputs)
        second.inputs, second.silent, second.jvp = self.inputs + cotangents, set(), None
        second.leaves = self.leaves + [Leaf(f"the cotangent of output {k}", None) for k in range(len(cotangents))]

        def call(leaves: Sequence[Any], function: None = None) -> tuple:
            gradients = self.library.traced_gradients(self._flat, leaves[:count], leaves[count:], needs)
            triples = zip(leaves, gradients, needs, strict=False)
            return tuple(0 * x.detach() if g is None else g for x, g, needed in triples if needed)

        second._call = call  # type: ignore[assignment, method-assign]
        return second


class Dependence(NamedTuple):
    inputs: list[bool]
    """Whether a gradient comes back for each."""
    outputs: list[bool]
    """Whether autodiff follows each."""


def _library_for(values: Sequence[Any], arrays: str | None) -> Library:
    kinds = {kind_of(x) for x in values if is_array(x)} - {"numpy"}
    if len(kinds) > 1:
        raise TypeError(f"the inputs mix {' and '.join(sorted(kinds))} arrays")
    # With no array to go by, a model still shows its library.
    kinds = kinds or {kind_of(x) for x in values if hasattr(x, "parameters")} - {"numpy"}
    kind = arrays if arrays is not None else min(kinds, default="numpy")
    return library_class(kind)(next((x for x in values if kind_of(x) == kind and is_array(x)), None))


def _matching(tree: Tree, returned: Any) -> list[Any]:
    try:
        return tree.matching(returned)
    except (ValueError, TypeError) as error:
        raise Malformed(str(error)) from None


@contextmanager
def _judged() -> Iterator[None]:
    """Turns what goes wrong in a derivative's code into a verdict."""
    try:
        yield
    except EarlyVerdict:
        raise
    except Malformed as error:
        raise EarlyVerdict("fail", WrongResults(str(error)), Cause("shape")) from error
    except (Exception, SystemExit) as error:
        raise EarlyVerdict("fail", Raised.of(error), Cause("error")) from error
