"""The entrywise allowance for any function."""

import numpy as np
import pytest

from workbench.core.precision import NATIVE
from workbench.operations.sensitivity import measures_against


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def status(reference, inputs, output, **arguments):
    [measure] = measures_against(lambda *x: (reference(*x),), inputs, [np.asarray(output)], NATIVE, **arguments)
    assert measure.ratios.shape == np.shape(output)
    if not (measure.ratios < measure.limit).all():
        return "fail"
    return "inconclusive" if np.any(measure.admits_anything) else "pass"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_a_product_passes_and_one_that_lacks_a_term_fails(dtype):
    a, b = normal(9, 70, dtype=dtype), normal(70, 11, dtype=dtype, seed=1)
    assert status(np.matmul, [a, b], a @ b) == "pass"
    assert status(np.matmul, [a, b], a[:, 1:] @ b[1:]) == "fail"


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3), (1,)])
def test_empty_arrays_and_scalars(shape):
    x = np.asarray(normal(*shape))
    assert status(np.exp, [x], np.exp(x)) == "pass"
    assert status(np.sum, [x], np.sum(x)) == "pass"
    assert status(np.sum, [x], np.sum(x) + np.float32(1)) == "fail"


@pytest.mark.parametrize("function", [lambda x: np.linalg.norm(x, axis=-1), lambda x: x.cumsum(-1)])
def test_a_large_item_does_not_hide_a_small_one(function):
    x = normal(3, 40) * np.float32([[1e-12], [1], [1e12]])
    y = function(x)
    assert status(function, [x], y) == "pass"
    y[0] *= np.float32(1.001)
    assert status(function, [x], y) == "fail"


def test_a_long_batch_does_not_widen_the_allowance():
    x = normal(100_000)
    assert status(np.tanh, [x], np.tanh(x)) == "pass"
    assert status(np.tanh, [x], np.tanh(x) * np.float32(1 + 1e-5)) == "fail"


def test_infinities_must_be_the_references():
    x = np.float32([0, 1, 2, np.inf])
    right = np.float32([-np.inf, 0, np.log(2), np.inf])
    assert status(np.log, [x], right) == "pass"
    assert status(np.log, [x], abs(right)) == "fail"
    assert status(np.log, [x], np.nan_to_num(right)) == "fail"


def test_an_allowance_that_admits_zeros_says_so():
    a = (1 / (1 + np.add.outer(np.arange(12), np.arange(12)))).astype(np.float32)
    assert status(np.linalg.inv, [a], np.zeros_like(a)) != "pass"
    x = np.full(8, 1e-5, np.float16)
    assert status(np.square, [x], np.zeros_like(x)) == "inconclusive"


def test_the_ratios_are_the_same_each_time():
    x = normal(5, 33)
    first, second = (measures_against(lambda x: (x.cumsum(-1),), [x], [x.cumsum(-1)], NATIVE)[0] for _ in range(2))
    assert first.ratios.any()
    assert np.array_equal(first.ratios, second.ratios)
