"""The roofline picture of docs/speed.md."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
"""Okabe and Ito's, which colour-blind readers can tell apart. Each operation has its own marker too."""
MARKERS = "osD^vP"


def draw(frame: pd.DataFrame, roofline: dict[str, float]) -> Figure:
    figure = Figure(figsize=(9, 5), dpi=100, layout="constrained")
    axes = figure.subplots()
    intensity = np.geomspace(frame.flop_per_byte.min() / 1.6, frame.flop_per_byte.max() * 1.6, 200)
    roof = f"roofline: {roofline['GB/s']:.0f} GB/s, {roofline['float64']:.0f} GFLOP/s"
    handles = axes.plot(intensity, np.minimum(intensity * roofline["GB/s"], roofline["float64"]), "k", label=roof)
    for (name, rows), colour, marker in zip(frame.groupby("operation", sort=False), COLOURS, MARKERS, strict=True):
        ours = rows[rows.backend == "cpu"]
        best = rows[rows.backend != "cpu"].sort_values("seconds").groupby("n").first()
        handles += axes.plot(ours.flop_per_byte, ours.gflop_per_s, color=colour, marker=marker, label=name)
        axes.plot(best.flop_per_byte, best.gflop_per_s, ":", color=colour, marker=marker, markerfacecolor="none")
    handles.append(Line2D([], [], color="grey", marker="o", label="cpu backend"))
    handles.append(
        Line2D([], [], color="grey", marker="o", linestyle=":", markerfacecolor="none", label="fastest peer")
    )
    axes.set(xscale="log", yscale="log", xlabel="arithmetic intensity (flop per byte)", ylabel="GFLOP/s")
    axes.set_title(
        f"float64, batch {frame.batch.max():,}; along each line n = {', '.join(map(str, sorted(set(frame.n))))}"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(handles=handles, loc="outside right center", frameon=False)
    return figure
