"""Launches by the name of their operation."""

from collections.abc import Callable
from typing import TypeVar

from workbench.core.arrays import Array

FORWARD: dict[str, Callable[..., tuple[Array, ...]]] = {}
FUSED_VJP: dict[str, Callable[..., tuple[Array, ...] | None]] = {}

Launch = TypeVar("Launch", bound=Callable)


def forward(launch: Launch) -> Launch:
    FORWARD[launch.__name__.removesuffix("_")] = launch  # `complex_` leaves the built-in in sight
    return launch


def fused_vjp(launch: Launch) -> Launch:
    """Registers `<operation>_vjp`, which returns None for the sizes that it leaves to the rule."""
    FUSED_VJP[launch.__name__.removesuffix("_vjp")] = launch
    return launch
