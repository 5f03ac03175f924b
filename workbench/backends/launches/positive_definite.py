"""Launches for cholesky_small.cu and cholesky_tiled.cu."""

from math import prod

from workbench.backends.launches.registry import forward, fused_vjp
from workbench.backends.launches.teams import BLOCK_THREADS, LARGEST_SMALL, launch_teams
from workbench.core import dtypes
from workbench.core.arrays import Array
from workbench.gpu.device import Device
from workbench.gpu.views import View, batch_of, pointer
from workbench.host.kernel import Kernel


@forward
def cholesky(device: Device, a: Array, *, upper: bool) -> tuple[Array, Array]:
    batch, n = a.shape[:-2], a.shape[-1]
    factor, info = device.empty(a.shape, a.dtype), device.empty(batch, dtypes.INT32)
    # A = Uᴴ·U is Aᵀ = L·Lᴴ with L = Uᵀ.
    views = [batch_of(device, View.of(x).op("T" if upper else "N"), batch) for x in (factor, a)]
    if n <= LARGEST_SMALL:
        launch_teams(device, "cholesky_small.cu", "cholesky_small", a.dtype, n, batch, pointer(device, info), *views)
    else:
        kernel = Kernel.of("cholesky_tiled.cu", "cholesky_tiled", a.dtype)
        device.launch(kernel, prod(batch), BLOCK_THREADS, n, pointer(device, info), *views)
    return factor, info


@fused_vjp
def cholesky_vjp(
    device: Device, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, *, upper: bool
) -> tuple[Array] | None:
    (factor,), (factor_bar,) = outputs, cotangents
    batch, n = factor.shape[:-2], factor.shape[-1]
    if n > LARGEST_SMALL:
        return None
    a_bar = device.empty(factor.shape, factor.dtype)
    l_adjoint, l_bar = (
        View.of(factor).op("N" if upper else "C"),
        View.of(factor_bar).op("C" if upper else "N"),
    )
    views = [batch_of(device, view, batch) for view in (a_bar, l_adjoint, l_bar)]
    launch_teams(device, "cholesky_small.cu", "cholesky_vjp_small", factor.dtype, n, batch, *views, tiles=2)
    return (a_bar,)
