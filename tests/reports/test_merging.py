import math

import numpy as np
import pytest

import workbench as wb


def test_shards_merge_into_the_whole_run(tmp_path):
    chosen = {"backend": "scipy", "dtypes": "float32", "sizes": 3}
    wb.verify("inv", **chosen).save(tmp_path / "inv.json")
    merged = wb.merge_reports([tmp_path / "inv.json", wb.verify("scal", **chosen)])
    assert merged.to_frame().equals(wb.verify(["inv", "scal"], **chosen).to_frame())


def test_alike_results_are_kept_once_and_a_failure_is_never_lost(report, result):
    first = report(result("fail"), result(case="b", ratio=math.nan))
    merged = wb.merge_reports([first, report(result(), result(case="b", ratio=float("nan")))])
    assert [each.status for each in merged.results] == ["fail", "pass", "pass"]
    assert merged.status == "fail"


def test_provenance_notes_and_interruption_survive(report, result):
    first, second = report(result(), notes=["a"], seed="0"), report(notes=["a", "b"], partial=True, seed="1")
    merged = wb.merge_reports([wb.merge_reports([first, second]), first])
    assert (merged.provenance["seed"], merged.provenance["hardware"]) == ("0 | 1", "Some CPU")
    assert (merged.notes, merged.partial, merged.status) == (("a", "b"), True, "inconclusive")


def test_bad_arguments(report):
    with pytest.raises(ValueError, match="no reports"):
        wb.merge_reports([])
    with pytest.raises(TypeError, match="a list of reports"):
        wb.merge_reports(report())
    with pytest.raises(TypeError, match="not int"):
        wb.merge_reports([3])


def test_a_pass_on_one_matrix_does_not_settle_another_of_the_same_name():
    hilbert = 1 / (1 + np.add.outer(np.arange(7), np.arange(7)))
    parts = [wb.verify("inv", matrices=[a], dtypes="float32", backend="scipy") for a in (hilbert, np.eye(7), np.eye(3))]
    assert [part.status for part in parts] == ["inconclusive", "pass", "pass"]
    assert {wb.merge_reports([parts[0], other]).status for other in parts[1:]} == {"inconclusive"}


def test_a_report_merges_with_its_own_file_into_itself(tmp_path):
    report = wb.verify("inv", backend="scipy", cases="inv/float32/3x3/random/contiguous/-/s0", sizes=1)
    report.save(tmp_path / "r.json")
    assert len(wb.merge_reports([report, tmp_path / "r.json"]).results) == len(report.results)
