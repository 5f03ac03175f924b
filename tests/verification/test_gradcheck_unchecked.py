"""What gradcheck could not check is named, and is no pass."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse

import workbench as wb
from tests.verification.test_gradcheck import (
    BOTH,
    entrywise,
    normal,
    only,
    sin_vjp,
    statuses,
)


def test_a_report_is_true_only_for_a_pass():
    at_kink = wb.gradcheck(abs, entrywise(np.sign), np.zeros(2))
    reports = [wb.gradcheck(np.sin, rule, normal(3)) for rule in (sin_vjp, entrywise(np.sin))]
    assert [(report.status, bool(report)) for report in (*reports, at_kink)] == [
        ("pass", True),
        ("fail", False),
        ("inconclusive", False),
    ]


def test_an_object_that_holds_an_array_is_named_unless_wrt_leaves_it_out():
    @dataclasses.dataclass
    class Weights:
        size: int
        layers: list

    def check(layers, **keywords):
        return wb.gradcheck(
            lambda w, x: w.size * x, lambda i, o, c: (None, 3 * c[0]), Weights(3, layers), normal(2), **keywords
        )

    report = check([normal(2)])
    assert statuses(report) == {"x": "pass", "w": "inconclusive"}
    assert "w.layers[0]" in report.results[1].message
    assert check([normal(2)], wrt=1)
    assert check([0.5, "relu"])


@pytest.mark.parametrize("form", ["csr", "coo", "dok"])
@pytest.mark.parametrize("dense", [False, True])
def test_the_stored_entries_of_a_sparse_matrix(form, dense):
    a = scipy.sparse.coo_array(np.triu(normal(4, 4))).asformat(form)

    def check(factor):
        def vjp(inputs, outputs, cotangents):
            assert inputs[0].format == form
            a_bar = factor * cotangents[0] @ inputs[1].T
            return a_bar if dense else scipy.sparse.csr_array(np.triu(a_bar)), inputs[0].T @ cotangents[0]

        return wb.gradcheck(lambda a, b: a @ b, vjp, a, normal(4, 2))

    assert check(1)
    assert (statuses(check(3)), check(3).causes) == ({"a": "fail", "b": "pass"}, {"scale"})


@pytest.mark.parametrize(
    ("f", "x"), [(np.expm1, -34.0), (np.expm1, -50.0), (np.tanh, [30.0, -25.0]), (np.ones_like, [1.0, 2.0])]
)
def test_an_input_that_moves_nothing_is_no_pass(f, x):
    result = only(wb.gradcheck(f, entrywise(np.zeros_like), np.array(x)))
    assert (result.status, "moved nothing" in result.message) == ("inconclusive", True)


@BOTH
def test_a_gradient_that_vanishes_passes_with_a_resolution(dtype):
    result = only(wb.gradcheck(np.cos, entrywise(lambda x: -np.sin(x)), np.zeros(2, dtype)))
    assert (result.status, 0 < result.resolution < 0.01) == ("pass", True)


@BOTH
@pytest.mark.parametrize(
    ("f", "derivative", "status"),
    [
        (lambda x: np.sqrt(1 + x * x), lambda x: x * x / (x * np.sqrt(1 + x * x)), "fail"),
        (lambda x: x * x * x * x, lambda x: 4 * x**4 / x, "fail"),
        (abs, lambda x: x / abs(x), "inconclusive"),
    ],
)
def test_nan_at_a_flat_point_fails_unless_it_is_a_kink(f, derivative, status, dtype):
    assert wb.gradcheck(f, entrywise(derivative), np.array([0, 0.5, -2], dtype)).status == status


def test_a_sparse_input_that_the_rule_takes_for_constant_is_named():
    arguments = lambda x, a: a @ x, lambda i, o, c: (i[1].T @ c[0], None), normal(3), scipy.sparse.csr_array(np.eye(3))
    assert statuses(wb.gradcheck(*arguments)) == {"x": "pass", "a": "inconclusive"}
    assert wb.gradcheck(*arguments, wrt=0)


def test_a_block_sparse_matrix_keeps_its_blocks():
    a = scipy.sparse.bsr_array(normal(4, 4), blocksize=(2, 2))
    assert wb.gradcheck(lambda a: a.blocksize[0] * a.toarray(), lambda i, o, c: 2 * c[0], a)


def test_a_mask_that_would_be_lost_is_named():
    assert "MaskedArray" in wb.gradcheck(np.sin, sin_vjp, np.ma.masked_less(normal(4), 0)).results[-1].message
