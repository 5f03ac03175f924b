"""Panels for notebooks."""

from workbench.widgets.accuracy_panel import accuracy

__all__ = ["accuracy"]
