"""Properties over generated shapes, strides, broadcasting and options."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import workbench as wb
from tests.support import as_tuple, names, planner, public, random_like
from workbench import backends, ops
from workbench.cases.plan import STRIDED
from workbench.checks.runner import judge
from workbench.operations import catalogue

QUICK = settings(
    max_examples=15, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
EXTENTS = st.integers(0, 9) | st.sampled_from([15, 17, 32, 33])


@st.composite
def cases(draw, name, dtypes=None, least=0):
    op = catalogue.find(name)
    plan = planner(
        name,
        draw(st.sampled_from([dtype for dtype in op.dtypes if not dtypes or dtype.name in dtypes])),
        draw(st.integers(0, 99)),
    )
    options = {name: draw(st.sampled_from(option.samples(plan.dtype))) for name, option in op.options.items()}
    if options.get("upper") == -1:
        options["edge_scale"] = 1
    shapes = mutually_broadcastable_shapes(num_shapes=len(op.operands), max_dims=3, min_side=least, max_side=3)
    batches = list(draw(shapes).input_shapes)
    batches = [
        batches[0] if operand.role == "pivots" else batch for operand, batch in zip(op.operands, batches, strict=True)
    ]
    dimensions = tuple(max(draw(EXTENTS), least) for _ in range(3))
    return plan.case(dimensions, batches, layout=draw(st.sampled_from(("contiguous", *STRIDED))), options=options)


def assert_close(got, expected):
    """For double precision and condition 10."""
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-11 * max(abs(expected).max(initial=0), 1))


@pytest.mark.parametrize("name", names(lambda op: op.operands))
@QUICK
@given(data=st.data())
def test_any_case_agrees_with_the_reference(name, kernel_backend, data):
    verdicts = judge(data.draw(cases(name)), backends.get(kernel_backend), ("forward", "gradient"))
    assert {verdict.status for *_, verdict in verdicts} == {"pass"}, verdicts


@pytest.mark.parametrize("name", names(lambda op: op.operands))
@QUICK
@given(data=st.data(), weight=st.floats(-3, 3))
def test_a_vjp_is_linear_and_reads_none_as_zero(name, kernel_backend, data, weight):
    case = data.draw(cases(name, ("float64", "complex128")))
    inputs, options, rng = case.build()[0], {**case.options, "backend": kernel_backend}, case.rng("test")
    outputs = as_tuple(public(case.op)(*inputs, **options))
    first, second = ([random_like(y, rng) for y in outputs] for _ in range(2))
    mixed = [None if x is None else weight * x + y for x, y in zip(first, second, strict=True)]
    results = [
        public(case.op).vjp(inputs, outputs, cotangents, **options)
        for cotangents in (first, second, mixed, [None] * len(outputs))
    ]
    for x, of_first, of_second, of_mixed, of_none in zip(inputs, *results, strict=True):
        if x.dtype.kind != "i":
            assert_close(of_mixed, weight * of_first + of_second)
            np.testing.assert_array_equal(of_none, np.zeros_like(x), strict=True)


@QUICK
@given(case=cases("solve", ("float64", "complex128"), least=1))
def test_every_way_to_solve_agrees(kernel_backend, case):
    (a, b), _ = case.build()
    on = {"backend": kernel_backend}
    x, factors = ops.solve(a, b, **on), ops.lu_factor(a, **on)
    assert_close(ops.lu_solve(*factors, b, **on), x)
    assert_close(ops.gemm(ops.inv(a, **on), b, **on), x)
    assert_close(ops.lu_inverse(*factors, **on), ops.inv(a, **on))
    assert_close(ops.solve(ops.adjoint(a, **on), b, adjoint=True, **on), x)


@QUICK
@given(case=cases("cholesky", ("float64", "complex128"), least=1))
def test_cholesky_identities(kernel_backend, case):
    (a,), on = case.build()[0], {"backend": kernel_backend}
    factor = ops.cholesky(a, **on)
    assert_close(ops.adjoint(ops.cholesky(a, upper=True, **on), **on), factor)
    assert_close(ops.trsm(factor, a, side="right", trans="C", **on), factor)


@QUICK
@given(case=cases("diag_part"), low=st.integers(-40, 40), width=st.integers(0, 5))
def test_a_band_survives_the_round_trip(kernel_backend, case, low, width):
    (a,), options = case.build()[0], {"k": (low, low + width), "backend": kernel_backend}
    restored = wb.ops.set_diag(np.zeros_like(a), wb.ops.diag_part(a, padding=np.nan, **options), **options)
    np.testing.assert_array_equal(restored, np.triu(np.tril(a, low + width), low))
