"""Lazy operands give what the formula says, in as few steps as a rule written by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from workbench.backends.scipy import ScipyBackend
from workbench.core.arrays import apply_trans
from workbench.operations import catalogue

rng = np.random.default_rng(0)
A, B, C = rng.standard_normal((3, 4, 4)) + 1j * rng.standard_normal((3, 4, 4))


class Recording(ScipyBackend):
    def __init__(self):
        self.steps = []

    def run(self, step, *inputs, **options):
        self.steps.append(step.name)
        return super().run(step, *inputs, **options)


def evaluated(formula):
    class Rule:
        def rule(self, on, inputs, outputs, cotangents, needs):
            return (formula(*inputs),)

    backend = Recording()
    return backend.by_rule(Rule(), (A, B, C), (), (), (True,), {})[0], backend.steps


@pytest.mark.parametrize("outer", "NTCR")
@pytest.mark.parametrize("left", "NTCR")
@pytest.mark.parametrize("right", "NTCR")
def test_transposes_conjugates_and_scalars_fold_into_one_gemm(outer, left, right):
    got, steps = evaluated(lambda a, b, c: (-(2j * a).op(left) @ ((1 + 1j) * b.op(right))).op(outer) + c)
    expected = apply_trans(-apply_trans(2j * A, left) @ ((1 + 1j) * apply_trans(B, right)), outer) + C
    assert_allclose(got, expected)
    assert steps == ["gemm"]


@pytest.mark.parametrize("trans", "NTCR")
def test_a_lone_operand_is_evaluated_too(trans):
    assert_allclose(evaluated(lambda a, b, c: (3j * a).op(trans) + b)[0], apply_trans(3j * A, trans) + B)


def test_a_product_of_three_is_two_gemms():
    got, steps = evaluated(lambda a, b, c: (2j * a @ b).H @ c)
    assert_allclose(got, (2j * A @ B).conj().T @ C)
    assert steps == ["gemm", "gemm"]


def test_a_multiple_of_one_is_still_a_new_array():
    assert not np.shares_memory(evaluated(lambda a, b, c: 1 * a)[0], A)


@pytest.mark.parametrize(("needs", "steps"), [((True, True), ["solve", "gemm"]), ((False, True), ["solve"])])
def test_a_gradient_that_is_not_needed_is_never_evaluated(needs, steps):
    backend = Recording()
    backend.pull_back(catalogue.find("solve"), (A, B), (B,), (C,), needs, {"adjoint": True})
    assert backend.steps == steps
