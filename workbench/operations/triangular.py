"""trsm."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from workbench.core import lapack
from workbench.core.arrays import Array, Shape, apply_trans, lift
from workbench.core.precision import Arithmetic
from workbench.operations.algebra import ADJOINT_OF, Algebra
from workbench.operations.operation import Operand, Options, Spec
from workbench.operations.options import ALPHA, TRANS, Choice, Flag
from workbench.operations.ratios import Measure, system_residual, wide
from workbench.operations.solver import SystemSolver, outside_triangle, triangle


def read_triangle(a: np.ndarray, *, lower: bool, unit_diagonal: bool) -> np.ndarray:
    """The matrix that a triangular solve takes `a` for."""
    n = a.shape[-1]
    return np.where(outside_triangle(n, lower=lower, strict=unit_diagonal), np.eye(n, dtype=a.dtype), a)


class Trsm(SystemSolver):
    """Solves op(a)·x = α·b, or x·op(a) = α·b with `side="right"`, reading only the named triangle."""

    name = "trsm"
    operands = (Operand("a"), Operand("b"))
    options = {
        "alpha": ALPHA,
        "side": Choice("left", "right"),
        "lower": Flag(default=True),
        "trans": TRANS,
        "unit_diagonal": Flag(),
    }
    structure = "triangular"
    failure = "is singular: diagonal entry {pivot} (its pivot) is exactly zero"

    def result_specs(self, cores: Sequence[Shape], dtype: np.dtype, options: Options) -> tuple[Spec, ...]:
        if options["side"] == "left":
            return super().result_specs(cores, dtype, options)
        n, b = cores[0][0], cores[1]
        if b[-1] != n:
            raise ValueError(f"the matrix is {n}×{n} and on the right, so b needs {n} columns, not {b[-1]}")
        return (Spec(b, dtype),)

    def as_matrix(self, vector: Array, options: Options) -> Array:
        return vector[..., None] if options["side"] == "left" else vector[..., None, :]

    def reference(
        self, a: Array, b: Array, *, alpha: complex, side: str, lower: bool, trans: str, unit_diagonal: bool
    ) -> tuple[Array, ...]:
        a = apply_trans(read_triangle(a, lower=lower, unit_diagonal=unit_diagonal), trans)
        # x·A = b is Aᵀ·xᵀ = bᵀ.
        mirror = "T" if side == "right" else "N"
        a, b, lower = apply_trans(a, mirror), apply_trans(b, mirror), lower ^ (trans in "TC") ^ (side == "right")
        substitute = functools.partial(lapack.trsm, lower=lower, unit_diagonal=unit_diagonal)
        x, info = lapack.each_matrix(substitute, [a, b if alpha == 1 else alpha * b], [(b.shape[-2:], a.dtype)])
        return np.ascontiguousarray(apply_trans(x, mirror)), info

    def rule(
        self, on: Algebra, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, **options: Any
    ) -> tuple:
        """With y = op(a)⁻ᴴ·x̄: b̄ = ᾱ·y, and op(Ā) = −y·xᴴ within the triangle. On the right, all is mirrored."""
        (a, _), (x,), (x_bar,) = inputs, outputs, cotangents
        trans, alpha = options["trans"], options["alpha"]
        y = on.trsm(a, x_bar, **{**options, "alpha": 1, "trans": ADJOINT_OF[trans]})
        a_bar = (-y @ x.H if options["side"] == "left" else -x.H @ y).op(trans)
        return (
            triangle(on, a_bar, lower=options["lower"], strict=options["unit_diagonal"]) if needs[0] else None,
            y if alpha == 1 else alpha.conjugate() * y,
        )

    def measures(self, inputs: tuple, outputs: tuple, options: Options, arithmetic: Arithmetic) -> Iterator[Measure]:
        b, x = self.as_matrices(inputs, outputs, options)
        system = self.matrix(inputs, options), x, options["alpha"] * wide(b)
        left, unknowns, sides = (apply_trans(part, "N" if options["side"] == "left" else "T") for part in system)
        yield system_residual(left, unknowns, sides, arithmetic=arithmetic)

    def matrix(self, inputs: tuple, options: Options) -> np.ndarray:
        a = read_triangle(inputs[0], lower=options["lower"], unit_diagonal=options["unit_diagonal"])
        return apply_trans(a, options["trans"])

    def consistent_sides(self, inputs: tuple, options: Options) -> np.ndarray:
        if options["side"] == "left":
            return super().consistent_sides(inputs, options)
        return lift(inputs[-1]) @ lift(self.matrix(inputs, options))

    def core_shapes(self, rows: int, columns: int, sides: int, options: Options) -> tuple[Shape, ...]:
        return (rows, rows), (rows, sides) if options["side"] == "left" else (sides, rows)

    def operands_from(self, matrix: np.ndarray, options: Options) -> tuple[np.ndarray, ...]:
        """The first operand, made from a lower triangle."""
        if options["unit_diagonal"]:
            # Scaled as if to ones, to keep its conditioning; the stored diagonal must then be ignored.
            diagonal = matrix.diagonal(axis1=-2, axis2=-1)[..., None, :]
            below = np.tri(matrix.shape[-1], k=-1, dtype=bool) & (diagonal != 0)
            matrix = np.where(below, wide(matrix) / np.where(below, diagonal, 1), matrix).astype(matrix.dtype)
        return (matrix if options["lower"] else matrix.swapaxes(-1, -2),)

    def unread(self, shapes: Sequence[Shape], options: Options) -> dict[int, np.ndarray | bool]:
        return {0: outside_triangle(shapes[0][-1], lower=options["lower"], strict=options["unit_diagonal"])}

    def special_cases(self, dtype: np.dtype) -> Iterator[tuple[tuple[Shape, ...], str, Options]]:
        yield from super().special_cases(dtype)
        yield ((3, 3, 3), (3,)), "random", {"side": "right"}

    def multiply_adds(self, cores: Sequence[Shape], options: Options) -> float:
        return cores[0][0] ** 2 / 2 * self.side_count(cores)


trsm = Trsm()
