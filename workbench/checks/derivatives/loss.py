"""The loss Re⟨ȳ, f(x)⟩ whose slopes are measured, in the best precision that f can be had in."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from workbench.checks.derivatives.arguments import is_floating
from workbench.checks.derivatives.freedom import Freedom, candidates
from workbench.checks.derivatives.structure import signs
from workbench.checks.derivatives.subject import Subject
from workbench.checks.fitting import significant_bits
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.core.precision import Arithmetic, Precision

UNEXPLAINED = 1000
"""No algorithm that is worth checking errs by this many times what rounding its input would do."""
TINY_STEP = 2.0**-20
"""A relative step that single precision still notices, and that leaves separate eigenvalues apart."""
STAIRCASE = 0.1
"""Over a step below its rounding, a smooth function's second difference is far less than this share of its first."""
SAME_FUNCTION = 0.3
"""How far f in double precision may be from f as given. Further, and it may be misreading its input."""


def rms(x: np.ndarray, rank: int = 0) -> np.ndarray:
    """The root mean square of the finite entries, over all but the first `rank` axes, which broadcast against x."""
    axes, sizes = tuple(range(rank, x.ndim)), np.where(np.isfinite(x), abs(x), 0)
    largest = sizes.max(axis=axes, keepdims=True, initial=np.finfo(float).smallest_normal)
    return largest * np.sqrt(np.square(sizes / largest).sum(axis=axes, keepdims=True) / max(prod(x.shape[rank:]), 1))


class Settings(NamedTuple):
    """How a loss is to be measured."""

    seed: int
    reference: Callable[..., Any] | None = None
    accuracy: float = 0
    freedom: Freedom = Freedom()
    real: bool = False
    """Whether the cotangents are kept real."""
    precision: Precision | None = None


class Loss:
    """Its terms are the products of the real and the imaginary parts, so each is one coordinate of f, weighted."""

    def __init__(self, subject: Subject, inputs: tuple, settings: Settings, cotangents: tuple | None = None) -> None:
        """Without `cotangents`, they are drawn at random."""
        self.subject, self.inputs, self.settings, self.reference = subject, inputs, settings, settings.reference
        self.rng = np.random.default_rng(settings.seed)
        self.outputs = subject.forward(inputs)
        self.floating = [
            place for place, y in enumerate(self.outputs) if is_floating(y) and place not in subject.silent
        ]
        if not self.floating:
            raise ValueError("f returns no floating-point output, so it has no gradient")
        arrays = [x for x, leaf in zip(inputs, subject.leaves, strict=True) if not (leaf.is_number or leaf.is_constant)]
        self.given = [lift(self.outputs[place]) for place in self.floating]
        self.dtype = max(
            (x.dtype for x in (*arrays, *self.of_floating(self.outputs)) if is_floating(x)), key=dtypes.eps
        )
        self.arithmetic = Arithmetic.of(settings.precision, self.dtype)
        weights = self._draw_cotangents(settings.real) if cotangents is None else cotangents
        self.point = tuple(lift(x) if is_floating(x) else x for x in inputs)
        self.lifted = True
        self.centre = self._lifted_outputs()
        if self.centre is None:
            self.lifted, self.centre = False, self.given
        self.weights = [
            np.where(np.isfinite(y), lift(w), 0) for w, y in zip(self.of_floating(weights), self.centre, strict=True)
        ]
        self.cotangents = self.as_cotangents(self.weights)
        self._rows: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.all_finite = all(np.isfinite(y).all() for y in (*self.centre, *self.given))
        self.working_eps = self._working_eps()
        self.eps = max(dtypes.eps(self.dtype), self.working_eps, self.arithmetic.eps, settings.accuracy)

    def of_floating(self, outputs: Sequence[Any]) -> list[Any]:
        """The entries for the outputs that have a cotangent."""
        return [outputs[place] for place in self.floating]

    def without_phases(self, changes: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Cotangents or tangents of the floating outputs, less what only turns a free phase."""
        return self.settings.freedom.without_phases([lift(change) for change in changes], self.given)

    def freedoms(self) -> Iterator[Freedom]:
        """The choices that f's library may have made as it likes."""
        nearby = []
        for lifted in (True, True, False, False):
            point = [
                np.asarray(x + TINY_STEP * rms(x) * signs(self.rng, x)) if is_floating(x) else x for x in self.point
            ]
            with contextlib.suppress(Exception):
                nearby.append(self._evaluate(point, lifted=lifted)[0])
        return candidates(self.given, nearby, dtypes.eps(self.dtype))

    def as_cotangents(self, arrays: Sequence[np.ndarray]) -> tuple:
        """From arrays for the floating outputs: an entry for each output, in its dtype, or None."""
        # Finite differences see nothing of an infinite output, such as a masked score, so it gets no weight.
        finite = [np.where(np.isfinite(y), x, 0) for x, y in zip(arrays, self.centre, strict=True)]
        by_place = dict(zip(self.floating, self.without_phases(finite), strict=True))
        return tuple(
            cast(np.asarray(by_place[place]), y.dtype) if place in by_place else None
            for place, y in enumerate(self.outputs)
        )

    def _draw_cotangents(self, real: bool) -> tuple:
        """They are weighted so that a large output does not drown a small one."""
        sizes = np.array([rms(y).item() for y in self.given])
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
        given = self.given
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
        return lifted if self.reference is not None or (close and not self._is_another_function(lifted)) else None

    def _is_another_function(self, lifted: list[np.ndarray]) -> bool:
        """Whether f differs in double precision by far more than rounding explains, as if it drew other numbers."""
        eps = max(dtypes.eps(self.dtype), self.arithmetic.eps)
        gaps = [rms(y - z).item() for y, z in zip(lifted, self.given, strict=True)]
        if all(gap <= UNEXPLAINED * eps * rms(z) for gap, z in zip(gaps, self.given, strict=True)):
            return False
        try:
            moved = self._evaluate(
                [np.asarray(x + eps * rms(x) * signs(self.rng, x)) if is_floating(x) else x for x in self.point]
            )
        except Exception:
            return False
        return any(
            gap > UNEXPLAINED * (rms(x - y) + eps * rms(y)) for gap, x, y in zip(gaps, moved, lifted, strict=True)
        )

    def _evaluate(self, point: Sequence[Any], *, lifted: bool = True) -> list[np.ndarray]:
        if not lifted:
            point = [
                cast(x, like.dtype) if is_floating(like) else x for x, like in zip(point, self.inputs, strict=True)
            ]
        returned = self.of_floating(self.subject.forward(point, self.reference))
        # NumPy gives a real spectrum a real type, so an output's kind may change with a step.
        outputs = [cast(y, like.dtype) for y, like in zip(returned, self.given, strict=True)]
        if not any(self.settings.freedom):
            return outputs
        fits = all(y.shape == like.shape for y, like in zip(outputs, self.given, strict=True))
        return self.settings.freedom.as_chosen_in(self.given, outputs) if fits else outputs

    def _working_eps(self) -> float:
        """A function may take and return float64, yet compute in less: then its results have few digits."""
        if not self.lifted or (self.reference is None and self._rounds_as_declared()):
            return max(dtypes.eps(self.dtype), self.arithmetic.eps)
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

    def _rounds_as_declared(self) -> bool:
        """Whether f keeps its narrow arithmetic in double precision. Under small steps it is then a staircase."""
        if not self.arithmetic.eps:
            return False
        steps = [self.arithmetic.eps / 8 * x * signs(self.rng, x) if is_floating(x) else 0 for x in self.point]
        forth, back = (
            self.values(
                [np.asarray(x + sign * h) if is_floating(x) else x for x, h in zip(self.point, steps, strict=True)]
            )
            for sign in (1, -1)
        )
        triples = zip(forth or (), self.centre, back or (), strict=False)
        return any(rms(y) and rms(x - 2 * y + z) >= STAIRCASE * rms(x - z) for x, y, z in triples)

    @property
    def sums_grow(self) -> bool:
        """Whether a long sum errs more than its terms do. Narrow terms are summed in float32, unless declared."""
        return bool(self.arithmetic.accumulator) or not (self.dtype in dtypes.HALF or self.arithmetic.eps)

    def values(self, point: Sequence[Any]) -> list[np.ndarray] | None:
        """The floating outputs at this point, or None where f fails."""
        try:
            outputs = self._evaluate(point, lifted=self.lifted)
        except Exception:
            return None
        return outputs if [y.shape for y in outputs] == [y.shape for y in self.centre] else None

    def rows(self, items: int) -> tuple[np.ndarray, np.ndarray]:
        """The weights and f's value, as coordinates."""
        if items not in self._rows:
            self._rows[items] = coordinates(self.weights, items), coordinates(self.centre, items)
        return self._rows[items]

    def weighted(self, changes: np.ndarray) -> np.ndarray:
        """The terms for these changes in the coordinates. One with no weight counts for nothing, even if infinite."""
        weights = self.rows(len(changes))[0]
        return weights * changes if self.all_finite else np.where(weights == 0, 0, weights * changes)

    def terms(self, outputs: Sequence[np.ndarray] | None, items: int) -> np.ndarray:
        """The change in each of the loss's terms, with a row for each item."""
        centre = self.rows(items)[1]
        return np.full(centre.shape, np.nan) if outputs is None else self.weighted(coordinates(outputs, items) - centre)

    def arrays(self, rows: np.ndarray) -> list[np.ndarray]:
        """Undoes `coordinates`."""
        widths = [y.nbytes // rows.itemsize // len(rows) for y in self.centre]
        parts = np.split(rows, np.cumsum(widths)[:-1], axis=1)
        return [
            np.ascontiguousarray(part).view(y.dtype).reshape(y.shape)
            for part, y in zip(parts, self.centre, strict=True)
        ]


def coordinates(arrays: Sequence[np.ndarray], items: int) -> np.ndarray:
    """The real and imaginary parts of arrays in double precision, side by side, with a row for each item."""
    rows = [np.ascontiguousarray(y).reshape(items, y.size // items).view(np.float64) for y in arrays]
    return rows[0] if len(rows) == 1 else np.concatenate(rows, axis=1)


_BY_BITS = ((8, dtypes.BFLOAT16), (11, dtypes.FLOAT16), (24, dtypes.FLOAT32))
