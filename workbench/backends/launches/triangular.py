"""Launches for triangular solves, in solve_small.cu and trsm_tiled.cu."""

from math import prod

from workbench.backends.launches.elementwise import materialize
from workbench.backends.launches.registry import forward
from workbench.backends.launches.teams import BLOCK_THREADS, LARGEST_SMALL, launch_teams, sides_for
from workbench.core import dtypes
from workbench.core.arrays import Array, Shape, broadcast_shapes
from workbench.core.bands import BEYOND
from workbench.gpu.device import Device
from workbench.gpu.packing import Argument
from workbench.gpu.views import View, batch_of, pointer
from workbench.host.kernel import Kernel

MOST_COLUMNS_FOR_A_TEAM = 128


def suits_a_team(n: int, columns: int) -> bool:
    """A team takes its right-hand sides one chunk after another; blocks share wide ones out."""
    return n <= LARGEST_SMALL and columns <= MOST_COLUMNS_FOR_A_TEAM


def inspect_factors(device: Device, factors: Array, lowest: int = -BEYOND, highest: int = BEYOND) -> Array:
    """Returns `info` for each of the factors, judging by its diagonals from `lowest` to `highest`."""
    batch, n = factors.shape[:-2], factors.shape[-1]
    info = device.empty(batch, dtypes.INT32)
    kernel = Kernel.of("trsm_tiled.cu", "inspect_factors", factors.dtype)
    arguments = pointer(device, info), batch_of(device, factors, batch), n, lowest, highest
    device.launch(kernel, prod(batch), BLOCK_THREADS, *arguments)
    return info


def broadcast_info(device: Device, info: Array, batch: Shape) -> Array:
    return info if info.shape == batch else materialize(device, View.of(info).broadcast(batch))


def _as_lower(a: View, x: View, b: View, lower: bool) -> tuple[View, View, View]:
    """An upper triangle, read backwards, is a lower one."""
    return (a, x, b) if lower else (a.reversed(-2, -1), x.reversed(-2), b.reversed(-2))


def substitute_tiled(
    device: Device,
    a: View,
    x: View,
    b: View,
    info: Array,
    *,
    lower: bool,
    unit_diagonal: bool,
    alpha: complex = 1,
) -> None:
    """Sets x to a⁻¹·α·b, or to NaN where `info` is not 0."""
    n, columns = x.shape[-2:]
    slab = 64 if n > LARGEST_SMALL else 4 * BLOCK_THREADS
    a, x, b = _as_lower(a, x, b, lower)
    device.launch(
        Kernel.of("trsm_tiled.cu", "trsm_tiled", x.dtype),
        prod(x.batch) * -(-columns // slab),
        BLOCK_THREADS,
        *(batch_of(device, view, x.batch) for view in (x, View.of(info).as_column().as_column(), a, b)),
        n,
        columns,
        slab,
        x.dtype.type(alpha),
        unit_diagonal,
    )


@forward
def trsm(
    device: Device,
    a: Array,
    b: Array,
    *,
    alpha: complex,
    side: str,
    lower: bool,
    trans: str,
    unit_diagonal: bool,
) -> tuple[Array, Array]:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    out = device.empty(batch + b.shape[-2:], a.dtype)
    triangle, x, sides = View.of(a).op(trans), View.of(out), View.of(b)
    acts_as_lower = lower != (trans in "TC")
    if side == "right":  # x·A = b is Aᵀ·xᵀ = bᵀ
        triangle, x, sides, acts_as_lower = triangle.op("T"), x.op("T"), sides.op("T"), not acts_as_lower
    n, columns = x.shape[-2:]

    if not suits_a_team(n, columns):
        edge = int(unit_diagonal)
        info = inspect_factors(device, a, highest=-edge) if lower else inspect_factors(device, a, lowest=edge)
        substitute_tiled(
            device, triangle, x, sides, info, lower=acts_as_lower, unit_diagonal=unit_diagonal, alpha=alpha
        )
        return out, broadcast_info(device, info, batch)

    info = device.empty(batch, dtypes.INT32)
    triangle, x, sides = _as_lower(triangle, x, sides, acts_as_lower)
    views = [batch_of(device, view, batch) for view in (x, triangle, sides)]
    scalars = columns, a.dtype.type(alpha), unit_diagonal, not acts_as_lower
    arguments: list[Argument] = [pointer(device, info), *views, *scalars]
    launch_teams(device, "solve_small.cu", "trsm_small", a.dtype, n, batch, *arguments, extra=(sides_for(n, columns),))
    return out, info
