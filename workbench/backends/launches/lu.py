"""Launches for LU and all that is built on it, in lu_small.cu, solve_small.cu and lu_tiled.cu."""

from math import prod

from workbench.backends.launches.diagonals import eye
from workbench.backends.launches.elementwise import materialize
from workbench.backends.launches.registry import forward, fused_vjp
from workbench.backends.launches.teams import (
    BLOCK_THREADS,
    LARGEST_SMALL,
    launch_teams,
    sides_for,
    size_class,
)
from workbench.backends.launches.triangular import broadcast_info, inspect_factors, substitute_tiled, suits_a_team
from workbench.core import dtypes
from workbench.core.arrays import Array, broadcast_shapes
from workbench.gpu.device import Device
from workbench.gpu.views import THREADS, View, batch_of, blocks_for, extent, pointer
from workbench.host.kernel import Kernel


def _identity_like(device: Device, a: Array) -> Array:
    return eye(device, rows=a.shape[-1], columns=None, batch=(), dtype=a.dtype)[0]


@forward
def lu_factor(device: Device, a: Array) -> tuple[Array, Array, Array]:
    batch, n = a.shape[:-2], a.shape[-1]
    lu, pivots = device.empty(a.shape, a.dtype), device.empty(a.shape[:-1], dtypes.INT32)
    info = device.empty(batch, dtypes.INT32)
    arguments = (
        pointer(device, info),
        batch_of(device, lu, batch),
        pointer(device, pivots),
        batch_of(device, a, batch),
    )
    if n <= LARGEST_SMALL:
        launch_teams(device, "lu_small.cu", "lu_factor_small", a.dtype, n, batch, *arguments)
    else:
        device.launch(Kernel.of("lu_tiled.cu", "lu_factor_tiled", a.dtype), prod(batch), BLOCK_THREADS, n, *arguments)
    return lu, pivots, info


def _swap_in_place(device: Device, x: Array, pivots: Array, *, undo: bool) -> None:
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    views = batch_of(device, x, batch), batch_of(device, View.of(pivots).as_column(), batch)
    kernel = Kernel.of("lu_tiled.cu", "swap_rows", x.dtype)
    device.launch(kernel, blocks_for(prod(batch) * columns), THREADS, *views, extent((*batch, 1, columns)), n, undo)


@forward
def swap_rows(device: Device, x: Array, pivots: Array, *, undo: bool) -> tuple[Array]:
    shape = broadcast_shapes(x.shape[:-2], pivots.shape[:-1]) + x.shape[-2:]
    out = materialize(device, View.of(x).broadcast(shape))
    _swap_in_place(device, out, pivots, undo=undo)
    return (out,)


def _lu_solve_tiled(device: Device, lu: Array, pivots: Array, info: Array, b: Array, trans: str) -> tuple[Array, Array]:
    batch = broadcast_shapes(lu.shape[:-2], pivots.shape[:-1], b.shape[:-2])
    out = materialize(device, View.of(b).broadcast(batch + b.shape[-2:]))
    factors, x, transposed = View.of(lu).op(trans), View.of(out), trans in "TC"
    if not transposed:
        _swap_in_place(device, out, pivots, undo=False)
    substitute_tiled(device, factors, x, x, info, lower=True, unit_diagonal=not transposed)
    substitute_tiled(device, factors, x, x, info, lower=False, unit_diagonal=transposed)
    if transposed:
        _swap_in_place(device, out, pivots, undo=True)
    return out, broadcast_info(device, info, batch)


@forward
def lu_solve(device: Device, lu: Array, pivots: Array, b: Array, *, trans: str) -> tuple[Array, Array]:
    n, columns = b.shape[-2:]
    if not suits_a_team(n, columns):
        return _lu_solve_tiled(device, lu, pivots, inspect_factors(device, lu), b, trans)
    batch = broadcast_shapes(lu.shape[:-2], pivots.shape[:-1], b.shape[:-2])
    x, info = device.empty((*batch, n, columns), lu.dtype), device.empty(batch, dtypes.INT32)
    views = [batch_of(device, view, batch) for view in (x, View.of(lu).op(trans), View.of(pivots).as_column(), b)]
    arguments = pointer(device, info), *views, columns, trans in "TC"
    launch_teams(
        device,
        "solve_small.cu",
        "lu_solve_small",
        lu.dtype,
        n,
        batch,
        *arguments,
        extra=(sides_for(n, columns),),
    )
    return x, info


@forward
def lu_inverse(device: Device, lu: Array, pivots: Array) -> tuple[Array, Array]:
    return lu_solve(device, lu, pivots, _identity_like(device, lu), trans="N")


@forward
def solve(device: Device, a: Array, b: Array, *, adjoint: bool) -> tuple[Array, Array]:
    n, columns = b.shape[-2:]
    trans = "C" if adjoint else "N"
    if not suits_a_team(n, columns):
        return _lu_solve_tiled(device, *lu_factor(device, a), b, trans)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x, info = device.empty((*batch, n, columns), a.dtype), device.empty(batch, dtypes.INT32)
    views = [batch_of(device, view, batch) for view in (x, a, b)]
    arguments = pointer(device, info), *views, columns, adjoint
    launch_teams(device, "solve_small.cu", "solve_small", a.dtype, n, batch, *arguments, extra=(sides_for(n, columns),))
    return x, info


@fused_vjp
def solve_vjp(
    device: Device, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple, *, adjoint: bool
) -> tuple[Array, Array] | None:
    (a, _), (x,), (x_bar,) = inputs, outputs, cotangents
    batch, (n, columns) = x.shape[:-2], x.shape[-2:]
    if n > LARGEST_SMALL or not 0 < columns <= size_class(n):
        return None
    a_bar = device.empty((*batch, n, n), a.dtype) if needs[0] else None
    b_bar = device.empty(x.shape, a.dtype) if needs[1] else None
    target = View.of(a_bar).op("C") if adjoint and needs[0] else a_bar
    views = [batch_of(device, view, batch) for view in (target, b_bar, a, View.of(x).op("C"), x_bar)]
    sides = "wb::OneColumn" if columns == 1 else "wb::ManyColumns"
    launch_teams(
        device,
        "solve_small.cu",
        "solve_vjp_small",
        a.dtype,
        n,
        batch,
        *views,
        columns,
        adjoint,
        extra=(sides,),
    )
    return a_bar, b_bar


@forward
def inv(device: Device, a: Array) -> tuple[Array, Array]:
    batch, n = a.shape[:-2], a.shape[-1]
    if n > LARGEST_SMALL:
        return solve(device, a, _identity_like(device, a), adjoint=False)
    x, info = device.empty(a.shape, a.dtype), device.empty(batch, dtypes.INT32)
    arguments = pointer(device, info), batch_of(device, x, batch), batch_of(device, a, batch)
    launch_teams(device, "lu_small.cu", "inv_small", a.dtype, n, batch, *arguments)
    return x, info


@fused_vjp
def inv_vjp(device: Device, inputs: tuple, outputs: tuple, cotangents: tuple, needs: tuple) -> tuple[Array] | None:
    (x,), (x_bar,) = outputs, cotangents
    batch, n = x.shape[:-2], x.shape[-1]
    if n > LARGEST_SMALL:
        return None
    a_bar = device.empty(x.shape, x.dtype)
    views = [batch_of(device, view, batch) for view in (a_bar, View.of(x).op("C"), x_bar)]
    launch_teams(device, "lu_small.cu", "inv_vjp_small", x.dtype, n, batch, *views, tiles=2)
    return (a_bar,)
