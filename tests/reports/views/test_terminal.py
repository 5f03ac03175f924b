import math

import pytest


def test_the_whole_view(report, result):
    wrong = {"check": "gradient", "operand": "a", "cause": "conjugate", "message": "error 1.3 relative"}
    made = report(
        result("fail", dtype="complex128", case="a/long/id", again="run('a/long/id')", **wrong),
        result("fail", dtype="complex64", case="id", again="run('id')", **wrong),
        result(dtype="complex64"),
        result(ratio=6.0),
        result(),
        result("inconclusive", message="too coarse"),
        result("unsupported", op="eig", message="no kernel"),
        notes=["eig ran in SciPy."],
    )
    assert repr(made) == str(made)
    assert str(made).splitlines() == [
        "FAIL: 2 of 7 results failed, in solve.",
        "backend: emulator: no GPU was used",
        "note: eig ran in SciPy.",
        "",
        "emulator  float32    complex64  complex128",
        "solve     pass 0.20  FAIL 1/2   FAIL 1/1",
        "eig       unsupp.    -          -",
        "",
        "(beside pass: the worst ratio/limit, which must stay below 1; m/n: so many of the cell's results)",
        "",
        "FAIL  solve · gradient of a · complex64 · id",
        "      error 1.3 relative",
        "      cause: conjugate",
        "      2 results like this, in complex64 and complex128",
        "      again: run('id')",
        "",
        "UNSUPPORTED  eig · forward · float32",
        "      no kernel",
        "",
        "Inconclusive on ill-conditioned cases: 1 result, which the verdict allows.",
        "",
        "-- provenance --",
        "hardware  Some CPU",
        "duration  31 s",
    ]


@pytest.mark.parametrize(
    ("ratio", "limit", "cell"),
    [
        (0, 1, "pass 0"),
        (1e-9, 1, "pass <0.01"),
        (29.99, 30, "pass >0.99"),
        (math.nan, 1, "pass"),
        (0, 0, "pass"),
    ],
)
def test_cells(report, result, ratio, limit, cell):
    assert f"solve     {cell}" in str(report(*(result(case=c, ratio=ratio, limit=limit) for c in "ab"))).splitlines()


def test_one_case_is_told_briefly_with_its_resolutions(report, result):
    given = {"op": "softmax", "case": "float32[3, 4]", "check": "gradient", "limit": 10}
    made = report(result(operand="x", resolution=2e-6, **given), result(operand="scale", resolution=1e-5, **given))
    assert str(made).splitlines()[2:] == [
        "",
        "softmax · float32[3, 4]",
        "  gradient of x      float32  pass  ratio 3, limit 10; resolution 2e-06",
        "  gradient of scale  float32  pass  ratio 3, limit 10; resolution 1e-05",
    ]
    assert "resolution 2e-06" in made._repr_html_()


def test_each_backend_has_its_grid_and_is_named_in_findings(report, result):
    text = str(report(result(backend="scipy"), result("fail")))
    assert "scipy  float32\nsolve  pass 0.10" in text
    assert "emulator  float32\nsolve     FAIL 1/1" in text
    assert "FAIL  solve · forward · float32 · emulator · solve/float32/4x4/s0\n      ratio 3, limit 30" in text


@pytest.mark.parametrize(
    ("difference", "findings"),
    [({key: "other"}, 2) for key in ("backend", "op", "check", "operand", "cause")]
    + [({key: "other"}, 1) for key in ("dtype", "case", "message")],
)
def test_failures_are_grouped_by_fault(report, result, difference, findings):
    assert str(report(result("fail"), result("fail", **difference))).count("\nFAIL  ") == findings


def test_failures_are_capped_but_users_matrices_never(report, result):
    failures = [result("fail", cause=f"cause{i}") for i in range(25)]
    singular = [result("unsupported", matrix=f"{i}.mtx", message="the matrix is singular") for i in range(25)]
    text = str(report(*failures, *singular))
    assert text.count("\nFAIL  ") == 10
    assert "... and 15 more findings" in text
    assert text.count("the matrix is singular") == 25


def test_inconclusive_results_that_matter_are_listed(report, result):
    text = str(
        report(
            result("inconclusive", must_conclude=True, message="resolves only 0.3", again="run()"),
            result("inconclusive", matrix="m.mtx", message="condition 1e8"),
            result(matrix="m.mtx", dtype="float64"),
        )
    )
    assert "resolves only 0.3\n      again: run()" in text
    assert "INCONCLUSIVE  solve · forward · float32 · m.mtx\n      condition 1e8" in text
    assert "deliberately" not in text


def test_a_long_message_keeps_its_ends(report, result):
    text = str(report(result("fail", message="\n".join(f"line {i}" for i in range(100)))))
    assert "      line 3\n      [92 lines left out]\n      line 96" in text


def test_users_text_cannot_drive_the_terminal(report, result):
    odd = "a\x1b[2J\x07\r\x9b\u202eb\udcff"
    fields = dict.fromkeys(["op", "backend", "case", "dtype", "operand", "cause", "message", "again"], odd)
    text = str(report(result("fail", matrix=odd, **fields), notes=[odd], backend=odd, seed=odd))
    assert "note: ab\ufffd" in text
    assert text.replace("\n", "").isprintable()
