"""The function and the VJP under test, as functions of NumPy's arrays."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.foreign import Malformed, fetched
from workbench.backends.user import signatures
from workbench.checks.symptoms import Raised, WrongResults
from workbench.checks.trial import fetch, require_unchanged
from workbench.checks.verdict import Cause, EarlyVerdict
from workbench.core import dtypes
from workbench.core.arrays import cast
from workbench.frameworks import trees
from workbench.frameworks.libraries import Library, as_numpy, as_tuple, kind_of, library_class
from workbench.operations.operation import Spec

CALL = "gradcheck(f, vjp, *inputs), with f(*inputs, **options) and " + signatures.VJP_SIGNATURE


def is_floating(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype in dtypes.FLOATING


class Subject:
    """Nested inputs and outputs are flattened. What is no array, such as an axis, is handed over untouched."""

    def __init__(
        self,
        f: Callable[..., Any],
        vjp: Callable[..., Any] | None,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        arrays: str | None,
        convention: Convention | None,
    ) -> None:
        if not callable(f) or not (vjp is None or callable(vjp)):
            role, found = ("vjp", vjp) if callable(f) else ("f", f)
            raise TypeError(f"{role} must be a function, not {type(found).__name__}: call it as {CALL}")
        self._nesting, self._output_nesting = tuple(inputs), tuple[Any, ...]()
        named = zip(_input_names(f, len(inputs), options), inputs, strict=True)
        flat = [(place, *leaf) for place, (name, x) in enumerate(named) for leaf in trees.leaves(x, name)]
        self.owners, self.names = [place for place, _, _ in flat], [name for _, name, _ in flat]
        inputs = [x for _, _, x in flat]
        kinds = {kind_of(x) for x in inputs} - {"numpy"}
        if len(kinds) > 1:
            raise TypeError(f"the inputs mix {' and '.join(sorted(kinds))} arrays")
        kind = arrays if arrays is not None else next(iter(kinds), "numpy")
        self.library: Library = library_class(kind)(next((x for x in inputs if kind_of(x) == kind), None))
        if vjp is None and not self.library.has_autodiff:
            raise TypeError(
                f"vjp=None needs PyTorch, JAX or Paddle inputs, or arrays= to name one; otherwise call {CALL}"
            )
        self.f, self.options = f, dict(options)
        self.vjp = None if vjp is None else signatures.vjp_signature(vjp, list(options))
        self.convention = convention or Convention(cholesky_gradient="any" if vjp is None else "hermitian")
        self.is_number = [type(x) in (float, complex) for x in inputs]
        self.inputs = tuple(_held(name, x) for name, x in zip(self.names, inputs, strict=True))

    def _handed(self, arrays: Sequence[Any], numbers: Sequence[bool] = ()) -> tuple:
        """Private copies."""
        return tuple(
            x if not isinstance(x, np.ndarray) else x.item() if is_number else self.library.array(x.copy("K"))
            for x, is_number in zip(arrays, numbers or [False] * len(arrays), strict=True)
        )

    def _precision(self, inputs: Sequence[Any]) -> Any:
        pairs = zip(inputs, self.is_number, strict=True)
        return self.library.precision_for([x.dtype for x, is_number in pairs if is_floating(x) and not is_number])

    def twin(self) -> Callable[..., Any] | None:
        """f in double precision, where it holds weights that its library knows how to convert."""
        return (
            self.library.in_double(self.f)
            if any(is_floating(x) and dtypes.eps(x.dtype) > 1e-10 for x in self.inputs)
            else None
        )

    def _flat_call(self, function: Callable[..., Any], inputs: Sequence[Any]) -> tuple:
        returned = as_tuple(function(*trees.rebuilt(self._nesting, iter(inputs)), **self.options))
        self._output_nesting = self._output_nesting or returned
        return tuple(y for _, y in trees.leaves(returned))

    def forward(self, inputs: Sequence[Any], function: Callable[..., Any] | None = None) -> tuple[np.ndarray, ...]:
        with self._precision(inputs):
            returned = self._flat_call(function or self.f, self._handed(inputs, self.is_number))
            try:
                return tuple(np.array(as_numpy(y)) for y in returned)
            except TypeError as error:
                raise TypeError(f"f must return an array or a tuple of arrays, but returned {error}") from None

    def backward(self, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple[bool, ...]) -> tuple:
        """Gradients in our convention, where they are needed. Raises EarlyVerdict if they are not fit to be judged."""
        convention = self.convention if self.vjp else Convention()
        groups = inputs, outputs, convention.conjugated(cotangents)
        with self._precision(inputs):
            numbers = [
                number and not (needed and self.vjp is None)
                for number, needed in zip(self.is_number, needs, strict=True)
            ]
            given = [self._handed(inputs, numbers), *map(self._handed, groups[1:])]
            try:
                gradients = [fetched("gradient", g) for g in self._pull_back(given, needs)]
            except EarlyVerdict:
                raise
            except Malformed as error:
                raise EarlyVerdict("fail", WrongResults(str(error)), Cause("shape")) from error
            except (Exception, SystemExit) as error:
                raise EarlyVerdict("fail", Raised(type(error).__name__, str(error)), Cause("error")) from error
            before = [tuple(x if isinstance(x, np.ndarray) else None for x in group) for group in groups]
            after = [
                tuple(None if x is None else as_numpy(y) for x, y in zip(*pair, strict=True))
                for pair in zip(before, given, strict=True)
            ]
        if self.vjp is not None:  # autodiff runs f, which may work in place
            require_unchanged(before, after, self.names)

        for place, (x, g) in enumerate(zip(inputs, gradients, strict=False)):
            if needs[place] and g is None and self.vjp is None:
                gradients[place] = np.zeros_like(x)
            elif needs[place] and g is not None and self.is_number[place]:  # a Python number has no precision to match
                gradients[place] = g if g.dtype.kind == "c" != x.dtype.kind else cast(g, x.dtype)
        specs = [Spec(x.shape, x.dtype) if needed else None for x, needed in zip(inputs, needs, strict=True)]
        return convention.conjugated(fetch("gradient", gradients, specs))

    def _pull_back(self, given: Sequence[tuple], needs: tuple) -> Sequence[Any]:
        if self.vjp is None:
            return self.library.differentiate(lambda *x: self._flat_call(self.f, x), given[0], given[2], needs)
        nestings = self._nesting, self._output_nesting, self._output_nesting
        groups = [trees.rebuilt(like, iter(group)) for like, group in zip(nestings, given, strict=True)]
        wanted = {owner for owner, needed in zip(self.owners, needs, strict=True) if needed}
        needs = tuple(place in wanted for place in range(len(self._nesting)))
        gradients = as_tuple(self.vjp.call(groups, {**self.options, "needs": needs}))
        fetch("gradient", gradients, [None] * len(needs))  # for their number
        try:
            return trees.leaves_like(
                self._nesting, [g if needed else None for g, needed in zip(gradients, needs, strict=True)]
            )
        except ValueError as error:
            raise Malformed(str(error)) from None


def _held(name: str, x: Any) -> Any:
    if isinstance(x, numbers.Integral) or (
        kind_of(x) == "numpy" and not isinstance(x, (np.ndarray, np.generic, list, float, complex))
    ):
        return x
    try:
        array = np.array(as_numpy(x), order="K")
    except TypeError:
        return x
    if isinstance(x, list) and not is_floating(array):
        return x
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if not is_floating(array) and not dtypes.is_integer(array.dtype):
        raise TypeError(f"{name} has dtype {array.dtype}; expected {dtypes.names(dtypes.FLOATING)} or integers")
    return array


def _input_names(f: Callable[..., Any], count: int, options: Mapping[str, Any]) -> list[str]:
    """Raises if f cannot be called so."""
    names = [f"input {place}" for place in range(count)]
    try:
        signature = inspect.signature(f)
    except (TypeError, ValueError):
        return names
    try:
        signature.bind(*names, **options)
    except TypeError as error:
        raise TypeError(f"f{signature} cannot take these {count} inputs and options ({error}): call {CALL}") from None
    own = [parameter.name for parameter in signature.parameters.values() if parameter.kind in signatures.POSITIONAL]
    return own[:count] + names[len(own) :]
