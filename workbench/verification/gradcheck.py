"""`gradcheck`."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.backends.claims import Convention
from workbench.backends.user.backend import name_of
from workbench.checks.derivatives import any_function
from workbench.checks.derivatives import structure as structures
from workbench.checks.derivatives.loss import Loss
from workbench.checks.derivatives.subject import CALL, Subject, is_floating
from workbench.checks.verdict import EarlyVerdict, Verdict
from workbench.core.arguments import integer, listed, require_kind
from workbench.diagnosis.gradients import CauseFinder
from workbench.reports.report import Report
from workbench.reports.result import Result
from workbench.verification import provenance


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
    verdicts = {}
    for place in places:
        verdict, wrong = any_function.judge(loss, place, declared.get(place), gradients[place])
        verdicts[place] = CauseFinder(wrong, gradients[place], needs).explain(verdict) if wrong else verdict
    # A shared input that sees one item's cotangent looks like a missing sum, unless the batched inputs are wrong too.
    if any(verdict.cause_name == "batch" for verdict in verdicts.values()):
        for place, verdict in verdicts.items():
            if verdict.cause and verdict.cause.pattern == "one cotangent":
                verdicts[place] = verdict._replace(cause=verdict.cause._replace(name="batch"))
    return verdicts
