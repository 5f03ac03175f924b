"""What the factorisations, solves and inverses share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from workbench.core import lapack
from workbench.core.arrays import Array, Shape, lift
from workbench.core.bands import BEYOND
from workbench.operations.algebra import Algebra, Term
from workbench.operations.operation import Operation, Options, Spec, Structure


class Solver(Operation):
    can_fail = True
    square = True
    structure: ClassVar[Structure] = "invertible"

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        return (Spec(cores[0], dtype),)

    def core_shapes(self, rows: int, columns: int, sides: int, options: Options) -> tuple[Shape, ...]:
        return ((rows, rows),)

    def axes(self, options: Options) -> Mapping[str, int]:
        return {"n": 0}

    def sizes(self, shapes: Sequence[Shape], options: Options) -> Mapping[str, int]:
        return {"n": shapes[0][-1]}


class SystemSolver(Solver):
    """Its last operand, b, holds right-hand sides."""

    takes_vector = True

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        n, b = cores[0][0], cores[-1]
        if b[0] != n:
            hint = "; a batch of vectors needs a last axis, b[..., None]" if b[-1] == n else ""
            raise ValueError(f"the matrix is {n}×{n}, so b needs {n} rows, not {b[0]}{hint}")
        return (Spec(b, dtype),)

    def as_matrices(self, inputs: tuple, outputs: tuple, options: Options) -> tuple[Array, Array]:
        """The right-hand sides b and the solution x, each as a matrix even if it was given as a vector."""
        pair = inputs[-1], outputs[0]
        return pair if inputs[-1].ndim > 1 else (self.as_matrix(pair[0], options), self.as_matrix(pair[1], options))

    @abstractmethod
    def matrix(self, inputs: tuple, options: Options) -> np.ndarray:
        """The matrix that multiplies x, as the operands and the options give it."""

    def consistent_sides(self, inputs: tuple, options: Options) -> np.ndarray:
        return lift(self.matrix(inputs, options)) @ lift(inputs[-1])

    def axes(self, options: Options) -> Mapping[str, int]:
        return {"n": 0, "nrhs": 2}

    def sizes(self, shapes: Sequence[Shape], options: Options) -> Mapping[str, int]:
        cores = [shapes[0][-2:], shapes[-1][-2:]]
        return {"n": shapes[0][-1], "nrhs": self.side_count(cores)}

    def special_cases(self, dtype: np.dtype) -> Iterator[tuple[tuple[Shape, ...], str, Options]]:
        for n, batch in ((3, (3,)), (35, ())):
            *leading, _ = self.core_shapes(n, n, 1, self.defaults)
            yield (*(batch + core for core in leading), (n,)), "random", {}

    @staticmethod
    def side_count(cores: Sequence[Shape]) -> int:
        return int(np.prod(cores[-1])) // max(cores[0][0], 1)


def triangle(on: Algebra, a: Term, *, lower: bool, strict: bool = False) -> Term:
    return on.keep_band(a, low=-BEYOND, high=-strict) if lower else on.keep_band(a, low=int(strict), high=BEYOND)


def outside_triangle(n: int, *, lower: bool, strict: bool = False) -> np.ndarray:
    mask = ~np.tri(n, k=-strict, dtype=bool)
    return mask if lower else mask.T


def getrf(a: np.ndarray) -> tuple[np.ndarray, ...]:
    """`(lu, pivots, info)`; a singular matrix is factored to the end."""
    n = a.shape[-1]
    results = [((n, n), a.dtype), ((n,), np.dtype(np.int32))]
    return lapack.each_matrix(lapack.getrf, [a], results, keep_singular=True)


def pivot_growth(a: np.ndarray, *, either_way: bool = True) -> np.ndarray:
    """max|U| / max|A| of the reference factorisation, and at least 1: no solver that uses LU does better.

    A solver for row-major data may as well factor the transpose.
    """
    a = lift(a)
    scale = abs(a).max(axis=(-2, -1), initial=0)
    unit = a / np.maximum(scale, np.finfo(float).smallest_normal)[..., None, None]
    matrices = np.stack([unit, unit.swapaxes(-1, -2)] if either_way else [unit])
    return abs(np.triu(getrf(matrices)[0])).max(axis=(0, -2, -1), initial=1)


def lu_rounding(a: np.ndarray, *, either_way: bool = True) -> np.ndarray:
    """Pivoted elimination is stable in norm, not entry by entry."""
    return (abs(a).max(axis=(-2, -1), initial=0) * pivot_growth(a, either_way=either_way))[..., None, None]
