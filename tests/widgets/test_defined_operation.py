"""The panels on an operation that a user has defined, and at a declared precision."""

import pytest

import workbench as wb
from tests import defined
from tests.defined import softmax

ROWS = {"dtype": "float32", "size": 33, "isolate": False}


def test_the_accuracy_panel_shows_which_lengths_have_a_tail():
    panel = wb.widgets.accuracy(softmax, forward=defined.without_tail, **ROWS)
    lengths = panel.frame[(panel.frame.sweep == "n") & (panel.frame.status == "fail")]
    assert (set(lengths.n), set(lengths.backend)) == ({33, 129, 1025}, {"yours"})
    assert panel.report.status == "fail"
    assert eval(panel.call, {"wb": wb, "without_tail": defined.without_tail}).frame.equals(panel.frame)


@pytest.mark.parametrize("op", [softmax, defined.ruled_softmax], ids=["differences", "rule"])
def test_the_gradient_panel_comes_down_until_a_fault_is_planted(op):
    panel = wb.widgets.gradient(op, vjp=defined.stable_vjp, **ROWS)
    (step,) = panel.frame[panel.frame.chosen].itertuples()
    assert (panel.report.status, step.error < step.limit) == ("pass", True)
    panel.controls["fault"].value = "wrong sign"
    (step,) = panel.frame[panel.frame.chosen].itertuples()
    assert (panel.report.causes, step.error > step.limit) == ({"scale"}, True)


@pytest.mark.parametrize(
    ("name", "code"), [("accuracy", {"forward": defined.in_tf32}), ("gradient", {"vjp": defined.vjp_in_tf32})]
)
def test_a_declared_precision_turns_the_verdict(name, code):
    make = getattr(wb.widgets, name)
    assert make(softmax, **code, **ROWS).report.status == "fail"
    panel = make(softmax, precision=defined.TF32, **code, **ROWS)
    assert panel.report.status == "pass"
    assert "precision=wb.Precision(inputs='tf32')" in panel.call


def test_the_throughput_panel_times_it_at_its_precision_only(shown):
    how = {"forward": defined.in_tf32, "sizes": [33], "batches": [5], **ROWS}
    assert "yours gave a wrong result" in shown(wb.widgets.throughput(softmax, **how))
    frame = wb.widgets.throughput(softmax, precision=defined.TF32, **how).frame
    assert list(frame[frame.seconds > 0].backend) == ["yours", "reference"]


@pytest.mark.parametrize("name", ["accuracy", "gradient"])
def test_a_panel_asks_for_the_code_to_judge(name):
    with pytest.raises(ValueError, match="no backend of ours has softmax"):
        getattr(wb.widgets, name)(softmax)
    with pytest.raises(ValueError, match="precision describe your own code"):
        getattr(wb.widgets, name)("inv", precision=defined.TF32)
