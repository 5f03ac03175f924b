"""gemm and gemv: tiny matrices in the lanes of a vector, the rest through NumPy's BLAS with no needless pass."""

import functools
from math import prod
from typing import Any

import numpy as np

from workbench import dtypes
from workbench.arrays import Shape, apply_trans
from workbench.cpu import pieces
from workbench.cpu.native import CONJUGATED, SECOND_CONJUGATED, Native, new_output
from workbench.ops import products

LARGEST_IN_LANES, LEAST_BATCH = 8, 64
"""See benchmarks/crossover.py."""


def suits_lanes(sizes: Shape, count: int) -> bool:
    return min(sizes) > 0 and max(sizes) <= LARGEST_IN_LANES and count >= LEAST_BATCH


def gemm(native: Native, a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None, **options: Any) -> np.ndarray:
    alpha, beta, trans_a, trans_b = (options[name] for name in ("alpha", "beta", "trans_a", "trans_b"))
    operands = [a, b] if c is None else [a, b, c]
    left, right = (x.swapaxes(-1, -2) if trans in "TC" else x for x, trans in ((a, trans_a), (b, trans_b)))
    batch, sizes = pieces.batch_of(operands, [2] * len(operands)), (*left.shape[-2:], right.shape[-1])
    out = new_output((*batch, sizes[0], sizes[2]), dtypes.INT32 if a.dtype == dtypes.INT8 else a.dtype)
    conjugates = [dtypes.is_complex(a.dtype) and trans in "CR" for trans in (trans_a, trans_b)]

    if a.dtype not in dtypes.LAPACK:
        return pieces.fill(out, lambda *parts: products.gemm.reference(*parts, **options)[0], operands, 2)
    if suits_lanes(sizes, prod(batch)):
        scalars = (None if alpha == 1 else np.array(alpha, a.dtype), np.array(beta, a.dtype))
        flags = CONJUGATED * conjugates[0] | SECOND_CONJUGATED * conjugates[1]
        arrays = (out, left, right, c if beta != 0 else None, *scalars)
        native.in_lanes("Gemm", arrays, flags, a.dtype, max(sizes), prod(batch))
        return out

    has_temporaries = beta != 0 or any(conjugates) or not (a.flags.forc and b.flags.forc)
    size = pieces.item_bytes([out, a, b], [2, 2, 2]) if has_temporaries or alpha != 1 else 0
    for where in pieces.pieces(batch, size) if size else [(slice(None),) * len(batch)]:
        part = functools.partial(pieces.part, rank=2, where=where)
        target = np.matmul(apply_trans(part(a), trans_a), apply_trans(part(b), trans_b), out=part(out))
        if alpha != 1:
            target *= alpha
        if c is not None and beta != 0:
            target += part(c) if beta == 1 else beta * part(c)
    return out


def gemv(native: Native, *inputs: np.ndarray, **options: Any) -> np.ndarray:
    matrices, flags = products.gemv.as_gemm(inputs, options)
    return gemm(native, *matrices, **flags)[..., 0]
