"""PyTorch's and JAX's gradient checkers, with their defaults, on a NumPy function and its VJP."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.gradient_problems import Problem
from workbench.operations.ratios import hermitian_part


class _OfFloats:
    """The problem as a function of its floating inputs alone. A Hermitian input is symmetrised, as both advise."""

    def __init__(self, problem: Problem, vjp: Callable[..., Any]) -> None:
        self.problem, self._vjp = problem, vjp
        self.places = [place for place, x in enumerate(problem.inputs) if x.dtype.kind != "i"]
        self.inputs = [problem.inputs[place] for place in self.places]

    def _all(self, floats: Any) -> tuple:
        given = dict(zip(self.places, map(np.asarray, floats), strict=True))
        if self.problem.structure:
            given[0] = hermitian_part(given[0])
        return tuple(given.get(place, x) for place, x in enumerate(self.problem.inputs))

    def forward(self, *floats: Any) -> list[np.ndarray]:
        self.outputs = self.problem.f(*self._all(floats))
        return [y for y in self.outputs if y.dtype.kind != "i"]

    def backward(self, floats: Any, outputs: tuple, cotangents: Any) -> list[np.ndarray]:
        given = iter(cotangents)
        gradients = self._vjp(
            self._all(floats), outputs, tuple(None if y.dtype.kind == "i" else next(given) for y in outputs)
        )
        return [
            hermitian_part(gradients[place]) if self.problem.structure else gradients[place] for place in self.places
        ]


def torch_accepts(problem: Problem, vjp: Callable[..., Any]) -> bool:
    import torch

    plain = _OfFloats(problem, vjp)

    def tensors(arrays: list[np.ndarray]) -> tuple:
        return tuple(torch.from_numpy(np.array(x)) for x in arrays)

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> tuple:
            context.inputs = [x.numpy(force=True).copy() for x in inputs]
            results, context.outputs = plain.forward(*context.inputs), plain.outputs
            return tensors(results)

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> tuple:
            return tensors(plain.backward(context.inputs, context.outputs, [y.numpy(force=True) for y in cotangents]))

    with warnings.catch_warnings(action="ignore"):
        inputs = [x.requires_grad_() for x in tensors(plain.inputs)]
        return torch.autograd.gradcheck(Function.apply, inputs, raise_exception=False)


def jax_accepts(problem: Problem, vjp: Callable[..., Any]) -> bool:
    """`check_vjp` is what `check_grads` runs in reverse mode."""
    import jax
    from jax.test_util import check_vjp

    plain = _OfFloats(problem, vjp)

    def with_pull_back(*inputs: Any) -> tuple:
        results, outputs = plain.forward(*inputs), plain.outputs
        return results, lambda bars: tuple(
            g.conj() for g in plain.backward(inputs, outputs, [np.conj(y) for y in bars])
        )

    try:
        with jax.enable_x64(True):
            check_vjp(plain.forward, with_pull_back, tuple(plain.inputs))
    except AssertionError:
        return False
    return True
