"""Right gradients of awkward functions: random, iterative, or with a free sign or order."""

import numpy as np

import workbench as wb
from tests.verification.test_gradcheck import adjoint, matrices, normal, only


def test_random_numbers_are_the_same_in_every_call_and_are_left_as_they_were():
    def dropout(x, rng):
        return x * (rng.random(x.shape) < 0.5) * np.random.random(x.shape)  # noqa: NPY002

    def vjp(inputs, outputs, cotangents):
        return dropout(cotangents[0], inputs[1]), None

    rng = np.random.default_rng(1)
    assert wb.gradcheck(dropout, vjp, normal(20), rng)
    assert rng.random() == np.random.default_rng(1).random()


def test_an_output_that_is_none_gets_no_cotangent():
    def vjp(inputs, outputs, cotangents):
        assert cotangents[0] is None
        return cotangents[1] * np.cos(inputs[0])

    assert wb.gradcheck(lambda x: (None, np.sin(x)), vjp, normal(3))


def kepler(m):
    """Solves e − sin(e)/2 = m by iteration, to about 1e-6."""
    e = m
    while abs((following := m + np.sin(e) / 2) - e).max() > 1e-6:
        e = following
    return following


def test_accuracy_admits_an_iterative_solver_and_no_more():
    def check(factor, **keywords):
        return only(wb.gradcheck(kepler, lambda i, o, c: factor * c[0] / (1 - np.cos(o[0]) / 2), normal(6), **keywords))

    strict = check(1)
    assert (strict.status, "accuracy=1e-0" in strict.message) == ("fail", True)
    assert check(1, accuracy=1e-6).status == "pass"
    wrong = check(1.002, accuracy=1e-6)
    assert (wrong.cause, "accuracy=" in wrong.message) == ("scale", False)


def eigh_vjp(inputs, outputs, cotangents):
    (w, v), (w_bar, v_bar) = outputs, cotangents
    gaps = w - w[:, None] + np.diag(np.full(len(w), np.inf))
    a_bar = v @ (np.diag(w_bar) + adjoint(v) @ v_bar / gaps) @ adjoint(v)
    return (a_bar + adjoint(a_bar)) / 2


def test_a_free_phase_is_named_and_hides_no_other_fault():
    a, hermitian = matrices("complex128")[0], {0: "hermitian"}
    a = a + adjoint(a)
    result = only(wb.gradcheck(np.linalg.eigh, eigh_vjp, a, structure=hermitian))
    assert (result.status, "phase of each column of output 1" in result.message) == ("inconclusive", True)
    assert wb.gradcheck(np.linalg.eigh, lambda *given: 2 * eigh_vjp(*given), a, structure=hermitian).causes == {"scale"}


def test_a_sign_that_flips_under_a_step_is_no_jump():
    def eigh(a):
        w, v = np.linalg.eigh(a)
        return w, v * (-1 if a[0, 1] < 0 else 1)

    a, hermitian = np.diag([1.0, 2, 4]), {0: "hermitian"}
    report = wb.gradcheck(eigh, eigh_vjp, a, structure=hermitian)
    assert (report.status, "sign of each column" in report.notes[0]) == ("pass", True)
    assert wb.gradcheck(eigh, lambda *given: 2 * eigh_vjp(*given), a, structure=hermitian).causes == {"scale"}


def test_well_separated_eigenvalues_in_a_free_order_are_no_jump():
    def eigenvalues(a):
        return np.linalg.eigvalsh(a)[:: -1 if a[0, 1] > 0 else 1]

    for factor, status in ((1, "pass"), (2, "fail")):
        report = wb.gradcheck(
            eigenvalues, lambda i, o, c, k=factor: k * np.diag(c[0]), np.diag([1.0, 2, 4]), structure={0: "hermitian"}
        )
        assert report.status == status


def test_one_vector_whose_sign_jumps_is_a_jump():
    def vjp(inputs, outputs, cotangents):
        return (cotangents[0] - outputs[0] * (outputs[0] * cotangents[0]).sum()) / np.linalg.norm(inputs[0])

    report = wb.gradcheck(
        lambda a: a / np.linalg.norm(a) * (1 if a[0, 0] >= 0 else -1), vjp, np.array([[0.0], [1], [2]])
    )
    assert "jump" in only(report).message
