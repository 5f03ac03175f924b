"""The cause of a wrong gradient: fitted to it where that works, and otherwise from the calls that pass."""

import dataclasses
from collections.abc import Callable
from copy import copy
from math import prod

import numpy as np

from workbench.checks.derivatives.comparison import Comparison
from workbench.checks.derivatives.loss import Loss, rms
from workbench.checks.derivatives.numerical import SHAKES, NumericalGradient
from workbench.checks.derivatives.structure import project, signs
from workbench.checks.derivatives.subject import is_floating
from workbench.checks.fitting import fit
from workbench.checks.symptoms import WrongGradient
from workbench.checks.verdict import Cause, EarlyVerdict, Verdict
from workbench.core import dtypes
from workbench.core.arrays import cast, lift
from workbench.operations.ratios import adjoint_of

SIGNIFICANT_SHARE = 1 / 30


class CauseFinder:
    def __init__(self, comparison: Comparison, gradient: np.ndarray, needs: tuple[bool, ...]) -> None:
        self.comparison, self.gradient, self.needs = comparison, gradient, needs
        self.numerical, self.loss = comparison.numerical, comparison.numerical.loss

    def explain(self, failure: Verdict) -> Verdict:
        """The failure with its cause and a wrong entry; or an inconclusive verdict, if the VJP is only unstable."""
        if unstable := self._instability():
            return Verdict("inconclusive", unstable, None, np.nan, failure.limit, self.comparison.relative_error)
        assert isinstance(failure.symptom, WrongGradient)
        return failure._replace(cause=self._cause(), symptom=failure.symptom._replace(entry=self.comparison.example()))

    def _is_significant(self, other: np.ndarray) -> bool:
        """Whether another gradient departs from this one by enough to matter beside the error that was found."""
        return self._departure(other) > self.comparison.relative_error * SIGNIFICANT_SHARE

    def _cause(self) -> Cause:
        if self._is_significant(self._again()):
            return Cause("nondeterministic", "The same call gives another gradient each time.")
        fitted = fit(self.gradient, self.comparison, self._rounds)
        if fitted.name == "symmetry" and self.numerical.structure is None and self._is_hermitian(self.numerical.x):
            hint = (
                f"The input is Hermitian: if it must stay so, pass structure={{{self.numerical.place}: 'hermitian'}}."
            )
            return Cause("symmetry", f"{fitted.evidence} {hint}")
        if fitted.name == "zero":
            return fitted
        if shared := self._sharing(fitted):
            return shared
        if fitted.name not in ("scale", "precision") and (convention := self._other_convention()):
            return Cause(
                "conjugate", " ".join(filter(None, [fitted.evidence * (fitted.name == "conjugate"), convention]))
            )
        return fitted if fitted.evidence else self._from_neighbours() or fitted

    def _instability(self) -> str | None:
        """The reason not to fail it, if its error is no more than the VJP's own response to rounding its arguments.

        A right formula can be less stable than its problem. This is never grounds for a pass.
        """
        loss, comparison = self.loss, self.comparison

        def shaken(arrays: tuple) -> tuple:
            return tuple(
                cast(np.asarray(lift(x) * (1 + dtypes.eps(x.dtype) * signs(loss.rng, x.real))), x.dtype)
                if is_floating(x)
                else x
                for x in arrays
            )

        if not self.gradient.any() or self._is_significant(self._again()):
            return None
        changes = [
            self._again(*map(shaken, (loss.inputs, loss.outputs, loss.cotangents))) - lift(self.gradient)
            for _ in range(SHAKES)
        ]
        noise = np.median([self.numerical.weighed(change) for change in changes], axis=0)
        if not (comparison.errors <= comparison.limit * np.hypot(noise, comparison.allowed))[comparison.wrong].all():
            return None
        return (
            f"it errs by {comparison.relative_error:.2g} relative, but changes as much when its arguments "
            "change in their last digit: the formula may be right, and is unstable here"
        )

    def _again(
        self, inputs: tuple | None = None, outputs: tuple | None = None, cotangents: tuple | None = None
    ) -> np.ndarray:
        """The gradient from another call of the VJP, with these arguments in place of its own. NaN if it fails."""
        loss = self.loss
        try:
            groups = inputs or loss.inputs, outputs or loss.outputs, cotangents or loss.cotangents
            return lift(loss.subject.backward(*groups, self.needs)[self.numerical.place])
        except EarlyVerdict:
            return np.full(self.gradient.shape, np.nan)

    def _departure(self, other: np.ndarray) -> float:
        if not np.isfinite(other).all():
            return np.nan
        return (rms(other - lift(self.gradient)) / rms(lift(self.gradient))).item()

    def _rounds(self) -> bool:
        """But for rounding, a VJP is linear in its cotangents. One that rounds its arguments ignores small changes."""
        loss = self.loss

        def scaled(arrays: tuple, factor: float) -> tuple:
            return tuple(cast(np.asarray(lift(x) * factor), x.dtype) if is_floating(x) else x for x in arrays)

        if self._is_significant(self._again(cotangents=scaled(loss.cotangents, 1.3)) / 1.3):
            return True
        last_digits = 1 + 8 * loss.eps
        return self._departure(
            self._again(scaled(loss.inputs, last_digits), scaled(loss.outputs, last_digits))
        ) == 0 and (self._departure(self._again(scaled(loss.inputs, 1.1), scaled(loss.outputs, 1.1))) > 0)

    def _sharing(self, fitted: Cause) -> Cause | None:
        """An input that several items share has the sum of their gradients."""
        loss, x = self.loss, self.numerical.x
        first = loss.centre[0]
        batch = first.shape[: first.ndim - x.ndim] if first.ndim > x.ndim else first.shape[:1]
        if (
            self.numerical.rank
            or not batch
            or prod(batch) < 2
            or any(y.shape[: len(batch)] != batch for y in loss.centre)
        ):
            return None
        shared = first.ndim > x.ndim or x.shape[0] == 1
        if fitted.name == "scale":
            averaged = shared and abs(self.comparison.factor() * prod(batch) - 1) < 1e-3
            return (
                Cause("broadcast", f"It is the mean over the {prod(batch)} items that share this input, not the sum.")
                if averaged
                else None
            )
        for which, index in (("first", 0), ("last", -1)):
            kept = np.zeros(batch[0], bool)
            kept[index] = True
            cotangents = tuple(
                y if y is None else np.where(kept.reshape(-1, *[1] * (y.ndim - 1)), y, 0).astype(y.dtype)
                for y in loss.cotangents
            )
            if batch[0] > 1 and self._departure(self._again(cotangents=cotangents)) == 0 and (shared or x.ndim > 2):
                return Cause(
                    "broadcast" if shared else "batch",
                    f"Only the {which} item's cotangent reaches it.",
                    "one cotangent",
                )
        return None

    def _other_convention(self) -> str | None:
        subject = self.loss.subject
        if subject.vjp is None or not any(
            is_floating(x) and dtypes.is_complex(x.dtype) for x in (self.gradient, *self.loss.outputs)
        ):
            return None
        other = "jax" if subject.convention.complex == "torch" else "torch"
        flip = dataclasses.replace(subject.convention, complex="jax").conjugated
        if self.comparison.agrees(
            project(self.numerical.structure, self._again(cotangents=flip(self.loss.cotangents)).conj())
        ):
            return f"It would pass with wb.Convention(complex={other!r})."
        return None

    def _from_neighbours(self) -> Cause | None:
        def of_squares(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
            return lambda x: change(x) if x.ndim > 1 and x.shape[-1] == x.shape[-2] else x

        if any(is_floating(x) and dtypes.is_complex(x.dtype) for x in (*self.loss.inputs, *self.loss.outputs)):
            nearby = self._nearby(np.real, real=True)
            if nearby and nearby.verdict().status == "pass":
                return Cause("conjugate", "The same call passes when the imaginary parts are zero.")
        if not any(is_floating(x) and x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1 for x in self.loss.inputs):
            return None
        nearby = None if self.numerical.structure else self._nearby(of_squares(lambda x: (x + adjoint_of(x)) / 2))
        if nearby and nearby.verdict().status == "pass":
            return Cause("transpose", "The same call passes when its square matrices are Hermitian.")
        nearby = self._nearby(of_squares(lambda x: x * np.eye(x.shape[-1])))
        if nearby and nearby.wrong.any() and fit(nearby.got, nearby).pattern == "wrong diagonal":
            return Cause("diagonal", "Given a diagonal matrix, only the diagonal is wrong.")
        return None

    def _nearby(self, change: Callable[[np.ndarray], np.ndarray], *, real: bool = False) -> Comparison | None:
        """The same check at other inputs; None if f cannot take them."""
        loss, numerical, subject = self.loss, self.numerical, copy(self.loss.subject)
        inputs = tuple(cast(np.asarray(change(lift(x))), x.dtype) if is_floating(x) else x for x in loss.inputs)
        if real:
            subject.options = {
                name: complex(v.real) if isinstance(v, complex) else v for name, v in subject.options.items()
            }
        try:
            other = Loss(subject, inputs, loss.reference, loss.rng, real=real)
            gradient = subject.backward(inputs, other.outputs, other.cotangents, self.needs)[numerical.place]
        except Exception:
            return None
        return (
            Comparison(NumericalGradient(other, numerical.place, numerical.structure), gradient)
            if other.all_finite and gradient.any()
            else None
        )

    def _is_hermitian(self, x: np.ndarray) -> bool:
        return bool(rms(x - adjoint_of(x)) <= 100 * self.loss.eps * rms(x))
