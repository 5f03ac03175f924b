import subprocess
import sys
from pathlib import Path

import pytest

from workbench.reports.report import Report

COLUMNS = "op backend case dtype check status ratio limit cause message operand resolution matrix"


def test_causes_come_from_failures_only(report, result):
    made = report(result("fail", cause="conjugate"), result("fail"), result("inconclusive", cause="precision"))
    assert made.causes == {"conjugate", "unknown"}


def test_frame(report, result):
    frame = report(result(), result("fail", ratio=99, cause="scale", operand="a", matrix="m")).to_frame()
    assert list(frame.columns) == COLUMNS.split()
    assert frame.ratio.tolist() == [3, 99]
    assert frame.loc[1, ["status", "cause", "operand", "matrix"]].tolist() == ["fail", "scale", "a", "m"]


def test_empty_frame_has_the_columns(report):
    frame = report().to_frame()
    assert (len(frame), list(frame.columns), frame.ratio.dtype) == (0, COLUMNS.split(), float)


def test_raise_on_failure_is_short(report, result):
    report(result()).raise_on_failure()
    failures = [result("fail", op=f"op{i}", cause="zero", again=f"run({i})") for i in range(40)]
    with pytest.raises(AssertionError, match=r"^FAIL: 40 of 40 results failed") as caught:
        report(*failures).raise_on_failure()
    text = str(caught.value)
    assert "again: run(0)" in text
    assert "37 more findings" in text
    assert len(text.splitlines()) < 25


def test_an_inconclusive_report_raises_and_says_why(report, result):
    made = report(result("unsupported", matrix="m.mtx", message="the matrix is singular"))
    with pytest.raises(AssertionError, match=r"(?s)^INCONCLUSIVE.*m\.mtx.*the matrix is singular"):
        made.raise_on_failure()


def test_provenance_must_name_the_backend():
    with pytest.raises(ValueError, match="backend"):
        Report([], {"seed": "0"})


def test_libraries_are_imported_only_when_needed(tmp_path):
    script = """
import sys
from workbench.reports.report import Report
from workbench.reports.result import Result
report = Report([Result("solve", "b", "c", "float32", "forward", "pass", 1, 30)], {"backend": "b"})
str(report)
assert not {"matplotlib", "pandas", "jinja2", "IPython"} & set(sys.modules)
report.save(sys.argv[1])
assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "r.html"], check=True, cwd=Path(__file__).parents[2])


def test_a_partial_report_never_passes(report, result):
    made = report(result(), partial=True)
    assert made.status == "inconclusive"
    assert all("partial" in view for view in (str(made), made._repr_html_()))
    assert report(result("fail"), partial=True).status == "fail"


def test_a_waived_failure_shows_in_its_cell(report, result):
    assert "solve     waived 1/2" in str(report(result(case="other"), result("waived")))
    assert "solve     FAIL 1/2" in str(report(result("fail", case="other"), result("waived")))
