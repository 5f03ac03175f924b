"""What a library may choose as it likes: the order of eigenvalues, and the sign or phase of each eigenvector.

It may choose otherwise after a tiny step, and no derivative can be expected of the choice. Singular vectors are alike.
"""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from workbench.core import dtypes
from workbench.operations.ratios import adjoint_of

COLUMNS, ROWS = -2, -1
MOST_PAIRS = 2**22
"""Matching values compares every pair of them, and is not tried beyond this many."""
SEPARATION = 2.0**-10
"""Values are told apart if their gaps exceed this share of the largest."""


class Freedom(NamedTuple):
    """Its arrays are a function's floating outputs, in double precision, and its keys their places among those."""

    phases: Mapping[int, int] = MappingProxyType({})
    """For each output that consists of unit vectors, the axis along which they run."""
    order: bool = False
    """Whether the first output's last axis, and the vectors with it, may come in any order."""

    def is_complex(self, outputs: Sequence[np.ndarray]) -> bool:
        return any(dtypes.is_complex(outputs[place].dtype) for place in self.phases)

    def as_chosen_in(self, anchors: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The outputs, with the choices that bring them closest to the anchors."""
        chosen = list(outputs)
        if self.order:
            order = _nearest(anchors[0], outputs[0])
            chosen[0] = np.take_along_axis(outputs[0], order, -1)
            for place in self.phases:
                chosen[place] = np.take_along_axis(outputs[place], order[..., None, :], -1)
        for place, axis in self.phases.items():
            overlap = (chosen[place].conj() * anchors[place]).sum(axis, keepdims=True)
            chosen[place] = chosen[place] * np.where(overlap == 0, 1, np.sign(overlap))
        return chosen

    def without_phases(self, changes: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Cotangents or tangents of the outputs, less their parts along a turn of a phase."""
        rest = list(changes)
        for place, axis in self.phases.items():
            if dtypes.is_complex((vectors := outputs[place]).dtype):
                rest[place] = rest[place] - 1j * vectors * (vectors.conj() * rest[place]).sum(axis, keepdims=True).imag
        return rest


def candidates(outputs: Sequence[np.ndarray], nearby: Sequence[np.ndarray], eps: float) -> Iterator[Freedom]:
    """The freedoms that these outputs may have. `nearby` holds the first output again, each after a tiny step."""
    axes = {place: found for place, y in enumerate(outputs) if (found := _basis_axes(y, eps, has_values=place > 0))}
    by_columns, values = {place: found[0] for place, found in axes.items()}, outputs[0]
    vectors_fit = all(
        place > 0 and axis == COLUMNS and outputs[place][..., 0, :].shape == values.shape
        for place, axis in by_columns.items()
    )
    if vectors_fit and _are_apart(values) and any(_is_reordering(values, other) for other in nearby):
        yield Freedom(by_columns, order=True)
    elif axes:
        # A unitary matrix has unit columns and unit rows. An SVD's last factor is the one whose rows are free.
        if len(axes) > 1 and len(axes[max(axes)]) > 1:
            yield Freedom({**by_columns, max(axes): ROWS})
        yield Freedom(by_columns)


def _basis_axes(y: np.ndarray, eps: float, *, has_values: bool) -> list[int]:
    """The axes along which y holds orthonormal vectors. Eigenvectors, which follow their values, need only be unit."""
    axes = []
    for axis in (COLUMNS, ROWS) if y.ndim > 1 and y.size else ():
        vectors = y if axis == COLUMNS else y.swapaxes(-1, -2)
        length, count = vectors.shape[-2:]
        if (
            (count > 1 or has_values)
            and length > 1
            and count <= length
            and (abs(np.linalg.norm(vectors, axis=-2) - 1) < eps**0.5).all()
        ):
            overlaps = adjoint_of(vectors) @ vectors - np.eye(count)
            axes += [axis] * bool((has_values and axis == COLUMNS) or (abs(overlaps) < eps**0.5).all())
    return axes


def _distances(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return abs(values[..., :, None] - others[..., None, :])


def _nearest(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return _distances(values, others).argmin(axis=-1)


def _least_gap(values: np.ndarray) -> np.ndarray:
    return SEPARATION * abs(values).max(axis=-1)[..., None, None]


def _are_apart(values: np.ndarray) -> bool:
    if not values.ndim or not 0 < values.size * values.shape[-1] <= MOST_PAIRS:
        return False
    return bool(((_distances(values, values) > _least_gap(values)) | np.eye(values.shape[-1], dtype=bool)).all())


def _is_reordering(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether the others are the same values, in another order."""
    if others.shape != values.shape:
        return False
    same = _distances(values, others) < _least_gap(values) / 2
    return bool(same.any(axis=-1).all() and not same.diagonal(axis1=-2, axis2=-1).all())
