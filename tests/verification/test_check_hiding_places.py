"""`wb.check` on inputs that could lend a wrong answer their own allowance: ties, masks and mixed types."""

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.verification.test_check import normal, only


def test_an_index_between_two_nearly_tied_ones_does_not_pass():
    x = normal(1, 512, dtype=ml_dtypes.bfloat16)
    x[0, 100], x[0, 400] = 8.0625, 8

    def status(index):
        return wb.check(lambda x: np.array([index]), lambda x: x.argmax(-1), x).status

    assert status(100) == "pass"
    assert status(400) != "fail"
    assert status(250) != "pass"


@pytest.mark.parametrize("masked", [0.3, 0.7])
@pytest.mark.parametrize("additive", [False, True])
def test_a_masks_fill_hides_nothing_beside_it(masked, additive):
    x = normal(8, 256)
    mask = np.where(np.random.default_rng(1).random(x.shape) < masked, np.float32(-1e9), np.float32(0))

    def scores(factor):
        return lambda x, mask: factor * x + mask if additive else np.where(mask < 0, mask, factor * x)

    assert wb.check(scores(1), scores(1), x, mask)
    assert wb.check(scores(1.01), scores(1), x, mask).status == "fail"


def test_a_half_input_does_not_lend_its_allowance_to_a_wider_result():
    weights, gradient = normal(4096), normal(4096, dtype=ml_dtypes.bfloat16, seed=1)

    def step(rate):
        return lambda weights, gradient: weights - rate * gradient.astype(weights.dtype)

    assert wb.check(step(1e-3), step(1e-3), weights, gradient)
    result = only(wb.check(step(-1e-3), step(1e-3), weights, gradient))
    assert result.status == "inconclusive"
    assert "wb.Precision(inputs='bfloat16')" in result.message


def test_a_masked_array_is_not_judged_by_its_data_alone():
    report = wb.check(lambda x: np.ma.masked_less(x, 0), lambda x: np.ma.masked_less(x, 1), normal(50))
    assert report.status == "inconclusive"


def test_a_long_integer_is_printed_whole():
    assert "12345679 in place of 12345678" in only(wb.check(lambda i: i + 1, lambda i: i, np.array([12345678]))).message
