from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from workbench import ops
from workbench.core.precision import NATIVE
from workbench.operations.ratios import precise_product, quotient


def worst(op, inputs, outputs, **options):
    """Each measure's worst ratio over its limit."""
    options = op.parse_options(options, inputs[0].dtype)
    return {m.name: np.max(m.ratios) / m.limit for m in op.measures(inputs, outputs, options, NATIVE)}


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="long double is no wider than double here")
@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_the_precise_product_is_far_better_than_double(scale):
    a, b = np.random.default_rng(0).standard_normal((2, 500))
    a = a * scale
    exact = sum(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True))
    got = Fraction(*precise_product(a[None], b[:, None])[0, 0].as_integer_ratio())
    assert abs(got - exact) < abs(exact) * Fraction(1, 10**18)


def test_no_error_needs_no_allowance_and_nan_stays():
    np.testing.assert_array_equal(quotient(np.array([0, 1, np.nan]), np.zeros(3)), [0, np.inf, np.nan])


def test_an_all_zero_bfloat16_product_fails_however_long_the_sum():
    a = np.random.default_rng(0).standard_normal((2, 4096)).astype(ml_dtypes.bfloat16)
    assert worst(ops.gemm, (a, a.T), (ops.gemm(a, a.T),))["entrywise error"] < 1
    assert worst(ops.gemm, (a, a.T), (np.zeros((2, 2), a.dtype),))["entrywise error"] > 1000


def test_a_scalar_that_passed_through_float32_fails():
    x = np.linspace(1, 2, 5)
    assert worst(ops.scal, (x,), (x * float(np.float32(0.7)),), alpha=0.7)["entrywise error"] > 1000


def test_lu_without_pivoting_passes_its_residual_but_not_the_bound_on_l():
    ratios = worst(ops.lu_factor, (np.array([[1.0, 2], [3, 4]]),), (np.array([[1.0, 2], [3, -2]]), np.int32([0, 1])))
    assert ratios["residual"] == 0
    assert ratios["excess of |L| over its bound"] > 1


def test_a_duplicated_eigenpair_passes_its_residual_but_not_the_spectrum():
    ratios = worst(ops.eig, (np.diag([1.0, 2]),), (np.array([1, 1], complex), np.array([[1, 1], [0, 0]], complex)))
    assert ratios["residual"] == 0
    assert ratios["distance from the spectrum"] > 1


@pytest.mark.parametrize(("factor", "measure"), [(1.001, "length"), (-1, "phase"), (1j, "phase")])
def test_eigenvectors_must_be_normalised(factor, measure):
    a = np.array([[1.0, 2], [0, 3]])
    w, v = ops.eig(a)
    assert [name for name, ratio in worst(ops.eig, (a,), (w, factor * v)).items() if ratio >= 1] == [
        f"error in the eigenvectors' {measure}"
    ]


def test_a_cholesky_factor_must_be_triangular_with_a_positive_diagonal():
    assert worst(ops.cholesky, (np.eye(2),), (-np.eye(2),))["diagonal entries not positive"] >= 1
    assert worst(ops.cholesky, (np.eye(2),), (np.eye(2)[::-1],))["nonzeros in the other triangle"] >= 1
