"""SciPy's LAPACK over a batch, in the matrices' own precision: NumPy would compute float32 in double."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench import dtypes
from workbench.arrays import Shape, broadcast_shapes

NON_FINITE = -1
"""The `info` of a matrix that holds NaN or infinity."""


def routine(name: str, dtype: np.dtype) -> Callable:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


def each_matrix(
    function: Callable[..., tuple],
    operands: Sequence[np.ndarray],
    results: Sequence[tuple[Shape, np.dtype]],
    *,
    keep_singular: bool = False,
) -> tuple[np.ndarray, ...]:
    """Gathers `function(*matrices) -> (*results, info)` over the broadcast batch.

    Where the first operand is not finite, LAPACK is not called. A matrix that fails is left as NaN.
    """
    batch = broadcast_shapes(*(x.shape[:-2] for x in operands))
    outputs = [np.full(batch + core, 0 if dtypes.is_integer(dtype) else np.nan, dtype) for core, dtype in results]
    info = np.zeros(batch, np.int32)
    if operands[0].shape[-1] == 0:
        return (*outputs, info)
    info[...] = np.where(np.isfinite(operands[0]).all(axis=(-2, -1)), 0, NON_FINITE)
    operands = [x if x.shape[:-2] == batch else np.broadcast_to(x, batch + x.shape[-2:]) for x in operands]
    for index in np.ndindex(batch):
        if info[index] == NON_FINITE:
            continue
        *values, info[index] = function(*[x[index] for x in operands])
        if info[index] == 0 or keep_singular:
            for output, value in zip(outputs, values, strict=True):
                output[index] = value
    return (*outputs, info)


def zero_pivot(triangle: np.ndarray) -> int:
    """The 1-based place of the first zero on the diagonal, or 0."""
    diagonal = triangle.diagonal()
    return 0 if diagonal.all() else int(np.argmin(diagonal != 0)) + 1


def eig(a: np.ndarray) -> tuple[np.ndarray, ...]:
    """`(w, v, info)`, complex, in LAPACK's normalisation."""
    geev, n, dtype = routine("geev", a.dtype), a.shape[-1], dtypes.complex_of(a.dtype)
    workspace = max(1, 66 * n)

    def decompose(matrix: np.ndarray) -> tuple:
        # Some builds of geev rescale a matrix of extreme norm and forget to scale its eigenvalues back.
        exponent = np.frexp(np.maximum(abs(matrix.real), abs(matrix.imag)).max())[1]
        limit = np.finfo(a.dtype).maxexp - 2
        scale = 2.0 ** int(np.clip(exponent, -limit, limit))
        *parts, _, v, info = geev(matrix * (1 / scale), compute_vl=False, lwork=workspace)
        if len(parts) == 1:
            return parts[0] * scale, v, info
        # A real matrix's conjugate pair shares two columns: the real and the imaginary part.
        first = np.flatnonzero(parts[1] > 0)
        vectors = v.astype(dtype)
        if info == 0:
            vectors.imag[:, first] = v[:, first + 1]
            vectors[:, first + 1] = vectors[:, first].conj()
        return (parts[0] + 1j * parts[1]) * scale, vectors, info

    return each_matrix(decompose, [a], [((n,), dtype), ((n, n), dtype)])
