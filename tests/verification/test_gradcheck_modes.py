"""Where faults hide from a random cotangent, and forward mode and second order, on NumPy's arrays."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import workbench as wb
from tests.verification.test_gradcheck import BOTH, adjoint, entrywise, inv_vjp, matrices, normal, only, problem

sin_vjp = entrywise(np.cos)


def inv_jvp(inputs, outputs, tangents):
    return -outputs[0] @ tangents[0] @ outputs[0]


def statuses(report):
    return {result.operand: result.status for result in report.results}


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


def normalisation(kind, missing, gain):
    """f and its rule as a kernel has them: float32 inside, and rounded once."""

    def parts(x):
        x = x.astype(np.promote_types(np.float32, x.dtype) if x.dtype != ml_dtypes.bfloat16 else np.float32)
        if kind == "softmax":
            e = np.exp(x - x.max(-1, keepdims=True))
            return e / e.sum(-1, keepdims=True), None
        x = x - x.mean(-1, keepdims=True) if kind == "layer norm" else x
        r = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)
        return x * r, r

    def vjp(inputs, outputs, cotangents):
        (z, r), g = parts(inputs[0]), cotangents[0].astype(np.float32) * gain
        if kind == "softmax":
            return (z * (g - (missing != "projection") * (z * g).sum(-1, keepdims=True))).astype(inputs[0].dtype)
        mean = g.mean(-1, keepdims=True) * (kind == "layer norm" and missing != "mean")
        projection = z * (z * g).mean(-1, keepdims=True) * (missing != "projection")
        return (r * (g - mean - projection)).astype(inputs[0].dtype)

    return lambda x: (parts(x)[0] * gain).astype(x.dtype), vjp


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 20), marks=pytest.mark.slow)], ids=["2", "18 more"])
@pytest.mark.parametrize(
    ("kind", "missing", "has_gain"),
    [
        *[(kind, missing, False) for kind in ("layer norm", "rms norm", "softmax") for missing in (None, "projection")],
        ("layer norm", "mean", False),
        *[("layer norm", missing, True) for missing in (None, "mean", "projection")],
    ],
)
def test_a_missing_reduction_term_fails_in_bfloat16_at_a_real_width(kind, missing, has_gain, seeds):
    for seed in seeds:
        f, vjp = normalisation(kind, missing, normal(4096, dtype="float32", seed=99) if has_gain else 1)
        x = normal(4, 4096, seed=seed).astype(ml_dtypes.bfloat16)
        assert wb.gradcheck(f, vjp, x, seed=seed).status == ("fail" if missing else "pass"), seed


def test_a_missing_mean_behind_a_gain_is_not_blamed_on_a_wide_matrixs_triangle():
    f, vjp = normalisation("layer norm", "mean", normal(4096, dtype="float32", seed=99))
    result = only(wb.gradcheck(f, vjp, normal(4, 4096, seed=2).astype(ml_dtypes.bfloat16), seed=2))
    assert (result.status, result.cause) == ("fail", "unknown")


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.slow)], ids=["4", "36 more"])
@pytest.mark.parametrize("name", ["inv", "solve", "cholesky", "softmax"])
@pytest.mark.parametrize("pattern", ["factor", "fixed"])
def test_an_error_of_three_times_the_resolution_fails_on_every_seed(name, pattern, seeds):
    p = problem(name, "float32", 1e2)
    inputs = tuple(x[0] if x.ndim == 3 else x for x in p.inputs)  # one matrix, so that no other can give it away
    shape = normal(5, 5, dtype="float32")
    shape = (shape + shape.T) / np.linalg.norm(shape + shape.T)
    for seed in seeds:
        settings = {"structure": p.structure, "seed": seed, "wrt": 0}
        error = 3 * only(wb.gradcheck(p.f, p.vjp, *inputs, **settings)).resolution

        def vjp(*arguments, error=error):
            first, *others = p.vjp(*arguments)
            return first + error * (first if pattern == "factor" else np.linalg.norm(first) * shape), *others

        assert wb.gradcheck(p.f, vjp, *inputs, **settings).status == "fail", seed


def test_a_rule_that_takes_its_cotangent_for_contiguous():
    def careless(inputs, outputs, cotangents):
        return np.cos(inputs[0]) * np.lib.stride_tricks.as_strided(cotangents[0], strides=inputs[0].strides)

    def strict(inputs, outputs, cotangents):
        assert cotangents[0].flags.c_contiguous
        return careless(inputs, outputs, cotangents)

    assert wb.gradcheck(np.sin, careless, normal(3, 4)).causes == {"layout"}
    refused = wb.gradcheck(np.sin, strict, normal(3, 4))
    assert (refused.status, "strided cotangent" in refused.notes[0]) == ("pass", True)


def test_a_rule_that_accumulates_into_its_own_buffer():
    total = np.zeros(3)

    def vjp(inputs, outputs, cotangents):
        total[...] += np.cos(inputs[0]) * cotangents[0]
        return total.copy()

    result = only(wb.gradcheck(np.sin, vjp, normal(3)))
    assert (result.status, "second time" in result.message) == ("fail", True)


def test_the_users_cotangents_are_tried_too():
    def clipping(inputs, outputs, cotangents):
        return np.cos(inputs[0]) * cotangents[0].clip(-100, 100)

    large = np.array([0, 1e3, 0])
    assert wb.gradcheck(np.sin, clipping, normal(3))
    assert "with your cotangents" in only(wb.gradcheck(np.sin, clipping, normal(3), cotangents=large)).message
    assert wb.gradcheck(np.sin, sin_vjp, normal(3), cotangents=(large,))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (np.zeros_like, "zero"),
        (lambda y: y * np.float32(1.0001), "scale"),
        (lambda y: y.astype(np.float16).astype(np.float32), "precision"),
        (lambda y: np.where(y == y.max(), np.nan, y), "non-finite"),
    ],
)
def test_a_wrong_forward_pass_fails_and_excuses_no_gradient(spoil, cause):
    x = normal(4, 8, dtype="float32")
    report = wb.gradcheck(lambda x: spoil(np.sin(x)), entrywise(lambda x: 1.001 * np.cos(x)), x, reference=np.sin)
    assert [(result.check, result.cause) for result in report.results] == [("forward", cause), ("gradient", "scale")]
    assert wb.gradcheck(np.sin, sin_vjp, x, reference=np.sin)


def test_a_reference_of_the_other_sign_is_no_free_choice():
    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    def vjp(inputs, outputs, cotangents):
        (y,), (y_bar,) = outputs, cotangents
        return -(y_bar - y * (y * y_bar).sum(-1, keepdims=True)) / np.linalg.norm(inputs[0], axis=-1, keepdims=True)

    assert wb.gradcheck(lambda x: -unit(x), vjp, normal(3, 4), reference=unit).status == "fail"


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


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (None, None),
        (np.negative, "scale"),
        (np.matrix_transpose, "transpose"),
        (lambda y: y * np.nan, "non-finite"),
        (np.ravel, "shape"),
        (np.zeros_like, "zero"),
    ],
)
def test_forward_mode(spoil, cause, dtype):
    def jvp(*arguments):
        return (spoil or np.asarray)(inv_jvp(*arguments))

    result = only(wb.gradcheck(np.linalg.inv, None, matrices(dtype), jvp=jvp))
    assert (result.operand, result.status, result.cause) == ("a (forward mode)", "fail" if cause else "pass", cause)


def test_modes_default_to_the_rules_that_are_given():
    wrong = {"jvp": lambda *given: 2 * inv_jvp(*given)}
    report = wb.gradcheck(np.linalg.inv, inv_vjp, matrices(), **wrong)
    assert statuses(report) == {"a": "pass", "a (forward mode)": "fail"}
    assert wb.gradcheck(np.linalg.inv, inv_vjp, matrices(), modes="reverse", **wrong)


def test_the_line_that_repeats_a_result_does():
    def jvp(*given):
        return 2 * inv_jvp(*given)

    names = {"wb": wb, "numpy": np, "inv_vjp": inv_vjp, "jvp": jvp, "inputs": [matrices()]}
    for result in wb.gradcheck(np.linalg.inv, inv_vjp, matrices(), jvp=jvp, order=2, seed=3).results:
        again = {each.operand: each for each in eval(result.again, names).results}[result.operand]
        assert (again.status, again.cause) == (result.status, result.cause)


def test_second_order_finds_a_rule_that_is_right_at_these_inputs_only():
    symmetric = matrices() + matrices().mT

    def untransposed(inputs, outputs, cotangents):
        return -outputs[0] @ cotangents[0] @ outputs[0]

    assert statuses(wb.gradcheck(np.linalg.inv, untransposed, symmetric, order=2)) == {
        "a": "pass",
        "a (second order)": "fail",
    }
    assert wb.gradcheck(np.linalg.inv, inv_vjp, symmetric, jvp=inv_jvp, order=2)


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
    assert f"(test_gradcheck_modes.py, line {line}, in vjp)" in only(wb.gradcheck(np.sin, vjp, normal(2))).message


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


def test_a_sparse_input_that_the_rule_takes_for_constant_is_named():
    arguments = lambda x, a: a @ x, lambda i, o, c: (i[1].T @ c[0], None), normal(3), scipy.sparse.csr_array(np.eye(3))
    assert statuses(wb.gradcheck(*arguments)) == {"x": "pass", "a": "inconclusive"}
    assert wb.gradcheck(*arguments, wrt=0)


def test_a_block_sparse_matrix_keeps_its_blocks():
    a = scipy.sparse.bsr_array(normal(4, 4), blocksize=(2, 2))
    assert wb.gradcheck(lambda a: a.blocksize[0] * a.toarray(), lambda i, o, c: 2 * c[0], a)


def test_a_mask_that_would_be_lost_is_named():
    assert "MaskedArray" in wb.gradcheck(np.sin, sin_vjp, np.ma.masked_less(normal(4), 0)).results[-1].message


def test_a_rule_that_takes_its_input_for_row_major():
    rule = entrywise(lambda x: np.cos(x.ravel("K").reshape(x.shape)))
    assert wb.gradcheck(np.sin, rule, normal(3, 4))
    assert wb.gradcheck(np.sin, rule, np.asfortranarray(normal(3, 4))).status == "fail"


def test_one_vector_whose_sign_jumps_is_a_jump():
    def vjp(inputs, outputs, cotangents):
        return (cotangents[0] - outputs[0] * (outputs[0] * cotangents[0]).sum()) / np.linalg.norm(inputs[0])

    report = wb.gradcheck(
        lambda a: a / np.linalg.norm(a) * (1 if a[0, 0] >= 0 else -1), vjp, np.array([[0.0], [1], [2]])
    )
    assert "jump" in only(report).message
