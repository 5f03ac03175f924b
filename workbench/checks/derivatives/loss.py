"""The loss Re⟨ȳ, f(x)⟩ whose slopes are measured, in the best precision that f can be had in."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from workbench.checks.derivatives.structure import signs
from workbench.checks.derivatives.subject import Subject, is_floating
from workbench.checks.fitting import significant_bits
from workbench.core import dtypes
from workbench.core.arrays import cast, lift

SAME_FUNCTION = 0.3
"""How far f in double precision may be from f as given. Further, and it may be misreading its input."""


def rms(x: np.ndarray, rank: int = 0) -> np.ndarray:
    """Of the finite entries, over all but the first `rank` axes, which broadcast against x."""
    axes, sizes = tuple(range(rank, x.ndim)), np.where(np.isfinite(x), abs(x), 0)
    largest = sizes.max(axis=axes, keepdims=True, initial=np.finfo(float).smallest_normal)
    return largest * np.sqrt(np.square(sizes / largest).sum(axis=axes, keepdims=True) / max(prod(x.shape[rank:]), 1))


class Loss:
    def __init__(
        self,
        subject: Subject,
        inputs: tuple,
        reference: Callable[..., Any] | None,
        rng: np.random.Generator,
        *,
        real: bool = False,
    ) -> None:
        """`real` keeps the cotangents real."""
        self.subject, self.inputs, self.reference, self.rng = subject, inputs, reference, rng
        self.outputs = subject.forward(inputs)
        self.floating = [place for place, y in enumerate(self.outputs) if is_floating(y)]
        if not self.floating:
            raise ValueError("f returns no floating-point output, so it has no gradient")
        arrays = [x for x, is_number in zip(inputs, subject.is_number, strict=True) if not is_number]
        self.dtype = max((x.dtype for x in (*arrays, *self.outputs) if is_floating(x)), key=dtypes.eps)
        self.cotangents = self._draw_cotangents(real)
        self.point = tuple(lift(x) if is_floating(x) else x for x in inputs)
        self.lifted = True
        self.centre = self._lifted_outputs()
        if self.centre is None:
            self.lifted, self.centre = False, [lift(self.outputs[place]) for place in self.floating]
        self._weights = [
            np.where(np.isfinite(y), lift(self.cotangents[place]).conj(), 0)
            for place, y in zip(self.floating, self.centre, strict=True)
        ]
        self.all_finite = all(np.isfinite(lift(y)).all() for y in (*self.centre, *self.outputs) if is_floating(y))
        self.working_eps = self._working_eps()
        self.eps = max(dtypes.eps(self.dtype), self.working_eps)

    def _draw_cotangents(self, real: bool) -> tuple:
        """Weighted so that a large output does not drown a small one."""
        sizes = np.array([rms(lift(self.outputs[place])).item() for place in self.floating])
        exponents = np.frexp(np.where(sizes > 0, sizes, sizes.max()))[1]
        most = 4 if self.dtype in dtypes.HALF else 30
        cotangents: list[np.ndarray | None] = [None] * len(self.outputs)
        for place, exponent in zip(
            self.floating, np.clip(exponents.mean().round() - exponents, -most, most), strict=True
        ):
            y = self.outputs[place]
            cotangents[place] = cast(np.asarray(signs(self.rng, y.real if real else y) * 2.0**exponent), y.dtype)
        return tuple(cotangents)

    def _lifted_outputs(self) -> Any:
        given = [lift(self.outputs[place]) for place in self.floating]
        if self.reference is None and all(x is y for x, y in zip(self.point, self.inputs, strict=True)):
            return given
        try:
            lifted = self._evaluate(self.point)
        except Exception as error:
            if self.reference is not None:
                raise ValueError(
                    f"reference must take what f takes, in double precision, but raised {error!r}"
                ) from error
            return None
        if [y.shape for y in lifted] != [y.shape for y in given]:
            if self.reference is not None:
                raise ValueError("reference must return what f returns, but the shapes differ")
            return None
        close = all(
            np.isfinite(y)[np.isfinite(z)].all() and rms(y - z) <= SAME_FUNCTION * rms(z)
            for y, z in zip(lifted, given, strict=True)
        )
        return lifted if close or self.reference is not None else None

    def _evaluate(self, point: Sequence[Any]) -> list[np.ndarray]:
        if not self.lifted:
            point = [
                cast(x, like.dtype) if is_floating(like) else x for x, like in zip(point, self.inputs, strict=True)
            ]
        outputs = self.subject.forward(point, self.reference)
        return [lift(outputs[place]) for place in self.floating]

    def _working_eps(self) -> float:
        """A function may take and return float64, yet compute in less: then its results have few digits."""
        if not self.lifted:
            return dtypes.eps(self.dtype)
        nearby = [
            np.asarray(x * (1 + 2.0**-30 * self.rng.uniform(0.5, 1))) if is_floating(x) else x for x in self.point
        ]
        try:
            outputs = self._evaluate(nearby)
        except Exception:
            outputs = self.centre
        bits = max(map(significant_bits, outputs))
        if bits < 22 and all((y.round() == y).all() for y in outputs):  # whole numbers, as from `floor`
            return dtypes.eps(dtypes.FLOAT64)
        # With fewer than any type has, they are round numbers, such as the ones of a saturated softmax.
        return next(
            (dtypes.eps(kind) for most, kind in _BY_BITS if most - 2 <= bits <= most), dtypes.eps(dtypes.FLOAT64)
        )

    def values(self, point: Sequence[Any]) -> list[np.ndarray] | None:
        """None where f fails."""
        try:
            outputs = self._evaluate(point)
        except Exception:
            return None
        return outputs if [y.shape for y in outputs] == [y.shape for y in self.centre] else None

    def terms(self, outputs: Sequence[np.ndarray] | None, items: int) -> np.ndarray:
        """The change in each of the loss's terms, with a row for each item."""
        if outputs is None:
            return np.full((items, sum(y.size for y in self.centre) // items), np.nan)
        changes = [(w * (y - centre)).real for w, y, centre in zip(self._weights, outputs, self.centre, strict=True)]
        if not self.all_finite:
            changes = [np.where(w == 0, 0, change) for w, change in zip(self._weights, changes, strict=True)]
        return np.concatenate([change.reshape(items, -1) for change in changes], axis=1)

    def magnitudes(self, outputs: Sequence[np.ndarray], items: int) -> np.ndarray:
        sizes = [
            np.where(w == 0, 0, abs(w * y)).reshape(items, -1) for w, y in zip(self._weights, outputs, strict=True)
        ]
        return np.concatenate(sizes, axis=1)


_BY_BITS = ((8, dtypes.BFLOAT16), (11, dtypes.FLOAT16), (24, dtypes.FLOAT32))
