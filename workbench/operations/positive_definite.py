"""cholesky."""

from collections.abc import Iterator, Sequence

import numpy as np

from workbench.core import lapack
from workbench.core.arrays import Array, Shape
from workbench.core.precision import Arithmetic
from workbench.operations.algebra import Algebra
from workbench.operations.operation import Operand, Options
from workbench.operations.options import Flag
from workbench.operations.ratios import Measure, adjoint_of, count, factor_residual
from workbench.operations.solver import Solver, outside_triangle, triangle


class Cholesky(Solver):
    """L with a = L·Lᴴ, or U with a = Uᴴ·U. Reads only that triangle of a; the gradient is Hermitian."""

    name = "cholesky"
    operands = (Operand("a"),)
    options = {"upper": Flag()}
    structure = "positive"
    hermitian_input = True
    failure = "is not positive definite: pivot {pivot} is not positive"

    def reference(self, a: Array, *, upper: bool) -> tuple[Array, ...]:
        named = np.triu(a) if upper else np.tril(a)
        return lapack.each_matrix(lambda matrix: lapack.potrf(matrix, upper=upper), [named], [(a.shape[-2:], a.dtype)])

    def rule(
        self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, *, upper: bool
    ) -> tuple:
        """Ā = sym(L⁻ᴴ·Φ(Lᴴ·L̄)·L⁻¹), where Φ keeps the lower triangle and halves the diagonal.

        Murray, "Differentiation of the Cholesky decomposition", arXiv:1602.07527.
        """
        factor, factor_bar = (on.adjoint(x) if upper else x for x in (*outputs, *cotangents))
        phi = on.band_part(factor.H @ triangle(on, factor_bar, lower=True), upper=0, edge_scale=0.5)
        return (on.symmetrize(on.trsm(factor, on.trsm(factor, phi, trans="C"), side="right")),)

    def measures(self, inputs: tuple, outputs: tuple, options: Options, arithmetic: Arithmetic) -> Iterator[Measure]:
        a, factor = (adjoint_of(x) if options["upper"] else x for x in (*inputs, *outputs))
        identity = np.eye(a.shape[-1], dtype=bool)
        below = np.tril(a, -1)
        hermitian = np.where(identity, a.real, below + adjoint_of(below))
        diagonal = factor[..., identity]
        yield count("nonzeros in the other triangle", (np.triu(factor, 1) != 0).sum(axis=(-2, -1)), "triangle")
        not_positive = (diagonal.real <= 0) | (diagonal.imag != 0)
        yield count("diagonal entries not positive", not_positive.sum(axis=-1), "diagonal")
        yield factor_residual(hermitian, factor, adjoint_of(factor), arithmetic=arithmetic)

    def rounding(self, inputs: tuple, options: Options) -> list[Array]:
        """|L|·|L|ᴴ is at most √(aᵢᵢ·aⱼⱼ), however the matrix is scaled."""
        roots = np.sqrt(abs(inputs[0].diagonal(axis1=-2, axis2=-1)))
        return [roots[..., :, None] * roots[..., None, :]]

    def admissible_step(self, place: int, x: np.ndarray, step: np.ndarray) -> np.ndarray:
        return (step + adjoint_of(step)) / 2**0.5

    def unread(self, shapes: Sequence[Shape], options: Options) -> dict[int, np.ndarray | bool]:
        return {0: outside_triangle(shapes[0][-1], lower=not options["upper"])}

    def multiply_adds(self, cores: Sequence[Shape], options: Options) -> float:
        return cores[0][0] ** 3 / 6


cholesky = Cholesky()
