"""Batched linear algebra: `ops.solve(a, b)`, and its gradient `ops.solve.vjp((a, b), (x,), (x_bar,))`."""

from workbench.operations.complex_parts import complex_ as complex
from workbench.operations.complex_parts import imag, real
from workbench.operations.diagonals import band_part, diag_part, eye, set_diag
from workbench.operations.eigen import eig
from workbench.operations.lu import lu_factor, lu_inverse, lu_solve
from workbench.operations.positive_definite import cholesky
from workbench.operations.products import gemm, gemv
from workbench.operations.systems import inv, solve
from workbench.operations.transposes import adjoint, symmetrize, transpose
from workbench.operations.triangular import trsm
from workbench.operations.vectors import axpy, copy, scal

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
