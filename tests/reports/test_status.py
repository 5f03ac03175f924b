import pytest


@pytest.mark.parametrize(
    ("statuses", "status", "reason"),
    [
        ([], "inconclusive", "Nothing was checked: there are no results."),
        (["pass"], "pass", "The one result passed."),
        (["pass"] * 1200, "pass", "All 1,200 results passed."),
        (["pass", "fail", "inconclusive"], "fail", "1 of 3 results failed, in solve."),
        (
            ["pass", "inconclusive", "unsupported"],
            "pass",
            "1 of 3 results passed and none failed (1 inconclusive and 1 unsupported).",
        ),
        (
            ["unsupported"],
            "inconclusive",
            "Nothing could be judged: no result passed or failed (1 unsupported).",
        ),
        (
            ["inconclusive"],
            "inconclusive",
            "Nothing could be judged: no result passed or failed (1 inconclusive).",
        ),
    ],
)
def test_status_and_reason(report, result, statuses, status, reason):
    made = report(*map(result, statuses))
    assert (made.status, made.reason) == (status, reason)


def test_a_well_conditioned_case_must_conclude(report, result):
    made = report(result(), result("inconclusive", must_conclude=True))
    assert made.status == "inconclusive"
    assert "1 result on well-conditioned cases of solve could not be decided" in made.reason
    assert report(result(), result("unsupported", must_conclude=True)).status == "pass"
    assert report(result("fail"), result("inconclusive", must_conclude=True)).status == "fail"


@pytest.mark.parametrize(
    ("difference", "status"),
    [
        ({}, "pass"),
        ({"backend": "scipy"}, "inconclusive"),
        ({"op": "trsm"}, "inconclusive"),
        ({"matrix": "other.mtx"}, "inconclusive"),
        ({"matrix": None}, "inconclusive"),
        ({"check": "forward"}, "inconclusive"),
        ({"operand": "b"}, "inconclusive"),
    ],
)
def test_one_dtype_settles_only_the_same_check_on_the_same_matrix(report, result, difference, status):
    question = {"matrix": "m.mtx", "check": "gradient", "operand": "a"}
    made = report(result("inconclusive", **question), result(dtype="float64", **question | difference))
    assert made.status == status
    assert ("no dtype could decide solve (gradient of a) on m.mtx" in made.reason) == (status != "pass")


def test_a_matrix_that_does_not_suit_an_operation_blocks_nothing(report, result):
    assert report(result(matrix="m"), result("unsupported", op="cholesky", matrix="m")).status == "pass"


def test_the_reason_stays_short(report, result):
    made = report(*(result("fail", op=op) for op in "abcdefa"))
    assert made.reason == "7 of 7 results failed, in a, b, c, d and 2 more."
