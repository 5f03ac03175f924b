"""Who can be timed: our backends through the public call, other libraries directly, and a user's own functions."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workbench import backends, ops
from workbench.backends.user.signatures import call_forward, call_vjp, forward_signature, vjp_signature
from workbench.core import dtypes
from workbench.core.arrays import Array, conj
from workbench.frameworks.libraries import as_tuple
from workbench.operations.operation import Operation
from workbench.timing import peers
from workbench.timing.libraries import CupyArrays, JaxArrays, NumpyArrays, TorchArrays
from workbench.timing.problem import Problem


class Pullback(NamedTuple):
    """A VJP that is ready to run, and the NumPy arrays that it was given."""

    call: Callable[[], Any]
    outputs: tuple
    cotangents: tuple


class Contender(ABC):
    """`forward` and `vjp` take inputs that `arrays` has placed, and raise NotImplementedError for what it lacks."""

    def __init__(self, name: str, arrays: NumpyArrays) -> None:
        self.name, self.arrays = name, arrays
        self.remark = ""
        """On the last forward call that it made ready."""

    @abstractmethod
    def forward(self, problem: Problem, inputs: tuple) -> Callable[[], Any]: ...

    @abstractmethod
    def vjp(self, problem: Problem, inputs: tuple) -> Pullback: ...

    def put(self, arrays: Sequence[np.ndarray | None]) -> tuple:
        return tuple(None if x is None else self.arrays.put(x) for x in arrays)

    def get(self, results: Any) -> tuple:
        return tuple(None if x is None else self.arrays.get(x) for x in as_tuple(results))

    def gradients(self, results: Any) -> tuple:
        """As NumPy arrays, in our convention."""
        return self.get(results)

    def _given_outputs(self, problem: Problem, vjp: Callable[[tuple, tuple], Any]) -> Pullback:
        """For a VJP that takes the outputs as arguments, whoever computed them."""
        outputs = as_tuple(getattr(ops, problem.op.name)(*problem.inputs, **problem.options))
        cotangents = problem.cotangents(outputs)
        return Pullback(functools.partial(vjp, self.put(outputs), self.put(cotangents)), outputs, cotangents)


class PublicCall(Contender):
    def __init__(self, name: str, backend: str) -> None:
        super().__init__(name, CupyArrays() if backends.get(backend).on_gpu else NumpyArrays())
        self.backend = backend

    def forward(self, problem: Problem, inputs: tuple) -> Callable[[], Any]:
        # On a GPU, raising for a failure would mean waiting for it within the call.
        with_info = problem.op.can_fail and self.arrays.device == "gpu"
        call = functools.partial(getattr(ops, problem.op.name), *inputs, backend=self.backend, **problem.options)
        return (lambda: call(return_info=True)[:-1]) if with_info else call

    def vjp(self, problem: Problem, inputs: tuple) -> Pullback:
        vjp = functools.partial(getattr(ops, problem.op.name).vjp, inputs, backend=self.backend, **problem.options)
        return self._given_outputs(problem, vjp)


class Yours(Contender):
    def __init__(self, arrays: NumpyArrays, op: Operation, forward: Callable | None, vjp: Callable | None) -> None:
        super().__init__("yours", arrays)
        self._forward = None if forward is None else forward_signature(forward, op)
        self._vjp = None if vjp is None else vjp_signature(vjp, list(op.options))

    def put(self, arrays: Sequence[np.ndarray | None]) -> tuple:
        """Copies, since a user's function may write into its operands."""
        return super().put([None if x is None else x.copy() for x in arrays])

    def forward(self, problem: Problem, inputs: tuple) -> Callable[[], Any]:
        if (function := self._forward) is None:
            raise NotImplementedError("no forward= was given")

        def call(operands: Sequence[Array]) -> Any:
            return self.arrays.finish(call_forward(function, problem.op, operands, problem.options))

        call(trial := self.put(problem.inputs))
        changed = [not np.array_equal(*pair) for pair in zip(self.get(trial), problem.inputs, strict=True)]
        self.remark = "it writes into an operand, so its time includes a copy of that" * any(changed)
        return lambda: call([x * 1 if fresh else x for x, fresh in zip(inputs, changed, strict=True)])

    def vjp(self, problem: Problem, inputs: tuple) -> Pullback:
        if (function := self._vjp) is None:
            raise NotImplementedError("no vjp= was given")
        needs = tuple(not dtypes.is_integer(x.dtype) for x in problem.inputs)

        def vjp(outputs: tuple, cotangents: tuple) -> Any:
            return self.arrays.finish(
                call_vjp(function, problem.op, inputs, outputs, cotangents, needs, problem.options)
            )

        return self._given_outputs(problem, vjp)


class Peer(Contender):
    """A library with no autodiff, unless a subclass knows better."""

    def __init__(self, name: str, arrays: NumpyArrays, functions: Callable[[Any], peers.Functions]) -> None:
        super().__init__(name, arrays)
        self._functions = functions(arrays.module)

    def _look_up(self, problem: Problem, functions: peers.Functions) -> Callable[..., Any]:
        if problem.op.name not in functions or dtypes.is_integer(problem.dtype):
            raise NotImplementedError(f"{self.name} has no such function")
        return functions[problem.op.name]

    def function(self, problem: Problem) -> Callable[..., Any]:
        function = self._look_up(problem, self._functions)
        if problem.op.operands:
            return function
        return functools.partial(function, problem.n, (problem.batch,), problem.dtype)

    def forward(self, problem: Problem, inputs: tuple) -> Callable[[], Any]:
        return functools.partial(self.function(problem), *inputs)

    def vjp(self, problem: Problem, inputs: tuple) -> Pullback:
        rule = self._look_up(problem, peers.written_vjps(self.arrays.module))
        return self._given_outputs(problem, lambda outputs, cotangents: rule(*inputs, *outputs, *cotangents))


class Torch(Peer):
    def vjp(self, problem: Problem, inputs: tuple) -> Pullback:
        """The backward pass alone, with all that the forward pass saved for it."""
        leaves = [x.detach().requires_grad_(x.is_floating_point() or x.is_complex()) for x in inputs]
        results = as_tuple(self.function(problem)(*leaves))
        outputs = self.get(results)
        cotangents = problem.cotangents(outputs)
        pairs = [(y, y_bar) for y, y_bar in zip(results, self.put(cotangents), strict=True) if y.requires_grad]
        if not pairs:
            raise NotImplementedError("the result does not depend on the input")
        (ends, seeds), wanted = zip(*pairs, strict=True), [x for x in leaves if x.requires_grad]

        def call() -> list[Array | None]:
            found = iter(self.arrays.module.autograd.grad(ends, wanted, seeds, retain_graph=True))
            return [next(found) if x.requires_grad else None for x in leaves]

        return Pullback(call, outputs, cotangents)


class Jax(Peer):
    def forward(self, problem: Problem, inputs: tuple) -> Callable[[], Any]:
        jitted = self.arrays.module.jit(self.function(problem))
        return lambda: self.arrays.finish(jitted(*inputs))

    def vjp(self, problem: Problem, inputs: tuple) -> Pullback:
        """The backward pass alone, jitted, with all that the forward pass saved for it."""
        jax, function = self.arrays.module, self.function(problem)
        results, pull = jax.vjp(jax.jit(lambda *given: as_tuple(function(*given))), *inputs)
        outputs = self.get(results)
        cotangents = problem.cotangents(outputs)
        seeds = tuple(
            np.zeros(y.shape, jax.dtypes.float0) if y_bar is None else self.arrays.put(conj(y_bar))
            for y, y_bar in zip(outputs, cotangents, strict=True)
        )
        jitted = jax.jit(lambda pull, seeds: [None if x.dtype == jax.dtypes.float0 else x for x in pull(seeds)])
        return Pullback(lambda: self.arrays.finish(jitted(pull, seeds)), outputs, cotangents)

    def gradients(self, results: Any) -> tuple:
        return tuple(None if x is None else conj(x) for x in self.get(results))


_PEERS: dict[str, Callable[[str], Contender]] = {
    "numpy": lambda name: Peer(name, NumpyArrays(), peers.for_numpy),
    "torch": lambda name: Torch(name, TorchArrays(), peers.for_torch),
    "jax": lambda name: Jax(name, JaxArrays(), peers.for_jax),
    "cupy": lambda name: Peer(name, CupyArrays(), peers.for_cupy),
    "cublas": lambda name: PublicCall(name, "cupy"),
    "torch-cuda": lambda name: Torch(name, TorchArrays("gpu"), peers.for_torch),
    "jax-cuda": lambda name: Jax(name, JaxArrays("gpu"), peers.for_jax),
}
NAMES = ("cpu", "cuda", "scipy", *_PEERS)
"""Not the backends that wrap a framework for `verify`: their time would be mostly the wrapping."""
DEFAULT = ("cpu", "numpy", "torch", "jax", "cuda", "cupy", "cublas", "torch-cuda", "jax-cuda")
"""Those of them that can run here."""


def get(name: str) -> Contender:
    if name == "emulator":
        raise ValueError(
            "the emulator is never timed: it shows that a kernel is right, not how fast it is. "
            "Time cuda on a GPU, or cpu."
        )
    if name not in NAMES:
        raise ValueError(f"unknown backend {name!r} for timing: choose from {', '.join(NAMES)}")
    return _PEERS[name](name) if name in _PEERS else PublicCall(name, name)
