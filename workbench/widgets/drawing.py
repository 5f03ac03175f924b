"""What the panels' plots share. They use no pyplot, so they leave a notebook's own figures alone."""

import html
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from workbench.reports.plot import SUPERSCRIPTS
from workbench.reports.wording import one_line

Style = dict[str, Any]

# In a live panel these three give way to JupyterLab's own colours, so that a plot follows its theme.
INK, MUTED, PAPER = "#1a2029", "#5c6672", "#fffffe"
THEMED = {INK: "--jp-ui-font-color1", MUTED: "--jp-ui-font-color2", PAPER: "--jp-layout-color0"}
GREY = "#888e96"
# After Okabe and Ito, for colour-blind readers, and legible on white and on black. Markers differ as well.
BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION = "#1687d9", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#ee4a1c"
LIMIT: Style = {"color": INK, "linestyle": (0, (4, 2)), "linewidth": 1.1}
CHOSEN: Style = {
    "marker": "o",
    "markersize": 12,
    "markerfacecolor": "none",
    "color": INK,
    "linestyle": "none",
    "zorder": 5,
}
SIGNED = LinearSegmentedColormap.from_list("signed", ["#0b5ca8", "#f3f3f1", "#c8401a"]).with_extremes(bad="#000000")
SIZES = colormaps["viridis"].with_extremes(bad="#ee4a1c")
SMALL, TITLE = 9, 10
MOST_CELLS = 256


class Plot(Figure):
    """A figure that shows itself in any notebook. It is laid out by hand: a layout engine would double its time."""

    def __init__(self, title: str, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), facecolor=PAPER)
        self.set_layout_engine("none")
        self.title = one_line(title)
        self.text(
            0.1 / width, 1 - 0.1 / height, self.title, color=INK, size=11, weight="bold", va="top", parse_math=False
        )

    def place(self, left: float, top: float, width: float, height: float, title: str = "") -> Axes:
        """Axes at so many inches from the top left corner."""
        across, down = self.get_size_inches()
        axes = self.add_axes((left / across, 1 - (top + height) / down, width / across, height / down), fc="none")
        # With `y` given, matplotlib does not measure the ticks to place the title.
        axes.set_title(title, loc="left", y=1, color=INK, size=TITLE, parse_math=False)
        axes.tick_params(colors=MUTED, labelsize=SMALL, length=0, pad=4)
        axes.spines[:].set_visible(False)
        axes.grid(False)
        return axes

    def key(self, handles: Sequence[Any]) -> None:
        """A legend, in one line at the top right."""
        style: Style = {
            "frameon": False,
            "fontsize": SMALL,
            "labelcolor": INK,
            "columnspacing": 1.3,
            "handletextpad": 0.5,
        }
        self.legend(handles=handles, loc="upper right", borderaxespad=0.2, ncols=len(handles), **style)

    def __repr__(self) -> str:
        return f"<plot: {self.title}>"

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=130, bbox_inches=self.bbox_inches, facecolor=PAPER)
        return picture.getvalue(), {"width": round(92 * self.get_figwidth())}

    def inline(self) -> str:
        """An <svg> element in the colours of the page around it."""
        document = io.StringIO()
        self.savefig(document, format="svg", dpi=100, bbox_inches=None, facecolor="none")
        svg = document.getvalue().partition("<svg")[2]
        svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>|<!--.*?-->", "", svg, flags=re.DOTALL)
        for colour, variable in THEMED.items():
            svg = svg.replace(colour, f"var({variable}, {colour})")
        return f'<svg class="wb-plot" role="img" aria-label="{html.escape(self.title)}"{svg}'


def power(decade: float) -> str:
    return {0: "1", 1: "10"}.get(int(decade)) or "10" + str(int(decade)).translate(SUPERSCRIPTS)


def log10(values: Any) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.log10(np.asarray(values, float))


def decades(
    axis: Axis, values: Iterable[float], most: int = 6, least_span: int = 2, floor: int | None = None
) -> tuple[int, int]:
    """Makes a log axis for these logarithms, and gives its ends. matplotlib's own is several times as slow to draw.

    `floor` is the decade to which smaller values have been raised.
    """
    finite = [value for value in values if math.isfinite(value)] or [0]
    low = math.floor(min(finite))
    high = max(math.ceil(max(finite)), low + least_span)
    stride = math.ceil((high - low + 1) / most)
    marked = [decade for decade in range(low, high + 1) if (decade - low * (low == floor)) % stride == 0]
    ticks(axis, marked, ("≤" * (decade == floor) + power(decade) for decade in marked), (low, high))
    return low, high


def ticks(axis: Axis, places: Sequence[float], labels: Iterable[str], span: tuple[float, float] | None = None) -> None:
    low, high = span or (min(places), max(places))
    axis.set_ticks(places, list(labels))
    margin = 0.06 * (high - low) or 0.5
    axis.axes.set(**{f"{axis.axis_name}lim": (low - margin, high + margin)})  # type: ignore[attr-defined]
    axis.grid(True, color=GREY, alpha=0.25, linewidth=0.6)
    axis.axes.set_axisbelow(True)


def label(axes: Axes, x: str, y: str, gap: float = 0.5) -> None:
    """`gap` is the inches from the axes to the label beside them."""
    width, height = axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi
    axes.set_xlabel(x, color=MUTED, size=SMALL)
    axes.set_ylabel(y, color=MUTED, size=SMALL)
    axes.xaxis.set_label_coords(0.5, -0.26 / height)
    axes.yaxis.set_label_coords(-gap / width, 0.5)


def remark(axes: Axes, text: str) -> None:
    """In place of data."""
    axes.set(xticks=[], yticks=[], facecolor=(GREY, 0.08))
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color=MUTED, size=SMALL)


def heat_map(axes: Axes, values: np.ndarray, colours: Colormap, low: float, high: float) -> None:
    """Where there are more entries than pixels, each block shows its largest, so that one bad entry is still seen."""
    rows, columns = values.shape
    for axis in (0, 1):
        if (block := math.ceil(values.shape[axis] / MOST_CELLS)) > 1:
            starts = np.arange(0, values.shape[axis], block)
            most, least = np.maximum.reduceat(values, starts, axis), np.minimum.reduceat(values, starts, axis)
            values = np.where((low < 0) & (-least > most) & (colours is SIGNED), least, most)
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    axes.imshow(values, colours, Normalize(low, high), extent=extent, interpolation="nearest", aspect="auto")
    axes.set(xticks=sorted({0, columns - 1}), yticks=sorted({0, rows - 1}))


def colour_scale(axes: Axes, colours: Colormap, marks: dict[float, str], low: float, high: float) -> None:
    """A level bar under a heat map."""
    axes.imshow(np.linspace(0, 1, 64)[None], colours, extent=(low, high, 0, 1), aspect="auto", interpolation="bilinear")
    axes.set_xticks(list(marks), list(marks.values()))
    axes.set_yticks([])
