"""Operations that only stream through memory. NumPy is at the limit there; these spare it the reference's extra
passes and temporaries. Those that are not here have none to spare."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench import dtypes
from workbench.arrays import Shape, broadcast_shapes
from workbench.bands import Offsets, band_of, kept_band, stack_shape
from workbench.cpu import pieces
from workbench.ops import transposes, vectors


def scal(x: np.ndarray, *, alpha: complex) -> np.ndarray:
    return np.multiply(x, alpha, dtype=dtypes.arithmetic(x.dtype), out=np.empty(x.shape, x.dtype), casting="unsafe")


def axpy(x: np.ndarray, y: np.ndarray, *, alpha: complex) -> np.ndarray:
    out = np.empty(broadcast_shapes(x.shape, y.shape), x.dtype)
    if alpha == 1:
        return np.add(x, y, out=out)
    if x.dtype in dtypes.HALF:
        return pieces.fill(out, lambda *parts: vectors.axpy.reference(*parts, alpha=alpha)[0], [x, y], 0)
    return np.add(np.multiply(x, alpha, out=out), y, out=out)


def adjoint(a: np.ndarray) -> np.ndarray:
    mirror = a.swapaxes(-1, -2)
    return np.conjugate(mirror, order="C") if dtypes.is_complex(a.dtype) else mirror.copy()


def symmetrize(a: np.ndarray) -> np.ndarray:
    out = np.empty(a.shape, a.dtype)
    if a.dtype not in dtypes.HALF:
        try:
            with np.errstate(over="raise"):
                for where in pieces.pieces(a.shape[:-2], 8 * pieces.item_bytes([a], [2])):
                    given, target = pieces.part(a, 2, where), pieces.part(out, 2, where)
                    mirror = given.swapaxes(-1, -2)
                    np.add(
                        given, np.conjugate(mirror, out=target) if dtypes.is_complex(a.dtype) else mirror, out=target
                    )
                    target *= 0.5
            return out
        except FloatingPointError:
            pass  # the reference halves first where it must
    return pieces.fill(out, lambda part: transposes.symmetrize.reference(part)[0], [a], 2)


def _diagonal(a: np.ndarray, offset: int) -> np.ndarray:
    """A view that can be written to."""
    corner = a[..., max(-offset, 0) :, max(offset, 0) :]
    length = min(corner.shape[-2:])
    return np.einsum("...ii->...i", corner[..., :length, :length])


def _offsets_inside(matrix: Shape, k: Offsets) -> range:
    low, high = band_of(k)
    return range(max(low, 1 - matrix[0]), min(high + 1, matrix[1]))


def diag_part(a: np.ndarray, *, k: Offsets, padding: complex) -> np.ndarray:
    if isinstance(k, int):
        return a.diagonal(k, -2, -1).copy()
    stack = np.full(a.shape[:-2] + stack_shape(a.shape[-2:], k), a.dtype.type(padding), a.dtype)
    for offset in _offsets_inside(a.shape[-2:], k):
        diagonal = a.diagonal(offset, -2, -1)
        stack[..., k[1] - offset, : diagonal.shape[-1]] = diagonal
    return stack


def set_diag(a: np.ndarray, diagonals: np.ndarray, *, k: Offsets) -> np.ndarray:
    stack = diagonals[..., None, :] if isinstance(k, int) else diagonals
    out = np.empty(pieces.batch_of([a, stack], [2, 2]) + a.shape[-2:], a.dtype)
    out[...] = a
    for offset in _offsets_inside(a.shape[-2:], k):
        diagonal = _diagonal(out, offset)
        diagonal[...] = stack[..., band_of(k)[1] - offset, : diagonal.shape[-1]]
    return out


def keep_band(a: np.ndarray, *, low: int, high: int, edge_scale: complex = 1) -> np.ndarray:
    rows, columns = a.shape[-2:]
    if a.size == 0 or (low <= 1 - rows and high >= columns - 1):
        out = a.copy()
    else:
        kept = np.tri(rows, columns, min(high, columns), bool) & ~np.tri(rows, columns, max(low - 1, -rows), bool)
        out = np.zeros(a.shape, a.dtype)
        np.copyto(out, a, where=kept)
    if edge_scale != 1:
        edge = _diagonal(out, high)
        np.multiply(edge, edge_scale, dtype=dtypes.arithmetic(a.dtype), out=edge, casting="unsafe")
    return out


def band_part(a: np.ndarray, *, lower: int, upper: int, edge_scale: complex) -> np.ndarray:
    low, high = kept_band(lower, upper)
    return keep_band(a, low=low, high=high, edge_scale=edge_scale)


def sum_to(x: np.ndarray, *, shape: Shape) -> np.ndarray:
    return x.copy() if x.shape == shape else pieces.sum_to(x, shape).astype(x.dtype, order="C")


FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (scal, axpy, adjoint, symmetrize, diag_part, set_diag, keep_band, band_part, sum_to)
}
