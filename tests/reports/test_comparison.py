import pytest

from workbench import cli
from workbench.reports.comparison import compare

STATES = [None, "pass", "fail", "waived", "inconclusive", "unsupported"]
NEW, BROKE, LOST, MENDED, STILL = "newly checked", "broke", "no longer checked", "mended", "still failing"
KINDS = {
    None: [None, NEW, BROKE, NEW, None, None],
    "pass": [LOST, None, BROKE, BROKE, LOST, LOST],
    "fail": [LOST, MENDED, STILL, STILL, LOST, LOST],
    "waived": [LOST, MENDED, BROKE, STILL, LOST, LOST],
    "inconclusive": [None, NEW, BROKE, NEW, None, None],
    "unsupported": [None, NEW, BROKE, NEW, None, None],
}


@pytest.fixture
def run(tmp_path, capsys):
    def run(old, new, *options):
        old.save(tmp_path / "old.json")
        new.save(tmp_path / "new.json")
        status = cli.main(["compare", str(tmp_path / "old.json"), str(tmp_path / "new.json"), *options])
        return status, capsys.readouterr().out

    return run


@pytest.mark.parametrize("was", STATES)
def test_every_transition(report, result, was):
    for now, kind in zip(STATES, KINDS[was], strict=True):
        compared = compare(*(report(result(state)) if state else report() for state in (was, now)))
        assert [change.kind for change in compared.changes] == [kind] * bool(kind)
        assert compared.regressed == (kind in (BROKE, LOST))


@pytest.mark.parametrize(("old", "new", "drifted"), [(3, 7, True), (7, 3, True), (3, 5, False), (0, 2, False)])
def test_drift_is_listed_and_is_no_regression(run, report, result, old, new, drifted):
    status, text = run(report(result(ratio=old)), report(result(ratio=new)))
    assert (status, "DRIFTED (1)" in text) == (0, drifted)


def test_the_worst_of_a_merged_report_stands(report, result):
    assert compare(report(result()), report(result(), result("fail"), result())).regressed


def test_the_listing(run, report, result):
    old = report(*(result(case=case) for case in "abcd"), result("fail", case="e", cause="zero"))
    wrong = {"cause": "scale", "message": "twice\x1b[2J too large", "again": "run()"}
    new = report(*(result("fail", case=case, **wrong) for case in "ab"), result(case="d", ratio=24), result(case="e"))
    status, text = run(old, new)
    assert status == 1
    assert text.splitlines() == [
        "WORSE: 2 broke, 1 no longer checked, 1 mended, 1 drifted.",
        "old: FAIL. 1 of 5 results failed, in solve.",
        "new: FAIL. 2 of 4 results failed, in solve.",
        "",
        "BROKE (2)",
        "  solve · forward · emulator: pass -> fail (scale)",
        "      a, and 1 more like it",
        "      twice too large",
        "      again: run()",
        "",
        "NO LONGER CHECKED (1)",
        "  solve · forward · emulator: pass -> absent",
        "      c",
        "",
        "MENDED (1)",
        "  solve · forward · emulator: fail (zero) -> pass",
        "      e",
        "",
        "DRIFTED (1)",
        "  solve · forward · emulator: ratio/limit 0.1 -> 0.8",
        "      d",
    ]
    assert run(old, new, "--all")[1].count("pass -> fail") == 2
    assert "DRIFTED" not in run(old, new, "--drift", "10")[1]


def test_another_backend_or_seed_is_pointed_out(run, report, result):
    status, text = run(report(result(), seed="0"), report(result(backend="scipy"), seed="1"))
    assert status == 1
    assert "the backend was emulator and is now scipy" in text
    assert "the seed was 0 and is now 1" in text


def test_bad_input_exits_2(run, report, capsys):
    assert run(report(), report(), "--drift", "nan")[0] == 2
    assert cli.main(["compare", "absent.json", "absent.json"]) == 2
    assert "absent.json: no such report" in capsys.readouterr().err


def test_two_checks_with_one_name_do_not_hide_each_other(report, result):
    both = [result("pass"), result("fail")]
    assert compare(report(*both), report(*reversed(both))).regressed
    assert compare(report(both[0], result("pass", ratio=2)), report(both[0])).regressed
