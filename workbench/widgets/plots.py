"""Plots of a condition sweep. They use no pyplot, so they leave a notebook's own figures alone."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.checks.gradient import COARSEST

# From Okabe and Ito's palette; the markers differ too.
SUBJECT = {"color": "#0072B2", "marker": "o", "zorder": 3}
SCIPY = {"color": "#E69F00", "marker": "s", "markerfacecolor": "none", "markersize": 9}
LIMIT = {"color": "#444444", "linestyle": "--", "linewidth": 1.2}
SMALLEST_RATIO = 1e-3
"""Where a ratio of zero is drawn."""


def sweep_figure(frame: pd.DataFrame, title: str) -> Figure:
    figure = Figure(figsize=(9, 3.5), dpi=100, layout="constrained")
    figure.suptitle(title, fontsize=11)
    left, right = figure.subplots(1, 2)
    forward, gradient = frame[frame["check"] == "forward"], frame[frame["check"] == "gradient"]

    _draw(left, forward.assign(share=(forward["ratio"] / forward["limit"]).clip(lower=SMALLEST_RATIO)), "share")
    left.axhline(1, label="limit", **LIMIT)
    left.set(title="Is the result right?", ylabel="error ratio ÷ its limit")
    left.set_ylim(SMALLEST_RATIO / 2, max(10, left.get_ylim()[1]))

    _draw(right, gradient, "resolution")
    right.axhline(COARSEST, label="inconclusive above", **LIMIT)
    right.set(title="How small a gradient error would show?", ylabel="resolution (relative error)")
    left.legend(fontsize=8, frameon=False, loc="upper left", ncols=3)
    right.legend(fontsize=8, frameon=False, loc="lower right")
    return figure


def _draw(axes: Axes, frame: pd.DataFrame, column: str) -> None:
    for backend, rows in frame.groupby("backend", sort=False):
        worst = rows.groupby("condition")[column].max()
        axes.loglog(worst.index, worst, label=backend, **(SCIPY if backend == "scipy" else SUBJECT))
    axes.set_xlabel("condition number")
    axes.grid(color="#dddddd", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
