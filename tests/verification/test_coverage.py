"""A verdict says what it covers, and does not pass on what could not have failed."""

import numpy as np
import pytest
import scipy.linalg

import workbench as wb


def verify(op, **given):
    return wb.verify(op, **{"isolate": False, "dtypes": "float32"} | given)


def test_a_function_of_empty_matrices_alone_is_inconclusive():
    def inv(a):
        if a.size:
            raise NotImplementedError
        return a.copy()

    report = verify("inv", forward=inv)
    assert report.status == "inconclusive"
    assert "only empty cases could be judged" in str(report)


def test_a_right_forward_pass_does_not_carry_a_gradient_of_empty_matrices_alone():
    def vjp(inputs, outputs, cotangents):
        if inputs[0].size:
            raise NotImplementedError
        return (inputs[0] * 0,)

    assert verify("copy", forward=np.copy, vjp=vjp).status == "inconclusive"


def test_empty_cases_by_themselves_are_inconclusive_on_our_backends_too():
    assert verify("inv", backend="scipy", cases="inv/float32/0x3x3/*").status == "inconclusive"


def test_the_notes_give_the_sizes_batches_and_dtypes_and_what_was_unsupported():
    def inv(a):
        if a.shape[-1] > 8 or a.dtype != np.float32:
            raise NotImplementedError
        return np.linalg.inv(a)

    shapes = ["float32/1x1", "float32/2x2", "float32/3x3x3", "float32/5x8x8", "float32/9x9", "float64/2x2"]
    report = verify("inv", forward=inv, dtypes=None, cases=[f"inv/{each}/random/contiguous/-/s0" for each in shapes])
    assert report.status == "pass"
    assert report.notes[:2] == (
        "Judged on sizes 1–3, 8; batches of 1 to 5; float32.",
        "Unsupported, wholly or in part: 2 of 6 cases, which leaves out float64 and sizes above 8.",
    )


def test_a_gradient_that_covers_less_than_the_forward_pass_says_so():
    def vjp(inputs, outputs, cotangents):
        if inputs[0].shape[-1] > 4:
            raise NotImplementedError
        return cotangents

    cases = [f"copy/float32/{n}x{n}/random/contiguous/-/s0" for n in (4, 5)]
    assert (
        "The gradient check did not reach sizes above 4." in verify("copy", forward=np.copy, vjp=vjp, cases=cases).notes
    )


@pytest.mark.parametrize(
    ("op", "forward", "case"),
    [
        ("solve", lambda a, b: np.full_like(b, 42), "40x40,40x2/wilkinson/contiguous/adjoint=False"),
        ("inv", lambda a: np.ones_like(a), "40x40/wilkinson/contiguous/-"),
    ],
)
def test_an_allowance_that_admits_anything_is_no_pass(op, forward, case):
    report = verify(op, forward=forward, cases=f"{op}/float32/{case}/s0")
    assert report.status == "inconclusive"
    assert "admits anything" in report.results[0].message


def test_a_residual_that_needs_no_allowance_for_growth_passes():
    def solve_by_qr(a, b):
        q, r = np.linalg.qr(a)
        return np.linalg.solve(r, q.T @ b)

    case = "solve/float32/40x40,40x2/wilkinson/contiguous/adjoint=False/s0"
    assert verify("solve", forward=solve_by_qr, cases=case).status == "pass"


@pytest.mark.parametrize(
    ("forward", "noted"),
    [(lambda x: x, True), (lambda x: x[...], True), (np.copy, False)],
)
def test_an_output_that_aliases_an_input_is_noted(forward, noted):
    report = verify("copy", forward=forward, sizes=3)
    assert report.status == "pass"
    assert any("aliases the input" in note for note in report.notes) == noted


def test_a_result_written_over_an_operand_is_noted_from_a_worker():
    def scal(x, alpha):
        x *= x.dtype.type(alpha)
        return x

    report = verify("scal", forward=scal, sizes=3, isolate=True)
    assert report.status == "pass"
    assert any("aliases the input x" in note for note in report.notes)


def test_a_nearly_singular_matrix_of_the_users_is_judged_by_its_backward_error():
    def run(solve):
        return verify("solve", forward=solve, matrices=[scipy.linalg.hilbert(12)], dtypes="float64").status

    assert run(np.linalg.solve) == "pass"
    assert run(lambda a, b: np.linalg.inv(a) @ b) == "fail"
