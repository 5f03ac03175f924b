"""The accuracy panel."""

import html
import io
from typing import Any

import ipywidgets
import pandas as pd
from matplotlib.figure import Figure

from workbench import backends, catalogue, dtypes
from workbench.ops.options import integer
from workbench.widgets.plots import sweep_figure
from workbench.widgets.sweep import condition_sweep, sweepable


class AccuracyPanel(ipywidgets.VBox):
    """`frame` holds the results that it shows, and `figure` its plot."""

    def __init__(self, op: str, backend: str, dtype: str, size: int) -> None:
        usable = [name for name in backends.NAMES if name == backend or backends.why_unavailable(name) is None]
        menu = {"layout": {"width": "15em"}, "style": {"description_width": "5.5em"}}
        self.controls = {
            "op": ipywidgets.Dropdown(
                options=[each.name for each in sweepable()], value=op, description="operation", **menu
            ),
            "backend": ipywidgets.Dropdown(options=usable, value=backend, description="backend", **menu),
            "dtype": ipywidgets.Dropdown(
                options=[each.name for each in dtypes.LAPACK], value=dtype, description="dtype", **menu
            ),
            "size": ipywidgets.IntSlider(
                size, min=2, max=max(size, 48), description="order n", continuous_update=False
            ),
        }
        self.status = ipywidgets.HTML()
        self._image = ipywidgets.Image(format="png", layout={"max_width": "900px", "width": "100%"})
        self.frame, self.figure = pd.DataFrame(), Figure()
        super().__init__(
            [
                ipywidgets.HBox(list(self.controls.values()), layout={"flex_flow": "row wrap"}),
                self.status,
                self._image,
            ]
        )
        for control in self.controls.values():
            control.observe(self._redraw, "value")
        self._redraw()

    def __repr__(self) -> str:
        return "<accuracy panel: run this cell to use it>"

    def _redraw(self, change: Any = None) -> None:
        op, backend, dtype, size = (control.value for control in self.controls.values())
        self.status.value = "Running… (a kernel's first use compiles it)"
        try:
            self.frame = condition_sweep(catalogue.find(op), backend, dtypes.parse(dtype), size)
        except Exception as error:  # raised from a callback, it would reach only the browser's log
            self.frame, self.figure, self._image.layout.display = pd.DataFrame(), Figure(), "none"
            self.status.value = f"<b>Could not run:</b> {html.escape(str(error))}"
            return
        self.figure = sweep_figure(self.frame, f"{op}, {dtype}, n = {size}")
        picture = io.BytesIO()
        self.figure.savefig(picture, format="png", dpi=150)
        self._image.value, self._image.layout.display = picture.getvalue(), None
        counts = self.frame[self.frame["backend"] == backend]["status"].value_counts()
        summary = ", ".join(f"{count} {status}" for status, count in counts.items())
        self.status.value = f"<b>{summary}</b> on {backend} ({html.escape(backends.get(backend).description)})"


def accuracy(op: str = "solve", *, backend: str | None = None, dtype: Any = "float32", size: int = 16) -> AccuracyPanel:
    """A live plot of an operation's error, and its gradient check's resolution, against the condition number."""
    if catalogue.find(op) not in sweepable():
        raise ValueError(
            f"{op} has no condition number to sweep: choose from {', '.join(each.name for each in sweepable())}"
        )
    if dtypes.parse(dtype) not in dtypes.LAPACK:
        raise ValueError(f"{op} takes {dtypes.names(dtypes.LAPACK)}, not {dtype}")
    name = backends.get(backends.for_kernels() if backend is None else backend).name
    return AccuracyPanel(catalogue.find(op).name, name, dtypes.parse(dtype).name, integer("size", size, least=2))
