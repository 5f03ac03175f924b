"""Judges f's own outputs against those of the user's reference, entry by entry."""

from collections.abc import Sequence

import numpy as np

from workbench.checks.derivatives.arguments import is_floating
from workbench.checks.derivatives.loss import Loss
from workbench.checks.entrywise import judge_output
from workbench.checks.symptoms import WrongResults
from workbench.checks.verdict import Cause, Verdict
from workbench.operations.sensitivity import Sensitivity
from workbench.reports.wording import counted


def judge_values(loss: Loss) -> Verdict | None:
    """A failure, if an output errs by more than rounding f's inputs and its own sums explains."""
    expected = _of_reference(loss, loss.point)
    assert expected is not None  # the loss has already been measured there
    # A reference may leave out indices at the end, which have no gradient.
    if len(expected) > len(loss.outputs) or any(map(is_floating, loss.outputs[len(expected) :])):
        words = f"it returned {counted(len(loss.outputs), 'output')}, and the reference {len(expected)}"
        return Verdict("fail", WrongResults(words), Cause("shape"))
    places = [place for place, right in enumerate(expected) if right is not None]
    for place in places:
        if loss.outputs[place] is None or loss.outputs[place].shape != expected[place].shape:
            words = f"output {place} is not of the reference's shape {expected[place].shape}"
            return Verdict("fail", WrongResults(words), Cause("shape"))

    def reference(*operands: np.ndarray) -> list[np.ndarray]:
        if (outputs := _of_reference(loss, loss.subject.with_operands(operands))) is None:
            raise ArithmeticError("the reference fails at this point")
        return [outputs[place] for place in places]

    def f(*operands: np.ndarray) -> list[np.ndarray]:
        outputs = loss.subject.forward(loss.subject.with_operands(operands))
        return [outputs[place] for place in places]

    inputs = [loss.inputs[place] for place in loss.subject.operands]
    got, right = [loss.outputs[place] for place in places], [expected[place] for place in places]
    sensitivity = Sensitivity(reference, inputs, got, loss.arithmetic, loss.settings.accuracy, loss.rng, right)
    verdicts = (judge_output(sensitivity, index, place, f) for index, place in enumerate(places))
    return next((verdict for verdict in verdicts if verdict.status == "fail"), None)


def _of_reference(loss: Loss, point: Sequence) -> list | None:
    """All its outputs, with the loss's free choices made in those that have a cotangent. None where it fails."""
    if (chosen := loss.values(point)) is None:
        return None
    by_place = dict(zip(loss.floating, chosen, strict=True))
    if len(by_place) == len(loss.outputs) and point is not loss.point:
        return chosen
    return [by_place.get(place, y) for place, y in enumerate(loss.subject.forward(point, loss.reference))]
