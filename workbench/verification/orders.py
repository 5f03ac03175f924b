"""`gradcheck`'s first and second order, each in the modes that were asked for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from workbench.checks.derivatives.any_function import DerivativeCheck, Mode
from workbench.checks.derivatives.comparison import limits_for
from workbench.checks.derivatives.freedom import COLUMNS
from workbench.checks.derivatives.loss import Loss, Settings
from workbench.checks.derivatives.subject import Subject
from workbench.checks.derivatives.values import judge_values
from workbench.checks.symptoms import Raised, WrongValue
from workbench.checks.verdict import Variant, Verdict
from workbench.core import dtypes
from workbench.core.arrays import cast
from workbench.diagnosis.gradients import conclude, suggesting_accuracy

NEARBY_STEPS = (2.0**-6, 2.0**-12)
"""How far from the inputs a rule is tried again. The second is for when the first leaves f's domain."""
UNMOVED = (
    "moving this input moved nothing, so its gradient was not tested: f may be saturated or flat here, "
    "ignore the input, or reach it through a closure and not through its argument"
)


class Question(NamedTuple):
    """One thing that gets a verdict. With no `place`, it is f's own value."""

    place: int | None
    mode: Mode = "reverse"
    order: int = 1


class Plan(NamedTuple):
    places: list[int]
    modes: tuple[Mode, ...]
    structures: dict[int, str]
    cotangents: tuple | None
    """The user's own."""


class Answers(NamedTuple):
    verdicts: dict[Question, Verdict]
    notes: list[str]
    loss: Loss


def first_order(subject: Subject, plan: Plan, settings: Settings) -> Answers:
    """Where the outputs have a free order, sign or phase, what did not pass is tried again with that held fixed."""
    answers = _at_inputs(subject, plan, settings)
    if all(verdict.status == "pass" for verdict in answers.verdicts.values()):
        return answers
    for freedom in answers.loss.freedoms():
        again = _at_inputs(subject, plan, settings._replace(freedom=freedom))
        # Where f's own value has no verdict now, it differed from the reference's only in those choices.
        unlike = Verdict("inconclusive", f"f and its reference differ, but only in {_choices(again.loss)}")
        verdicts = {
            question: _revised(old, again.verdicts[question], again.loss) if question in again.verdicts else unlike
            for question, old in answers.verdicts.items()
        }
        if [v.status for v in verdicts.values()] != [v.status for v in answers.verdicts.values()]:
            note = f"Held fixed, since a library may choose it freely: {_choices(again.loss)}."
            return Answers(verdicts, [*again.notes, note], again.loss)
        answers = answers._replace(verdicts=verdicts)
    return answers


def _revised(old: Verdict, new: Verdict, loss: Loss) -> Verdict:
    """From the verdicts without and with the freedom that this loss allows for."""
    has_phases = loss.settings.freedom.is_complex(loss.given)
    if new.status == "pass" and old.status != "pass" and has_phases:
        # A function that does fix the phase, and forgets that in its gradient, looks just the same. So this is no pass.
        words = (
            f"{_choices(loss)} is free, and has no gradient. All else is right, to "
            f"{new.resolution:.1g}; for a pass, check a function that ignores the phase, such as abs(v)"
        )
        return Verdict("inconclusive", words, None, np.nan, new.limit, new.resolution)
    is_unexplained = old.status != "pass" and old.cause_name in (None, "unknown", "error")
    if (new.status == "pass" and old.status != "pass") or (is_unexplained and (has_phases or new.status == "fail")):
        return new
    return old


def _choices(loss: Loss) -> str:
    freedom, choices = loss.settings.freedom, []
    for index, axis in freedom.phases.items():
        what = "phase" if dtypes.is_complex(loss.given[index].dtype) else "sign"
        choices.append(f"the {what} of each {'column' if axis == COLUMNS else 'row'} of output {loss.floating[index]}")
    return " and ".join([f"the order of output {loss.floating[0]}"] * freedom.order + choices)


def _at_inputs(subject: Subject, plan: Plan, settings: Settings) -> Answers:
    loss = Loss(subject, subject.inputs, settings)
    verdicts, notes = {}, []
    if settings.reference is not None and (wrong := judge_values(loss)):
        error = wrong.symptom.relative_error if isinstance(wrong.symptom, WrongValue) else np.inf
        verdicts[Question(None)] = suggesting_accuracy(wrong, error)
    # A reference has parameters of its own, so f's are measured on f itself.
    inputs = [place for place in plan.places if settings.reference is None or subject.leaves[place].owner is not None]
    own = [place for place in plan.places if place not in inputs]
    for places in filter(None, (inputs, own)):
        measured = loss if places is inputs else Loss(subject, subject.inputs, settings._replace(reference=None))
        check = DerivativeCheck(measured, _needs(subject, plan.places), plan.structures)
        for question, verdict in _judged(check, places, plan.modes):
            assert question.place is not None
            if verdict.status == "pass" and question.mode == "reverse" and plan.cotangents is not None:
                verdict = _with_cotangents(check, question.place, plan) or verdict
            if verdict.status != "fail" and not check.is_empty(question.place) and check.is_unmoved(question.place):
                verdict = Verdict("inconclusive", UNMOVED, limit=verdict.limit)
            verdicts[question] = verdict
        notes += check.notes
    return Answers(verdicts, notes, loss)


def _needs(subject: Subject, places: Sequence[int]) -> tuple[bool, ...]:
    return tuple(place in places for place in range(len(subject.leaves)))


def _judged(
    check: DerivativeCheck, places: Sequence[int], modes: Sequence[Mode], order: int = 1
) -> Iterator[tuple[Question, Verdict]]:
    for mode in modes:
        verdicts = {place: conclude(check, place, mode) for place in places}
        has_wrong_batch = any(verdict.cause_name == "batch" for verdict in verdicts.values())
        for place, verdict in verdicts.items():
            if has_wrong_batch and verdict.cause and verdict.cause.pattern == "one cotangent":
                # For a shared input that looks like a missing sum, but here the batched inputs are wrong too.
                verdict = verdict._replace(cause=verdict.cause._replace(name="batch"))
            if (mode, order) != ("reverse", 1) and _is_missing(verdict, check.loss.subject):
                verdict = Verdict("inconclusive", f"there is no such derivative to check: {verdict.symptom}")
            yield Question(place, mode, order), verdict


def _is_missing(verdict: Verdict, subject: Subject) -> bool:
    """Frameworks refuse a mode or an order with exceptions of many types."""
    raised = verdict.symptom
    if not isinstance(raised, Raised) or verdict.variant is not None:
        return False
    return raised.exception == "NotImplementedError" or (raised.by_library and subject.jvp is None)


def _with_cotangents(check: DerivativeCheck, place: int, plan: Plan) -> Verdict | None:
    """The verdict under the user's own cotangents, unless it is a pass. They get finite differences of their own."""
    loss = Loss(check.loss.subject, check.loss.inputs, check.loss.settings, plan.cotangents)
    verdict = conclude(DerivativeCheck(loss, check.needs, plan.structures), place, "reverse", Variant.YOURS)
    return None if verdict.status == "pass" else verdict


def second_order(subject: Subject, plan: Plan, first: Loss) -> tuple[dict[Question, Verdict], Subject]:
    """The same check, on the function that gives the gradients. Returns that function too, which names the places."""
    by_rule = [
        mode for mode in plan.modes if subject.vjp is not None or (mode == "forward" and subject.jvp is not None)
    ]
    verdicts = {
        Question(place, mode, 2): _rule_nearby(first, plan, place, mode) for mode in by_rule for place in plan.places
    }
    if not (modes := [mode for mode in plan.modes if mode not in by_rule]):
        return verdicts, subject
    second = subject.gradient_function(first.cotangents, needs := _needs(subject, plan.places))
    places = [*plan.places, *(len(subject.leaves) + place for place in first.floating)]
    try:
        if first.settings.freedom.is_complex(first.given):
            raise NotImplementedError("a gradient that depends on a free phase has no derivative")
        plain = subject.backward(first.inputs, first.outputs, first.cotangents, needs)
        settings = Settings(
            first.settings.seed + 1, accuracy=first.settings.accuracy, precision=first.settings.precision
        )
        loss = Loss(second, second.inputs, settings)
    except Exception as error:
        verdict = Verdict(
            "inconclusive", f"the gradient cannot be taken so as to be differentiated: {Raised.of(error)}"
        )
        return verdicts | {Question(place, mode, 2): verdict for mode in modes for place in plan.places}, second
    check = DerivativeCheck(loss, _needs(second, places), plan.structures)
    verdicts |= dict(_judged(check, places, modes, order=2))
    # A backward pass may take another path when it is recorded, and then the derivative of that proves nothing.
    for place, traced in zip(plan.places, loss.outputs, strict=True):
        if not np.array_equal(traced, plain[place], equal_nan=True):
            own = Loss(subject, first.inputs, first.settings._replace(reference=None))
            verdict = conclude(DerivativeCheck(own, needs, plan.structures), place, "reverse", Variant.TRACED)
            verdicts |= {Question(place, mode, 2): verdict for mode in modes if verdict.status == "fail"}
    return verdicts, second


def _rule_nearby(first: Loss, plan: Plan, place: int, mode: Mode) -> Verdict:
    """A rule has no derivative of its own. But if it is right here and a step away, its slope in between is right."""
    subject, needs = first.subject, _needs(first.subject, plan.places)
    here = DerivativeCheck(first, needs, plan.structures)
    verdict = Verdict("pass", ratio=0, limit=1)
    for step in () if here.is_empty(place) else NEARBY_STEPS:
        inputs = list(first.inputs)
        for moving in (other for other in plan.places if not here.is_empty(other)):
            inputs[moving] = cast(
                np.asarray(first.point[moving] + step * here.numerical(moving).direction()), inputs[moving].dtype
            )
        try:
            check = DerivativeCheck(Loss(subject, tuple(inputs), first.settings), needs, plan.structures)
        except Exception as error:
            verdict = Verdict("inconclusive", f"f cannot be run beside these inputs: {Raised.of(error)}")
            continue
        verdict = conclude(check, place, mode)
        if verdict.status == "pass" and verdict.resolution / step > limits_for(first).coarsest:
            return Verdict(
                "inconclusive",
                "this precision is too coarse to resolve the slope of a rule",
                None,
                np.nan,
                verdict.limit,
                verdict.resolution / step,
            )
        if verdict.status == "pass":
            return verdict._replace(resolution=verdict.resolution / step)
        verdict = verdict._replace(variant=verdict.variant or Variant.NEARBY)
        if verdict.status == "fail":
            break
    return verdict
