"""`gradcheck`."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.user.backend import name_of
from workbench.checks.derivatives import structure as structures
from workbench.checks.derivatives.comparison import Comparison
from workbench.checks.derivatives.forms import judge_form
from workbench.checks.derivatives.ladder import CREDIBLE
from workbench.checks.derivatives.loss import Loss, rms
from workbench.checks.derivatives.numerical import NumericalGradient, over_rows
from workbench.checks.derivatives.subject import CALL, Subject, is_floating
from workbench.checks.symptoms import BrokenRule, WrongGradient
from workbench.checks.verdict import Cause, EarlyVerdict, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arguments import integer, listed, require_kind
from workbench.core.arrays import lift
from workbench.diagnosis.gradients import CauseFinder
from workbench.reports.report import Report
from workbench.reports.result import Result
from workbench.verification import provenance

WIDE_RANGE = 1e3


def gradcheck(
    f: Callable[..., Any],
    vjp: Callable[..., Any] | None,
    *inputs: Any,
    options: Mapping[str, Any] | None = None,
    wrt: int | Sequence[int] | None = None,
    structure: Mapping[int, str] | None = None,
    reference: Callable[..., Any] | None = None,
    arrays: str | None = None,
    convention: Convention | None = None,
    seed: int = 0,
) -> Report:
    """Checks the gradient of any function at these inputs, against finite differences, and returns the report.

    f: `f(*inputs, **options)` gives an array or a tuple of them.
    vjp: `vjp(inputs, outputs, cotangents, **options)` gives a gradient for each input, None for an integer one.
        If it is None, f is checked against the autodiff of PyTorch, JAX or Paddle.
    wrt: the places of the inputs to check; by default every floating-point array.
    structure: by place, "hermitian", "symmetric", "lower", "upper" or "triangular". Steps then keep to it.
    reference: a float64 twin of f, for an f that cannot run in float64 itself.
    arrays: what f and vjp take: "numpy", "cupy", "torch", "jax" or "paddle"; by default the inputs' own kind.
    convention: of complex gradients, and of the gradient of a Hermitian input.
    """
    started = time.monotonic()
    require_kind("convention", convention, Convention, "a wb.Convention(...)")
    require_kind("options", options, Mapping, "a dict")
    require_kind("structure", structure, Mapping, "a dict")
    if reference is not None and not callable(reference):
        raise TypeError(f"reference must be a function like f, not {type(reference).__name__}")
    subject = Subject(f, vjp, inputs, options or {}, arrays, convention)
    places = _places(subject, wrt)
    declared = {
        place: structures.resolve(subject.names[place], kind, subject.inputs[place])
        for given, kind in (structure or {}).items()
        for place in _places(subject, given, "structure")
    }

    rng = np.random.default_rng(integer("seed", seed, least=0))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # large steps may leave f's domain
        loss = Loss(subject, subject.inputs, reference or subject.twin(), rng)
        verdicts = _judge_all(loss, places, declared)
    for place, verdict in verdicts.items():
        if verdict.status == "inconclusive" and np.isnan(verdict.resolution):
            verdicts[place] = verdict._replace(resolution=np.inf)

    name = getattr(getattr(f, "func", f), "__name__", type(f).__name__).strip("<>")
    case = ", ".join(
        f"{x.dtype} {'×'.join(map(str, x.shape)) or 'scalar'}" for x in subject.inputs if isinstance(x, np.ndarray)
    )
    given = {"options": options, "structure": structure, "arrays": arrays, "convention": convention}
    settings = [f"{label}={value!r}" for label, value in given.items() if value] + [f"seed={seed}"]
    settings += [f"reference={name_of(reference)}"] if reference else []
    call = f"wb.gradcheck({name_of(f)}, {name_of(vjp) if vjp else None}, *inputs, {', '.join(settings)}"
    results = [
        Result(
            op=name,
            backend="yours",
            case=case,
            dtype=subject.inputs[place].dtype.name,
            check="gradient",
            operand=subject.names[place],
            must_conclude=True,
            again=f"{call}, wrt={subject.owners[place]})",
            **verdict.in_words(),
        )
        for place, verdict in verdicts.items()
    ]
    whose = "your vjp" if vjp else f"{subject.library.name}'s autodiff"
    precision = "double" if loss.working_eps < 1e-10 else "single" if loss.working_eps < 1e-4 else "half"
    witness = f"finite differences of {'the reference' if reference else name}"
    facts = {"backend": f"{whose}, against {witness} in {precision} precision"}
    return Report(results, facts | provenance.of_run(started, seed=seed))


def _places(subject: Subject, wrt: Any, role: str = "wrt") -> list[int]:
    inputs = subject.inputs
    if wrt is None:
        floating = [place for place, x in enumerate(inputs) if is_floating(x)]
        if not floating:
            raise ValueError(f"no input is a floating-point array, so there is no gradient to check: call {CALL}")
        # Beside arrays, a Python number is a constant unless `wrt` names it.
        return [place for place in floating if not subject.is_number[place]] or floating
    places = []
    for item in listed(role, wrt) or []:
        if not isinstance(item, str):
            item = integer(f"each place in {role}", item)
            item += (max(subject.owners, default=0) + 1) * (item < 0)
        named = [
            place
            for place, x in enumerate(inputs)
            if is_floating(x) and item in (subject.owners[place], subject.names[place])
        ]
        if not named:
            raise ValueError(f"{role} names input {item}, which is not one of the floating-point inputs")
        places += named
    return sorted(set(places))


def _judge_all(loss: Loss, places: Sequence[int], declared: Mapping[int, str]) -> dict[int, Verdict]:
    needs = tuple(place in places for place in range(len(loss.inputs)))
    try:
        if not any(np.isfinite(y).any() or not y.size for y in loss.centre):
            raise EarlyVerdict("inconclusive", "f is not finite at these inputs")
        gradients = loss.subject.backward(loss.inputs, loss.outputs, loss.cotangents, needs)
    except EarlyVerdict as early:
        return dict.fromkeys(places, early.verdict)
    verdicts = {place: _judge(loss, place, declared.get(place), gradients[place], needs) for place in places}
    # A shared input that sees one item's cotangent looks like a missing sum, unless the batched inputs are wrong too.
    if any(verdict.cause_name == "batch" for verdict in verdicts.values()):
        for place, verdict in verdicts.items():
            if verdict.cause and verdict.cause.pattern == "one cotangent":
                verdicts[place] = verdict._replace(cause=verdict.cause._replace(name="batch"))
    return verdicts


def _judge(loss: Loss, place: int, structure: str | None, gradient: np.ndarray, needs: tuple[bool, ...]) -> Verdict:
    if gradient.size == 0 or not any(y.size for y in loss.centre):
        if lift(gradient).any():
            return Verdict("fail", BrokenRule("the output is empty, so the gradient should be zero"), Cause())
        return Verdict("pass", ratio=0, limit=1, resolution=0)
    numerical = NumericalGradient(loss, place, structure)
    comparison = Comparison(numerical, gradient)
    if (bad := ~np.isfinite(comparison.got) & (numerical.reach > 0)).any():
        return _judge_non_finite(comparison, gradient, bad)

    verdict = comparison.verdict()
    if verdict.status == "inconclusive" and not comparison.rough.any() and any(map(_is_graded, loss.point)):
        # Small entries may need small steps, as under a logarithm. But those see less of them, so they come second.
        other = Comparison(NumericalGradient(loss, place, structure, entrywise=True), gradient)
        if other.verdict().status != "inconclusive":
            comparison, verdict = other, other.verdict()

    if verdict.status == "fail":
        finder = CauseFinder(comparison, gradient, needs)
        if unstable := finder.instability():
            return Verdict("inconclusive", unstable, None, np.nan, verdict.limit, comparison.relative_error)
        assert isinstance(verdict.symptom, WrongGradient)
        return verdict._replace(cause=finder.cause(), symptom=verdict.symptom._replace(entry=comparison.example()))
    return (_judge_form(comparison, lift(gradient)) if verdict.status == "pass" else None) or verdict


def _is_graded(x: Any) -> bool:
    sizes = abs(x[np.isfinite(x) & (x != 0)]) if is_floating(x) else np.zeros(0)
    return bool(sizes.max(initial=0) > WIDE_RANGE * sizes.min(initial=np.inf))


def _judge_non_finite(comparison: Comparison, gradient: np.ndarray, bad: np.ndarray) -> Verdict:
    numerical, slopes = comparison.numerical, comparison.numerical.sample.slopes
    smooth = ((over_rows(slopes.error) < CREDIBLE * numerical.size) | slopes.flat.all(axis=0)) & (comparison.rough == 0)
    fits = numerical.size <= numerical.weighed(np.full((), dtypes.largest(gradient.dtype) / 16))
    if numerical.loss.all_finite and (bad.reshape(numerical.items, -1).any(axis=1) & smooth & fits).any():
        return non_finite("gradient", gradient, bad).verdict._replace(resolution=float(comparison.resolutions.min()))
    comparison.wrong[:] = False
    if comparison.rough.any():
        return comparison.verdict()
    return Verdict(
        "inconclusive", "the gradient is not finite, but f is not smooth and finite here either, or its slope overflows"
    )


def _judge_form(comparison: Comparison, gradient: np.ndarray) -> Verdict | None:
    """Of the part of the gradient that steps within its structure cannot see."""
    numerical = comparison.numerical
    if numerical.structure is None:
        return None
    reach = np.min(
        numerical.reach.reshape(numerical.items, -1),
        axis=1,
        where=numerical.reach.reshape(numerical.items, -1) > 0,
        initial=np.inf,
    )
    tolerance = (comparison.limit * comparison.allowed / reach).reshape(numerical.batch)
    above = ~np.tri(gradient.shape[-2], gradient.shape[-1], dtype=bool)
    if numerical.structure == "hermitian":
        return judge_form(gradient, tolerance, numerical.loss.subject.convention.cholesky_gradient, [above, above.T])
    if numerical.structure == "symmetric":
        return None
    outside = gradient - comparison.got
    if (rms(outside, numerical.rank).reshape(numerical.batch) <= tolerance).all() and np.isfinite(outside).all():
        return None
    step = numerical.reach * structures.signs(numerical.loss.rng, numerical.x)
    if not numerical.sample_along([step - structures.project(numerical.structure, step)]).slopes.flat.all():
        return None  # f reads the other triangle, so a gradient there may be right
    other = "upper" if numerical.structure == "lower" else "lower"
    message = f"it is right in the {numerical.structure} triangle, but not zero in the {other} one, which f ignores"
    return Verdict("fail", BrokenRule(message), Cause("triangle", f"Only the {other} triangle is wrong."))
