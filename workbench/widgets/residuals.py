"""The residual of one result, entry by entry, and its forward error.

Double precision has no wider LAPACK to be compared with. So the residual is formed in more digits, and the forward
error is what that residual causes: exactly for a linear system, and to first order for a factorisation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench import backends
from workbench.core.arrays import lift
from workbench.operations.lu import swap_rows, unpack
from workbench.operations.operation import Operation, Options
from workbench.operations.ratios import adjoint_of, precise_product, quotient, wide


class Errors(NamedTuple):
    formula: str
    residual: np.ndarray
    """The magnitude of each entry of the residual, relative to the largest of the terms that cancel in it."""
    forward: float
    """The forward error, relative to the largest entry of the result."""


def errors(op: Operation, inputs: tuple, outputs: tuple, options: Options) -> Errors:
    """The errors of one matrix's result. Without a formula for `op` and these options, it is compared with SciPy's."""
    with np.errstate(all="ignore"):
        if op.name in FORMULAS and options == op.parse_options({}, inputs[0].dtype):
            read = [
                x.astype(float) if x.dtype == np.int8 else x
                for x, operand in zip(inputs, op.operands, strict=False)
                if operand.role != "addend"
            ]
            return FORMULAS[op.name](*map(lift, read), *map(lift, outputs))
        expected = backends.get("scipy").forward(op, tuple(map(lift, inputs)), options)[0][0]
        return _difference("result − reference", lift(outputs[0]), lift(expected))


def _relative(error: np.ndarray, size: np.ndarray) -> np.ndarray:
    return quotient(abs(error), abs(size).max(initial=0))


def _narrow(x: np.ndarray) -> np.ndarray:
    return x.astype(np.complex128 if np.iscomplexobj(x) else np.float64)


def _solved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.solve(_narrow(a), _narrow(b))
    except np.linalg.LinAlgError:
        return np.full(b.shape, np.nan)


def _difference(formula: str, got: np.ndarray, expected: np.ndarray) -> Errors:
    relative = _relative(wide(got) - expected, expected)
    return Errors(formula, relative.reshape(-1, np.atleast_1d(relative).shape[-1]), relative.max(initial=0))


def _system(a: np.ndarray, b: np.ndarray, x: np.ndarray, formula: str = "B − A·X") -> Errors:
    # A may be a product of factors, with more digits than a double holds.
    head = _narrow(a)
    residual = wide(b) - precise_product(head, x) - _narrow(a - head) @ x
    error = _solved(head, residual)
    return Errors(formula, _relative(residual, abs(head) @ abs(x)), _relative(error, x + error).max())


def _inverse(a: np.ndarray, x: np.ndarray) -> Errors:
    """The errors of an inverse, on the side where the residual is smaller, as in the verdict."""
    identity = np.eye(len(a))
    right, left = _system(a, identity, x, "I − A·X"), _system(a.T, identity, x.T, "I − X·A")
    return left._replace(residual=left.residual.T) if left.residual.max() < right.residual.max() else right


def _factored(lu: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    return swap_rows.reference(precise_product(*unpack(lu)), pivots, undo=True)[0]


def _between(left: np.ndarray, residual: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left⁻¹·residual·right⁻¹."""
    return _solved(right.T, _solved(left, residual).T).T


def _lu(a: np.ndarray, lu: np.ndarray, pivots: np.ndarray) -> Errors:
    lower, upper = unpack(lu)
    residual = wide(swap_rows.reference(a, pivots, undo=False)[0]) - precise_product(lower, upper)
    inner = _between(lower, residual, upper)
    parts = _relative(lower @ np.tril(inner, -1), lower), _relative(np.triu(inner) @ upper, upper)
    return Errors("P·A − L·U", _relative(residual, a), np.max(parts))


def _cholesky(a: np.ndarray, factor: np.ndarray) -> Errors:
    a = np.tril(a) + adjoint_of(np.tril(a, -1))
    residual = wide(a) - precise_product(factor, adjoint_of(factor))
    phi = _between(factor, residual, adjoint_of(factor)) * (np.tri(len(a)) - np.eye(len(a)) / 2)
    return Errors("A − L·Lᴴ", _relative(residual, a), _relative(factor @ phi, factor).max())


def _eig(a: np.ndarray, w: np.ndarray, v: np.ndarray) -> Errors:
    """The errors of an eigendecomposition. The forward error is that of the eigenvalues."""
    residual = precise_product(a, v) - wide(v) * wide(w)
    return Errors("A·V − V·W", _relative(residual, a), _relative(_solved(v, residual).diagonal(), w).max())


FORMULAS: dict[str, Callable[..., Errors]] = {
    "gemm": lambda a, b, c: _difference("C − A·B", c, precise_product(a, b)),
    "gemv": lambda a, x, y: _difference("y − A·x", y[:, None], precise_product(a, x[:, None])),
    "trsm": lambda a, b, x: _system(np.tril(a), b, x),
    "solve": _system,
    "lu_solve": lambda lu, pivots, b, x: _system(_factored(lu, pivots), b, x),
    "inv": _inverse,
    "lu_inverse": lambda lu, pivots, x: _inverse(_factored(lu, pivots), x),
    "lu_factor": _lu,
    "cholesky": _cholesky,
    "eig": _eig,
}
