"""The cause that gradcheck gives for a wrong gradient, an exception or a bad argument."""

import numpy as np
import pytest

import workbench as wb
from tests.verification.test_gradcheck import entrywise, normal, only, sin_vjp


@pytest.mark.parametrize(
    ("derivative", "cause"),
    [
        (lambda x: np.cos(x.astype(np.float32)), "precision"),
        (lambda x: (np.cos(x) + np.cos(x).astype(np.float16)) / 2, "precision"),
        (lambda x: np.cos(x) + 1e-4 * x * x, "unknown"),
    ],
)
def test_a_gradient_in_a_lower_precision_is_called_that(derivative, cause):
    assert wb.gradcheck(np.sin, entrywise(derivative), normal(5, 6)).causes == {cause}


def test_an_unstable_formula_is_not_failed():
    def logsumexp(x):
        return np.logaddexp.reduce(x, axis=-1)

    def vjp(inputs, outputs, cotangents):
        return cotangents[0][..., None] * np.exp(inputs[0] - logsumexp(inputs[0] + 3000)[..., None] + 3000)

    x = normal(3, 4, dtype="float32")
    assert "unstable" in only(wb.gradcheck(logsumexp, vjp, x)).message

    def other_rounding_if_strided(inputs, outputs, cotangents):
        return vjp(inputs, outputs, cotangents) * np.float32(1 if cotangents[0].flags.c_contiguous else 1 + 2e-7)

    assert "unstable" in only(wb.gradcheck(logsumexp, other_rounding_if_strided, x)).message
    assert wb.gradcheck(logsumexp, lambda *given: 1.02 * vjp(*given), x).status == "fail"


@pytest.mark.parametrize("shape", [(), (1, 1)])
def test_one_wrong_number_is_a_wrong_factor_only_if_that_holds_nearby(shape):
    x = np.full(shape, 0.7)
    assert "times 3" in only(wb.gradcheck(np.sin, entrywise(lambda x: 3 * np.cos(x)), x)).evidence
    assert wb.gradcheck(np.sin, entrywise(np.exp), x).causes == {"unknown"}


def test_an_exception_gives_the_users_line():
    def vjp(inputs, outputs, cotangents):
        return np.linalg.inv(np.zeros((2, 2)))

    line = vjp.__code__.co_firstlineno + 1
    assert f"(test_gradcheck_causes.py, line {line}, in vjp)" in only(wb.gradcheck(np.sin, vjp, normal(2))).message


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"modes": "rev"}, ValueError, "modes must be"),
        ({"modes": "forward"}, TypeError, "forward mode needs jvp="),
        ({"jvp": lambda x: x}, TypeError, r"jvp\(inputs, outputs, tangents"),
        ({"order": 3}, ValueError, "order must be 1 or 2"),
        ({"accuracy": 2}, ValueError, "between 0 and 1"),
        ({"cotangents": np.ones(3)}, ValueError, r"shape \(3,\), not float64 of shape \(2,\)"),
        ({"cotangents": (np.ones(2),) * 2}, ValueError, "nested as f's result is"),
        ({"cotangents": np.full(2, np.nan)}, ValueError, "not finite"),
    ],
)
def test_a_mistake_in_the_new_arguments_is_named(keywords, error, words):
    with pytest.raises(error, match=words):
        wb.gradcheck(np.sin, sin_vjp, normal(2), **keywords)
