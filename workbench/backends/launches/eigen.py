"""Launches for eig_small.cu, eig_vjp_small.cu and eig_steps.cu."""

from math import prod

from workbench.backends.launches.elementwise import fill
from workbench.backends.launches.registry import forward, fused_vjp
from workbench.backends.launches.teams import LARGEST_SMALL, launch_teams
from workbench.core import dtypes
from workbench.core.arrays import Array
from workbench.gpu.device import Device
from workbench.gpu.views import THREADS, View, batch_of, blocks_for, extent, pointer
from workbench.host.kernel import Kernel

FILE = "eig_steps.cu"


def _by_columns(device: Device, name: str, v: Array, *others: Array) -> Array:
    batch, n = v.shape[:-2], v.shape[-1]
    out = device.empty(v.shape, v.dtype)
    views = [batch_of(device, x, batch) for x in (out, v, *others)]
    kernel = Kernel.of(FILE, name, dtypes.real_of(v.dtype))
    device.launch(kernel, blocks_for(prod(batch) * n), THREADS, *views, extent((*batch, 1, n)), n)
    return out


@forward
def eig(device: Device, a: Array) -> tuple[Array, ...]:
    batch, n, dtype = a.shape[:-2], a.shape[-1], dtypes.complex_of(a.dtype)
    if n > LARGEST_SMALL:
        w, v, info = device.library_eig(a)
        return w, _by_columns(device, "normalize_eigenvectors", v), info
    w, v = device.empty(a.shape[:-1], dtype), device.empty(a.shape, dtype)
    info = device.empty(batch, dtypes.INT32)
    arguments = (
        pointer(device, info),
        pointer(device, w),
        batch_of(device, v, batch),
        batch_of(device, a, batch),
    )
    launch_teams(device, "eig_small.cu", "eig_small", dtype, n, batch, *arguments, tiles=2, extra=(a.dtype,))
    return w, v, info


@forward
def project_cotangents(device: Device, v: Array, v_bar: Array) -> tuple[Array]:
    return (_by_columns(device, "project_cotangents", v, v_bar),)


@forward
def divide_by_gaps(device: Device, couplings: Array, w: Array, w_bar: Array) -> tuple[Array]:
    kernel = Kernel.of(FILE, "divide_by_gaps", dtypes.real_of(w.dtype))
    operands = [View.of(couplings), View.of(w).as_column(), View.of(w_bar).as_column()]
    return (fill(device, kernel, couplings.shape, w.dtype, operands),)


@fused_vjp
def eig_vjp(device: Device, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple[Array] | None:
    (a,), (w, v), (w_bar, v_bar) = inputs, outputs, cotangents
    batch, n = a.shape[:-2], a.shape[-1]
    if n > LARGEST_SMALL:
        return None
    a_bar = device.empty(a.shape, a.dtype)
    operands = a_bar, View.of(w).as_column(), View.of(v).op("C"), View.of(w_bar).as_column(), v_bar
    views = [batch_of(device, operand, batch) for operand in operands]
    launch_teams(device, "eig_vjp_small.cu", "eig_vjp_small", v.dtype, n, batch, *views, tiles=2, extra=(a.dtype,))
    return (a_bar,)
