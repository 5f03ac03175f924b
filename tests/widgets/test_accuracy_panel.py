import pytest

import workbench as wb

pytest.importorskip("ipywidgets")


def test_a_changed_control_runs_the_experiment_again():
    panel = wb.widgets.accuracy(backend="scipy", size=4)
    assert panel.frame.condition.max() == 1e5
    panel.controls["op"].value = "cholesky"
    panel.controls["dtype"].value = "complex128"
    assert set(panel.frame.op) == {"cholesky"}
    assert panel.frame.condition.max() == 1e14
    assert panel.figure.get_suptitle() == "cholesky, complex128, n = 4"
    assert "fail" not in set(panel.frame.status)


def test_an_error_appears_in_the_panel(monkeypatch):
    panel = wb.widgets.accuracy(backend="scipy", size=4)
    monkeypatch.setattr("workbench.widgets.accuracy_panel.condition_sweep", lambda *arguments: {}["<b>"])
    panel.controls["size"].value = 5
    assert "Could not run" in panel.status.value
    assert "&lt;b&gt;" in panel.status.value
    assert panel.frame.empty


def test_an_operation_without_a_condition_is_refused():
    with pytest.raises(ValueError, match="copy has no condition number"):
        wb.widgets.accuracy("copy")
