import numpy as np
import pytest

from tests.support import OPERATIONS
from workbench.cases.case import Case
from workbench.cases.layouts import LAYOUTS, arrange
from workbench.cases.plan import STRIDED, builtin_cases
from workbench.core.arrays import stacked


@pytest.mark.parametrize("op", OPERATIONS, ids=repr)
def test_an_id_rebuilds_its_arrays(op):
    for number, case in enumerate(builtin_cases(op, op.dtypes, "quick", 4)):
        rebuilt = Case.from_id(case.id)
        assert (rebuilt.id, rebuilt.options) == (case.id, case.options)
        if number % 10 == 0:
            assert [x.tobytes() for x in rebuilt.build()[0]] == [x.tobytes() for x in case.build()[0]]


@pytest.mark.parametrize("op", OPERATIONS, ids=repr)
def test_every_sample_of_every_option_is_tried_in_every_dtype(op):
    for dtype in op.dtypes:
        cases = builtin_cases(op, [dtype], "quick", 0)
        for name, option in op.options.items():
            assert set(option.samples(dtype)) <= {case.written_options[name] for case in cases}


def test_seeds_give_different_matrices():
    first, second = (Case.from_id(f"inv/float64/3x3/random/contiguous/-/s{seed}").build()[0][0] for seed in (0, 1))
    assert not np.allclose(first, second)


@pytest.mark.parametrize("op", ["inv", "cholesky"])
def test_a_family_has_the_condition_in_its_name(op):
    [a], _ = Case.from_id(f"{op}/complex128/2x6x6/condition-3e5/contiguous/-/s0").build()
    np.testing.assert_allclose(np.linalg.cond(a), 3e5, rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_keeps_the_values_and_copies_them(layout):
    x = np.broadcast_to(np.arange(12, dtype=np.float32).reshape(3, 4), (2, 3, 4)).copy()
    arranged = arrange(x, layout)
    np.testing.assert_array_equal(stacked(arranged), x)
    assert not np.may_share_memory(arranged[0], x)
    if layout in STRIDED:
        assert arranged.strides != x.strides or arranged.ctypes.data % 16
