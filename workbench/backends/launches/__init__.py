"""The launch code, the same for a GPU and the emulator: which kernel, on what grid, with which views.

A launch takes a device and then the arguments of its operation's reference, and returns what that returns.
"""

import importlib
import pkgutil

from workbench.backends.launches.registry import FORWARD, FUSED_VJP

__all__ = ["FORWARD", "FUSED_VJP"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
