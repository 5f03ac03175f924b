import numpy as np
import pytest

from workbench import backends
from workbench.core.arrays import lift
from workbench.operations import catalogue
from workbench.widgets.residuals import FORMULAS, errors
from workbench.widgets.subject import CONDITIONED, Setup, Subject


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_known_error_is_measured(name, dtype):
    op = catalogue.find(name)
    case = Setup(op, Subject("scipy"), dtype, 6, CONDITIONED if op.can_fail else "random", 10).case()
    inputs = case.build()[0]
    right = backends.get("scipy").forward(op, inputs, case.options)[0]
    wrong = lift(right[0]).copy()
    wrong.flat[0] += 1e-9 * abs(np.triu(wrong) if name == "lu_factor" else wrong).max()
    before, after = (errors(op, inputs, (first, *right[1:]), case.options) for first in (right[0], wrong))
    assert 0 < before.forward < 1e-13
    assert after.forward == pytest.approx(1e-9, rel=1e-3)
    assert after.residual.max() > 1e3 * before.residual.max()
