"""`wb.check` on the arrays and models of PyTorch, JAX and Paddle, and on CuPy's."""

import copy
import importlib

import numpy as np
import pytest
import scipy.special

import workbench as wb
from workbench import backends

X = np.random.default_rng(0).standard_normal((5, 37)).astype(np.float32)


def on_numpy(x):
    assert isinstance(x, np.ndarray)
    return scipy.special.softmax(x, axis=-1)


@pytest.mark.parametrize(
    ("arrays", "home"),
    [
        ("torch", "torch.nn.functional"),
        ("jax", "jax.nn"),
        ("paddle", "paddle.nn.functional"),
        pytest.param("cupy", "cupyx.scipy.special", marks=pytest.mark.gpu),
    ],
)
def test_the_reference_takes_the_librarys_arrays_or_numpys(arrays, home):
    pytest.importorskip(arrays)
    if reason := backends.why_unavailable(arrays):
        pytest.skip(reason)
    softmax = importlib.import_module(home).softmax
    for reference in (lambda x: softmax(x, -1), on_numpy):
        assert wb.check(lambda x: softmax(x, -1), reference, X, arrays=arrays)
        assert wb.check(lambda x: softmax(x, 0), reference, X, arrays=arrays).status == "fail"
    assert bool(wb.check(lambda x: x, np.array, X, arrays=arrays).notes) == (arrays != "jax")


def test_a_module_against_itself_or_its_twin():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(37, 16), torch.nn.BatchNorm1d(16), torch.nn.GELU())
    twin, x = copy.deepcopy(model).double(), torch.from_numpy(X)
    for reference in (model, twin):
        report = wb.check(model, reference, x)
        assert report
        assert int(report.provenance["reference calls"]) <= 15
    assert not model[1].running_mean.any()
    assert not twin[1].running_mean.any()
    twin[2].approximate = "tanh"
    assert wb.check(model, twin, x).status == "fail"


def test_what_goes_wrong_in_a_pytorch_call():
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).bfloat16()
    assert wb.check(torch.relu, torch.relu, x)
    assert wb.check(torch.relu_, torch.relu, x).causes == {"input-modified"}
    [result] = wb.check(lambda x: x @ x, torch.relu, x).results
    assert (result.cause, "test_check_frameworks.py, line" in result.message) == ("error", True)
    assert wb.check(lambda x: x.to(torch.float8_e5m2), torch.clone, x, precision=wb.Precision(output="float8_e5m2"))


def test_jax_may_donate_its_input():
    jax = pytest.importorskip("jax")
    assert wb.check(jax.jit(jax.numpy.tanh, donate_argnums=0), np.tanh, jax.numpy.asarray(X, "bfloat16"))


def test_a_part_of_the_benchmark():
    pytest.importorskip("torch"), pytest.importorskip("jax")
    import pandas

    from benchmarks import forward_verdicts

    frame = pandas.DataFrame(forward_verdicts.trials(["softmax", "product"], seed=0, inputs=[(43, 1.0)]))
    assert forward_verdicts.objections(frame) == []
    assert forward_verdicts.objections(frame.assign(**{"wb.check": frame.assert_close}).replace("pass", "fail"))
