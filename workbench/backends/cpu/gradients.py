"""VJPs whose workspace does not grow with the batch."""

from typing import Any

import numpy as np

from workbench.backends.base import Backend
from workbench.backends.cpu import pieces, solvers
from workbench.backends.cpu.native import Native
from workbench.core import dtypes
from workbench.core.arrays import stacked
from workbench.operations.operation import Operation


def vjp(
    backend: Backend,
    native: Native,
    op: Operation,
    inputs: tuple,
    outputs: tuple,
    cotangents: tuple,
    needs: tuple,
    options: dict[str, Any],
) -> tuple:
    """Runs a fused kernel or else the rule, a piece of the batch at a time unless it needs no temporaries."""

    def fused(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple | None:
        if op.name not in solvers.FUSED_VJPS:
            return None
        return solvers.fused_vjp(native, op.name, inputs, outputs, cotangents, needs, options)

    def either(inputs: tuple, outputs: tuple, cotangents: tuple) -> tuple:
        return fused(inputs, outputs, cotangents) or backend.by_rule(op, inputs, outputs, cotangents, needs, options)

    inputs = tuple(map(stacked, inputs))
    is_entrywise = op.operands[0].rank is None  # then every axis is a batch axis
    ranks = [0] * len(inputs) if is_entrywise else op.ranks([x.shape for x in inputs], options)
    batch = pieces.batch_of(inputs, ranks)
    shared = [x.shape[: x.ndim - rank] != batch for x, rank in zip(inputs, ranks, strict=True)]
    has_sums = any(is_shared and needed for is_shared, needed in zip(shared, needs, strict=True))
    if not has_sums and not op.can_fail:
        return either(inputs, outputs, cotangents)
    if not has_sums and needs[-1] and (gradients := fused(inputs, outputs, cotangents)):
        return gradients

    output_ranks = [y.ndim - len(batch) for y in outputs]
    item_bytes = pieces.item_bytes([*inputs, *outputs], [*ranks, *output_ranks])
    # The gradient of an input that several items share is a sum, which is kept in double precision.
    gradients = tuple(
        None if not needed else np.zeros(x.shape, dtypes.lifted(x.dtype)) if is_shared else np.empty(x.shape, x.dtype)
        for x, needed, is_shared in zip(inputs, needs, shared, strict=True)
    )
    for piece in pieces.pieces(batch, item_bytes):
        parts = [
            tuple(pieces.part(x, rank, piece) for x, rank in zip(arrays, their_ranks, strict=True))
            for arrays, their_ranks in ((inputs, ranks), (outputs, output_ranks), (cotangents, output_ranks))
        ]
        for gradient, share, rank, is_shared in zip(gradients, either(*parts), ranks, shared, strict=False):
            if gradient is None:
                continue
            target = pieces.part(gradient, rank, piece)
            if is_shared:
                target += pieces.sum_to(share, target.shape)
            else:
                target[...] = share
    return tuple(None if g is None else g.astype(x.dtype, copy=False) for g, x in zip(gradients, inputs, strict=True))
