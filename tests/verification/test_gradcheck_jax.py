"""`gradcheck` on JAX's pytrees and custom rules."""

import dataclasses

import numpy as np
import pytest

import workbench as wb
from tests.verification.test_gradcheck import normal, statuses

jax = pytest.importorskip("jax")
jnp, BOTH_MODES = jax.numpy, ("reverse", "forward")


def array(*shape):
    return jnp.asarray(normal(*shape, dtype="float32"))


def doubled(x):
    """The identity, with twice its derivative."""
    return 2 * x - jax.lax.stop_gradient(x)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: jax.Array
    bias: jax.Array
    name: str = dataclasses.field(default="dense", metadata={"static": True})

    def __call__(self, x):
        return jnp.tanh(doubled(self.weight) @ x + self.bias)


def test_every_leaf_of_a_pytree_is_checked_be_it_an_input_or_f():
    layer, x = Layer(array(2, 3), array(2)), array(3)
    assert statuses(wb.gradcheck(lambda p, x: p(x), None, layer, x)) == {
        "p.weight": "fail",
        "p.bias": "pass",
        "x": "pass",
    }
    assert statuses(wb.gradcheck(layer, None, x)) == {"x": "pass", "f.weight": "fail", "f.bias": "pass"}


def test_a_random_key_and_outputs_without_a_derivative():
    def f(key, x):
        return None, jnp.sin(x) * jax.random.bernoulli(key, 0.7, x.shape), x.argmax()

    wb.gradcheck(f, None, jax.random.key(0), array(6), modes=BOTH_MODES, order=2).raise_on_failure()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_rule_that_is_right_to_first_order_only(dtype):
    @jax.custom_jvp
    def sine(x):
        return jnp.sin(x)

    sine.defjvp(lambda primals, tangents: (sine(*primals), jax.lax.stop_gradient(jnp.cos(*primals)) * tangents[0]))
    x = jnp.asarray(normal(3, dtype=dtype))
    report = wb.gradcheck(sine, None, x, modes=BOTH_MODES, order=2)
    failed = [operand for operand, status in statuses(report).items() if status != "pass"]
    assert (failed, report.causes) == (["x (second order)", "x (second order, forward mode)"], {"zero"})
    assert wb.gradcheck(doubled, None, x, modes="forward").causes == {"scale"}


def test_jaxs_conjugate_gradients_pass_at_their_own_tolerance():
    a = normal(20, 20)
    solve = jax.jit(lambda b: jax.scipy.sparse.linalg.cg(a @ a.T / 20 + np.eye(20), b, tol=1e-5)[0])
    assert "accuracy=" in wb.gradcheck(solve, None, normal(20), arrays="jax").results[0].message
    assert wb.gradcheck(solve, None, normal(20), arrays="jax", accuracy=1e-5)


def test_a_bound_method_is_checked_and_a_closure_is_noted():
    layer, x = Layer(array(2, 3), array(2)), array(3)
    assert statuses(wb.gradcheck(layer.__call__, None, x))["f.weight"] == "fail"
    assert "layer.weight and layer.bias" in wb.gradcheck(lambda x: layer(x), None, x).notes[0]


def test_a_stopped_output_gets_no_cotangent_but_a_forgotten_one_fails():
    @jax.custom_vjp
    def forgetful(x):
        return jnp.sin(x), x.mean()

    forgetful.defvjp(lambda x: (forgetful(x), x), lambda x, bars: (bars[0] * jnp.cos(x),))
    report = wb.gradcheck(jax.jit(lambda x: (jnp.sin(x), jax.lax.stop_gradient(x.mean()))), None, array(4))
    assert (report.status, report.notes) == ("pass", ("Output 1 is not differentiable, so it got no cotangent.",))
    assert wb.gradcheck(forgetful, None, array(4)).status == "fail"
    assert wb.gradcheck(forgetful, None, array(4), modes="forward").status == "inconclusive"


def test_a_function_that_draws_other_numbers_in_double_precision():
    def loss(x):
        return ((x * jax.random.bernoulli(jax.random.key(0), 0.9, x.shape)) ** 2).mean()

    assert wb.gradcheck(loss, None, array(10, 10))
    assert wb.gradcheck(lambda x: loss(doubled(x)), None, array(10, 10)).causes == {"scale"}
