"""Batched linear algebra: `ops.solve(a, b)`, and its gradient `ops.solve.vjp((a, b), (x,), (x_bar,))`."""

from workbench.ops.complex_parts import complex_ as complex
from workbench.ops.complex_parts import imag, real
from workbench.ops.diagonals import band_part, diag_part, eye, set_diag
from workbench.ops.eigen import eig
from workbench.ops.lu import lu_factor, lu_inverse, lu_solve
from workbench.ops.positive_definite import cholesky
from workbench.ops.products import gemm, gemv
from workbench.ops.systems import inv, solve
from workbench.ops.transposes import adjoint, symmetrize, transpose
from workbench.ops.triangular import trsm
from workbench.ops.vectors import axpy, copy, scal

# This is the catalogue, in the order of menus and tables.
__all__ = [  # noqa: RUF022
    "gemm",
    "gemv",
    "axpy",
    "scal",
    "copy",
    "trsm",
    "lu_factor",
    "lu_solve",
    "lu_inverse",
    "solve",
    "inv",
    "cholesky",
    "eig",
    "real",
    "imag",
    "complex",
    "adjoint",
    "transpose",
    "symmetrize",
    "eye",
    "diag_part",
    "set_diag",
    "band_part",
]
