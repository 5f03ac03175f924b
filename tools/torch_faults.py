"""What `make torch-operations` finds in PyTorch 2.13 on a CPU, each shown without this package, in higher precision."""

from fractions import Fraction

import mpmath
import torch


def hardsigmoid_slope_is_a_float() -> str:
    x = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(torch.nn.functional.hardsigmoid(x), x)
    return f"in float64 the slope is 1/6 times 1 + {float(Fraction(slope.item()) * 6 - 1):.2g}"


def digamma_gradient_is_a_short_series() -> str:
    x = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(torch.digamma(x), x)
    with mpmath.workdps(40):
        error = mpmath.mpf(slope.item()) / mpmath.psi(1, 1) - 1
    return f"in float64 the slope at 1 errs by {float(error):.2g} relative"


def renorm_gradient_is_nan() -> str:
    """The result is x·0.5/max|x|, which is smooth here."""
    found = {}
    for dtype in (torch.complex64, torch.complex128):
        x = torch.tensor([[3 + 4j, 1 + 1j]], dtype=dtype, requires_grad=True)
        for name, y in (("renorm", x.renorm(torch.inf, 0, 0.5)), ("the formula", x * 0.5 / x.abs().max())):
            found[name, dtype] = torch.autograd.grad(y.real.sum(), x)[0].tolist()
    return "".join(f"\n    {name}, {dtype}: {gradient}" for (name, dtype), gradient in found.items())


if __name__ == "__main__":
    for show in (hardsigmoid_slope_is_a_float, digamma_gradient_is_a_short_series, renorm_gradient_is_nan):
        print(f"{show.__name__}: {show()}")
