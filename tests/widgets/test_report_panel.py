import pytest

import workbench as wb
from workbench.reports.report import Report
from workbench.reports.result import Result


@pytest.fixture
def report():
    def result(op, backend, status, **more):
        return Result(op, backend, f"{op}/case", "float32", "forward", status, 3, 30, **more)

    results = [
        result("inv", "scipy", "pass"),
        result("inv", "emulator", "pass"),
        result("<eig>", "emulator", "fail", cause="zero", message="all <zeros>"),
        result("solve", "emulator", "waived", cause="scale", waiver="known"),
    ]
    return Report(results, {"backend": "two"})


def test_choosing_a_cell_shows_its_findings(report, shown):
    panel = wb.widgets.report(report)
    assert (panel.controls["backend"].value, len(panel.frame)) == ("emulator", 4)
    panel.buttons["solve", "float32"].click()
    assert "waived: known" in panel._details.value
    assert "zeros" not in panel._details.value
    panel.buttons["<eig>", "float32"].click()
    assert "all &lt;zeros&gt;" in shown(panel)
    assert panel.frame.cause.tolist() == ["zero"]
    assert eval(panel.call).frame.equals(panel.frame)
    panel.controls["backend"].value = "scipy"
    assert (list(panel.buttons), panel.cell) == ([("inv", "float32")], None)


def test_a_saved_or_an_empty_report(tmp_path, shown):
    Report([], {"backend": "none"}).save(tmp_path / "r.json")
    assert "Nothing was checked" in shown(wb.widgets.report(tmp_path / "r.json"))


def test_bad_arguments(report):
    with pytest.raises(ValueError, match="no results for inv in int8"):
        wb.widgets.report(report, op="inv", dtype="int8")
    with pytest.raises(ValueError, match="no results on 'cuda'"):
        wb.widgets.report(report, backend="cuda")
    with pytest.raises(TypeError, match="not DataFrame"):
        wb.widgets.report(report.to_frame())
