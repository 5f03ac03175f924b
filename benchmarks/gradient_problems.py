"""The functions, right gradients and inputs that `benchmarks.verdicts` plants faults in."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from workbench import backends
from workbench.cases.draw import Draw
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.operations import catalogue
from workbench.operations.operation import Operation
from workbench.operations.ratios import adjoint_of

CONDITIONS = (1e1, 1e2, 1e4, 1e6, 1e8)
SCALES = (1e-6, 1, 1e6)
BATCH, ORDER, SIDES = 3, 5, 2
RULES = ("gemm", "trsm", "lu_factor", "lu_solve", "lu_inverse", "solve", "inv", "cholesky", "eig", "gemv", "axpy")


class Problem(NamedTuple):
    name: str
    condition: float
    scale: float
    f: Callable[..., tuple]
    vjp: Callable[..., tuple]
    inputs: tuple[np.ndarray, ...]
    structure: dict[int, str] | None = None


def grid(kinds: tuple[np.dtype, ...], seed: int) -> Iterator[tuple[Draw, float, float]]:
    for index, (dtype, condition, scale) in enumerate(itertools.product(kinds, CONDITIONS, SCALES)):
        yield Draw(np.random.default_rng([seed, index]), dtype), condition, scale


def _matrices(draw: Draw, op: Operation, condition: float) -> np.ndarray:
    shape = (BATCH, ORDER, ORDER)
    if op.structure == "diagonalizable":  # the eigenvectors' gradient is as ill-conditioned as their basis, squared
        basis = draw.conditioned(shape, condition**0.5)
        values = draw.scattered(shape[:-1]) if draw.is_complex else draw.spaced(shape[:-1])
        return (basis * values[..., None, :]) @ np.linalg.inv(basis)
    a = draw.conditioned(shape, condition, positive=op.structure == "positive")
    return adjoint_of(np.linalg.qr(a).R) if op.structure == "triangular" else a


def _of_rule(op: Operation, draw: Draw, condition: float, scale: float) -> Problem:
    scipy, options = backends.get("scipy"), op.parse_options({}, draw.dtype)
    inputs = list(op.operands_from(cast(_matrices(draw, op, condition) * scale, draw.dtype), options))
    cores = op.core_shapes(ORDER, ORDER, SIDES, options)
    # The second operand is shared by the batch.
    inputs += [
        cast(draw.normal(core) * scale, draw.dtype)
        for core, operand in zip(cores, op.operands, strict=True)
        if operand.role != "addend"
    ][len(inputs) :]
    start = scipy.forward(op, inputs, options)[0]
    smooth = op.smooth_near(start, options)  # with the pivots, or the eigenvalues' order, held fixed

    def f(*arrays: np.ndarray) -> tuple:
        return tuple(smooth(*arrays) if smooth else scipy.forward(op, arrays, options)[0])

    def vjp(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple:
        return scipy.backward(op, inputs, outputs, cotangents, tuple(x.dtype.kind != "i" for x in inputs), options)

    def in_own_precision(*arrays: np.ndarray) -> tuple:
        narrow = dtypes.eps(arrays[0].dtype) > 1e-10
        return tuple(cast(y, like.dtype) if narrow else y for y, like in zip(f(*arrays), start, strict=True))

    return Problem(
        op.name,
        condition,
        scale,
        in_own_precision,
        vjp,
        tuple(inputs),
        {0: "hermitian"} if op.hermitian_input else None,
    )


def catalogue_problems(seed: int = 0) -> Iterator[Problem]:
    for name in RULES:
        for draw, condition, scale in grid(dtypes.LAPACK, seed):
            yield _of_rule(catalogue.find(name), draw, condition, scale)


def softmax(x: np.ndarray) -> tuple:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return (e / e.sum(axis=-1, keepdims=True),)


def softmax_vjp(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple:
    (y,), (y_bar,) = outputs, cotangents
    return (y * (y_bar - (y * y_bar).sum(axis=-1, keepdims=True)),)


def _standardised(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    return (x - x.mean(axis=-1, keepdims=True)) / spread, spread


def layer_norm(x: np.ndarray, gain: np.ndarray) -> tuple:
    return (_standardised(x)[0] * gain,)


def layer_norm_vjp(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple:
    (x, gain), (y_bar,) = inputs, cotangents
    (z, spread), z_bar = _standardised(x), y_bar * gain
    x_bar = z_bar - z_bar.mean(axis=-1, keepdims=True) - z * (z * z_bar).mean(axis=-1, keepdims=True)
    return x_bar / spread, (y_bar * z).sum(axis=(0, 1))


def log_determinant(a: np.ndarray) -> tuple:
    lu = catalogue.find("lu_factor").reference(a)[0]
    return (np.log(abs(lu.diagonal(axis1=-2, axis2=-1))).sum(axis=-1),)


def log_determinant_vjp(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple:
    return (cotangents[0][..., None, None] * adjoint_of(catalogue.find("inv").reference(inputs[0])[0]),)


def qr(a: np.ndarray) -> tuple:
    """With R's diagonal positive, which makes it smooth."""
    q, r = scipy.linalg.qr(a)
    phases = np.sign(r.diagonal(axis1=-2, axis2=-1))
    return q * phases[..., None, :], r * phases.conj()[..., None]


def qr_vjp(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple:
    """Ā = (Q̄ + Q·H)·R⁻ᴴ, where H is the Hermitian matrix with the lower triangle of R·R̄ᴴ − Q̄ᴴ·Q."""
    (q, r), (q_bar, r_bar) = outputs, cotangents
    m = r @ adjoint_of(np.triu(r_bar)) - adjoint_of(q_bar) @ q
    h = np.tril(m, -1) + adjoint_of(np.tril(m, -1)) + m.real * np.eye(m.shape[-1], dtype=bool)
    trsm = catalogue.find("trsm")
    return trsm.reference(r, q_bar + q @ h, **{**trsm.defaults, "side": "right", "lower": False, "trans": "C"})[:1]


def expm(a: np.ndarray) -> tuple:
    return (scipy.linalg.expm(a),)


def expm_vjp(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple:
    """The corner of the exponential of a block triangle is a derivative."""
    a, n = adjoint_of(inputs[0]), inputs[0].shape[-1]
    return (scipy.linalg.expm(np.block([[a, cotangents[0]], [0 * a, a]]))[..., :n, n:],)


def other_problems(seed: int = 0) -> Iterator[Problem]:
    """The exponentials overflow or saturate at scale 1e6, so theirs is 10."""
    shape = (BATCH, ORDER, ORDER)
    functions: list[tuple[Any, Any, tuple[np.dtype, ...], float]] = [
        (softmax, softmax_vjp, dtypes.REAL, 10),
        (layer_norm, layer_norm_vjp, dtypes.REAL, np.inf),
        (log_determinant, log_determinant_vjp, dtypes.LAPACK, np.inf),
        (qr, qr_vjp, dtypes.LAPACK, np.inf),
        (expm, expm_vjp, dtypes.LAPACK, 10),
    ]
    for f, vjp, kinds, largest in functions:
        for draw, condition, scale in grid(kinds, seed):
            inputs = [draw.conditioned(shape, condition) * min(scale, largest)]
            inputs += [draw.normal((ORDER,))] * (f is layer_norm)
            yield Problem(f.__name__, condition, scale, f, vjp, tuple(cast(lift(x), draw.dtype) for x in inputs))
