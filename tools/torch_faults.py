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
    """The same numbers in both types. The result is x·0.5/max|x| for each slice, which is smooth here."""
    values = 5 * torch.randn(5, 5, 5, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    counts = []
    for dtype in (torch.complex64, torch.complex128):
        x = values.to(dtype, copy=True).requires_grad_()
        (gradient,) = torch.autograd.grad(x.renorm(torch.inf, 2, 0.5).real.sum(), x)
        counts.append(f"{int(gradient.isnan().sum())} in {dtype}")
    return f"of the gradient's 125 entries, NaN are {' and '.join(counts)}"


if __name__ == "__main__":
    for show in (hardsigmoid_slope_is_a_float, digamma_gradient_is_a_short_series, renorm_gradient_is_nan):
        print(f"{show.__name__}: {show()}")
