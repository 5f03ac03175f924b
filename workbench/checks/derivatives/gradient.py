"""The gradient check: each input's gradient against both of its references, within what its conditioning allows."""

from collections.abc import Iterator, Sequence

import numpy as np

from workbench.cases.draw import Draw
from workbench.checks.derivatives.forms import judge_form
from workbench.checks.derivatives.references import Estimate, References
from workbench.checks.fitting import Entries, fit
from workbench.checks.symptoms import BrokenRule, WrongEntry, WrongGradient, as_index
from workbench.checks.trial import Trial, per_item
from workbench.checks.verdict import Cause, EarlyVerdict, PartialCall, Verdict, non_finite
from workbench.core import dtypes
from workbench.core.arrays import Shape, cast, lift
from workbench.operations.ratios import hermitian_part, quotient

LIMIT, COARSEST = 10, 0.01
# A half type's error is a rounding or two of its own, and ten of those would hide almost anything.
HALF_LIMIT, HALF_COARSEST = 2, 0.1
LINEAR_UP_TO = 0.1
"""At a coarser resolution, first-order error analysis says nothing, and nothing can fail."""
PARTIAL_CALLS_UP_TO = 200
"""The size of the first operand, up to which `needs` and None cotangents are tried too."""


def check_gradients(trial: Trial, outputs: tuple) -> dict[int, Verdict]:
    """A verdict for each floating input, by its place."""
    rng = trial.case.rng("gradient")
    cotangents = draw_cotangents(trial, outputs, rng)
    attempts = list(_attempts(trial, outputs, cotangents))

    inputs, chosen = trial.inputs, trial.sample()
    # A shared operand's gradient draws on the whole batch, so it cannot be judged from a sample.
    sampled = chosen is not None and set(trial.batches) == {trial.case.batch}
    if chosen is not None and sampled:
        inputs, outputs, cotangents = (trial.select(group, chosen) for group in (inputs, outputs, cotangents))
    references = References(trial.op, trial.options, inputs, outputs, cotangents, rng)

    verdicts = {}
    for place in np.flatnonzero(references.needs).tolist():
        candidates = [(how, gradients[place]) for how, gradients in attempts if gradients[place] is not None]
        try:
            if chosen is not None and sampled:
                for _, gradient in candidates:
                    if (bad := ~np.isfinite(lift(gradient))).any() and trial.case.matrix is None:
                        raise non_finite("gradient", gradient, bad)
                candidates = [(how, trial.select([gradient], chosen)[0]) for how, gradient in candidates]
            verdicts[place] = _judge_input(trial, references, place, candidates, chosen if sampled else None)
        except EarlyVerdict as early:
            verdicts[place] = early.verdict
    return verdicts


def draw_cotangents(trial: Trial, outputs: tuple, rng: np.random.Generator) -> tuple:
    """Random ones, in the outputs' types, of a loss that has a gradient at these outputs."""
    drawn = tuple(None if dtypes.is_integer(y.dtype) else Draw(rng, y.dtype).normal(y.shape) for y in outputs)
    if trial.case.family.real:
        drawn = tuple(None if y_bar is None else y_bar.real for y_bar in drawn)
    if outputs[0].size:
        admit = trial.op.portable_cotangents if trial.backend.foreign else trial.op.admissible_cotangents
        drawn = admit(tuple(map(lift, outputs)), drawn)
    return tuple(None if x is None else cast(np.asarray(x), y.dtype) for x, y in zip(drawn, outputs, strict=True))


def _attempts(trial: Trial, outputs: tuple, cotangents: tuple) -> Iterator[tuple[PartialCall | None, tuple]]:
    """The same gradients, asked for in each of the ways that a framework asks."""
    needs = tuple(not dtypes.is_integer(x.dtype) for x in trial.inputs)
    yield None, trial.backward(outputs, cotangents, needs)
    if trial.inputs[0].size > PARTIAL_CALLS_UP_TO or not trial.backend.takes_needs:
        return
    if trial.backend.foreign and (trial.case.family_name, trial.case.layout) != ("random", "contiguous"):
        return  # such a call can end a framework's process, and each costs seconds to start again
    if sum(needs) > 1:
        for place in np.flatnonzero(needs):
            alone = tuple(bool(other == place) for other in range(len(needs)))
            yield PartialCall(alone), _attempt(PartialCall(alone), trial, outputs, cotangents, alone)
    given = [place for place, y_bar in enumerate(cotangents) if y_bar is not None]
    if len(given) > 1:
        parts = [
            _attempt(
                PartialCall(output=place),
                trial,
                outputs,
                tuple(y_bar if other == place else None for other, y_bar in enumerate(cotangents)),
                needs,
            )
            for place in given
        ]
        sums = tuple(sum(terms) if needed else None for *terms, needed in zip(*parts, needs, strict=True))
        yield PartialCall(), sums


def _attempt(how: PartialCall, trial: Trial, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple:
    try:
        return trial.backward(outputs, cotangents, needs)
    except EarlyVerdict as early:
        early.verdict = early.verdict._replace(variant=how)
        raise


def _judge_input(
    trial: Trial,
    references: References,
    place: int,
    candidates: Sequence[tuple[PartialCall | None, np.ndarray]],
    chosen: np.ndarray | None,
) -> Verdict:
    dtype, batch = references.dtype, references.batches[place]
    limit, coarsest = (HALF_LIMIT, HALF_COARSEST) if dtype in dtypes.HALF else (LIMIT, COARSEST)
    if references.inputs[place].size == 0 or references.outputs[0].size == 0:
        if any(lift(gradient).any() for _, gradient in candidates):
            raise EarlyVerdict("fail", BrokenRule("the output is empty, so the gradient should be zero"), Cause())
        return Verdict("pass", ratio=0, limit=limit, resolution=0)

    if obstacle := references.op.gradient_obstacle(*references.given[:2]):
        raise EarlyVerdict("unsupported", obstacle)
    estimate = references.estimate(place)
    if np.isfinite(estimate.size).all() and not np.isfinite(lift(cast(estimate.gradient, dtype))).all():
        raise EarlyVerdict("unsupported", f"the gradient overflows {dtype}")
    if not np.all(limit * (estimate.allowance + estimate.slope.error) <= coarsest * estimate.size):
        estimate = estimate._replace(size=np.maximum(estimate.size, references.typical_size(place)))

    unread = trial.op.unread(trial.case.shapes, trial.options).get(place, False)
    verdicts = []
    for how, gradient in candidates:
        got = hermitian_part(lift(gradient)) if trial.op.hermitian_input else lift(gradient)
        verdict = _judge(estimate, gradient, got, batch, limit, coarsest, how, chosen)
        if verdict.status == "pass" and trial.op.hermitian_input:
            tolerance = limit * estimate.allowance
            verdict = judge_form(lift(gradient), tolerance, trial.backend.cholesky_gradient, [unread]) or verdict
        verdicts.append(verdict)
    verdict = max(verdicts, key=lambda v: (v.status == "fail", v.status != "pass", v.status == "pass" and v.ratio))
    if verdict.resolution <= coarsest:
        return verdict
    # Too ill-conditioned to judge the digits is not too ill-conditioned to expect a number.
    if np.all(
        estimate.size + estimate.allowance < dtypes.largest(dtype) * dtypes.eps(dtype)
    ) and not trial.near_singular(equilibrated=True):
        for _, gradient in candidates:
            if (bad := ~np.isfinite(lift(gradient))).any():
                raise non_finite("gradient", gradient, bad)
    return verdict


def _judge(
    estimate: Estimate,
    gradient: np.ndarray,
    got: np.ndarray,
    batch: Shape,
    limit: float,
    coarsest: float,
    how: PartialCall | None,
    chosen: np.ndarray | None,
) -> Verdict:
    """`got` is the part of `gradient` that the references can judge, in their precision."""
    along = per_item(np.add, (got.conj() * estimate.direction).real, batch)
    errors = {
        "the reference rule": per_item(np.maximum, abs(got - estimate.gradient), batch),
        "finite differences": abs(along - estimate.slope.value),
    }
    allowances = estimate.allowance, estimate.allowance + estimate.slope.error
    by_rule, _ = ratios = [quotient(error, allowed) for error, allowed in zip(errors.values(), allowances, strict=True)]
    # A gradient that is exactly zero has no size to be relative to, and the rule gives it no allowance.
    vanishes = (estimate.size == 0) & (estimate.allowance == 0)
    resolutions = [
        np.where(vanishes & np.isfinite(allowed), 0, quotient(limit * allowed, estimate.size)) for allowed in allowances
    ]

    for (reference, error), ratio, resolution in zip(errors.items(), ratios, resolutions, strict=True):
        wrong = ~(ratio < limit) & (resolution < max(LINEAR_UP_TO, 3 * coarsest))
        if not wrong.any():
            continue
        if not np.isfinite(got[wrong]).all():
            raise non_finite("gradient", gradient, ~np.isfinite(got))
        worst = np.unravel_index(np.argmax(np.where(wrong, ratio, -1)), batch)
        misses = abs(got - estimate.gradient)[worst]
        entry = np.unravel_index(np.argmax(misses), misses.shape)
        symptom = WrongGradient(reference, float(error[worst]), float(estimate.size[worst]), float(resolution[worst]))
        cause = Cause()
        if ratio is by_rule:
            index = as_index((*(worst if chosen is None else chosen[list(worst)]), *entry))
            symptom = symptom._replace(
                entry=WrongEntry(index, got[worst][entry], estimate.gradient[worst][entry], True)
            )
            cause = fit(gradient, Entries(got, estimate.gradient, limit * estimate.allowance))
        return Verdict("fail", symptom, cause, float(ratio[worst]), limit, symptom.resolution, how)

    worst_ratio, coarseness = float(np.max(ratios)), float(np.max(resolutions))
    if coarseness <= coarsest:
        return Verdict("pass", "", None, worst_ratio, limit, coarseness)
    message = f"too ill-conditioned at this precision to resolve an error of {coarsest:.0%} in the gradient"
    return Verdict("inconclusive", message, None, np.nan, limit, coarseness)
