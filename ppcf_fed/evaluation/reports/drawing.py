"""Drawing with matplotlib, as SVG that goes inside a page. Its text is real text, and is never parsed."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import offset_copy

from ppcf_fed.evaluation.reports.plots import Line, Plot, Scale

# Okabe and Ito's colours. Each also has its own dashes and marker, so that colour is never the only cue.
STYLES: list[dict[str, Any]] = [
    {"color": "#0072b2", "linestyle": "-", "marker": "o"},
    {"color": "#d55e00", "linestyle": (0, (5, 2)), "marker": "s"},
    {"color": "#009e73", "linestyle": (0, (1, 1.5)), "marker": "^"},
    {"color": "#cc79a7", "linestyle": (0, (6, 2, 1, 2)), "marker": "D"},
    {"color": "#000000", "linestyle": (0, (3, 3)), "marker": "v"},
    {"color": "#e69f00", "linestyle": (0, (8, 3)), "marker": "P"},
    {"color": "#56b4e9", "linestyle": (0, (1, 1)), "marker": "X"},
]
SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ppcf",  # otherwise ids are random
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "axes.edgecolor": "#aab2ba",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6e9ec",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.markersize": 5,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
}
POINTS_A_REM = 11.5  # so that every plot's text has one size, a little under that of the page
LEGEND_WIDTH = 54  # characters
Shapes = Sequence[Sequence[Sequence[float]]]  # each is the corners of a line


def plot(shown: Plot) -> Markup:
    """Lines with their intervals, and a legend below."""
    with _axes(4.0, 2.6) as axes:
        axes.set(xscale="log" if shown.x.log else "linear", yscale="log" if shown.y.log else "linear")
        axes.set(xlim=(shown.x.low, shown.x.high), ylim=(shown.y.low, shown.y.high), axisbelow=True)
        _label(axes.xaxis, shown.x)
        _label(axes.yaxis, shown.y)
        axes.grid()
        # Lines with intervals are set slightly apart, so that they do not hide each other.
        apart = [line for line in shown.lines if any(point.interval for point in line.points)]
        for line in shown.lines:
            _draw(axes, line, 3 * (apart.index(line) - (len(apart) - 1) / 2) if line in apart else 0)
        _legend(axes, [line.name for line in shown.lines], below=0.19, width=LEGEND_WIDTH)
        return _svg(axes, shown.title)


def picture(
    title: str, lines: Sequence[tuple[str, int, Shapes]], dots: Sequence[tuple[str, int, Sequence[Any]]]
) -> Markup:
    """The unit square. Each layer is its name, its style, and its shapes or points."""
    with _axes(2.9, 2.9) as axes:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[], yticks=[])
        axes.spines[:].set_visible(True)
        for _, style, points in dots:
            look: dict[str, Any] = STYLES[style] | {
                "linestyle": "",
                "markersize": 2.5 if len(points) > 100 else 4,
            }
            axes.plot(*np.reshape(points, (-1, 2)).T, alpha=0.7, markeredgewidth=0, **look)
        for _, style, shapes in lines:
            corners = [
                corner for shape in shapes for corner in (*shape, (np.nan, np.nan))
            ]  # NaN lifts the pen
            look = STYLES[style] | {"marker": ""}
            axes.plot(*np.reshape(corners, (-1, 2)).T, **look)
        _legend(axes, [layer[0] for layer in (*dots, *lines)], below=0, width=42)
        return _svg(axes, title)


def histogram(shares: Sequence[float]) -> Markup:
    """A small one with no axes, for a table's cell."""
    with _axes(1.5, 0.3) as axes:
        axes.stairs(shares, fill=True, color=STYLES[0]["color"])
        axes.set_axis_off()
        axes.margins(0)
        return _svg(axes, ", ".join(f"{share:.0%}" for share in shares))


@contextmanager
def _axes(width: float, height: float) -> Iterator[Axes]:
    """In inches, without the labels. The user's own settings of matplotlib neither count nor change."""
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph|Matplotlib currently does not support"
        )  # a browser has fonts
        yield Figure((width, height)).add_axes((0, 0, 1, 1))


def _label(axis: Axis, scale: Scale) -> None:
    ticks = scale.ticks
    if ticks is None:
        places = np.round(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(scale.low, scale.high), 12) + 0.0
        names = {at: f"{100 * at:.6g}%" if scale.percent else f"{at:,.6g}" for at in places.tolist()}
        ticks = {at: name for at, name in names.items() if scale.low <= at <= scale.high}
        ticks = {at: name for at, name in ticks.items() if at <= 1 or not scale.percent}
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_minor_locator(NullLocator())
    axis.set_label_text(scale.label)


def _draw(axes: Axes, line: Line, shift: float) -> None:
    look = STYLES[line.style % len(STYLES)]
    look = look | ({} if line.markers else {"marker": ""}) | ({} if line.joined else {"linestyle": ""})
    moved = offset_copy(axes.transData, axes.get_figure(root=True), x=shift, units="points")
    axes.plot([p.x for p in line.points], [p.y for p in line.points], transform=moved, **look)
    if bars := [(point.x, *point.interval) for point in line.points if point.interval]:
        axes.vlines(*zip(*bars, strict=True), color=look["color"], linewidth=1, alpha=0.6, transform=moved)


def _legend(axes: Axes, names: list[str], below: float, width: int) -> None:
    """A name for each line drawn. A column takes its longest name and 8 more of `width` characters."""
    if named := [(line, name) for line, name in zip(axes.lines, names, strict=True) if name]:
        names = [fill(name, width - 8) for _, name in named]
        columns = max(1, width // (max(map(len, names)) + 8))
        samples = [line for line, _ in named]
        axes.legend(samples, names, loc="upper center", bbox_to_anchor=(0.5, -below), ncols=columns)


def _svg(axes: Axes, description: str) -> Markup:
    file, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(file, format="svg", bbox_inches="tight", pad_inches=0.04, metadata=unsigned)
    # In a page, the file's header would fix its size, and its groups' ids would be there many times.
    head, _, body = file.getvalue().partition('version="1.1">')
    width, height = map(float, re.findall(r'viewBox="0 0 (\S+) (\S+)"', head)[0])
    opening = Markup('<svg viewBox="0 0 {} {}" style="max-width: {:.1f}rem" role="img" aria-label="{}">')
    opening = opening.format(width, height, width / POINTS_A_REM, description)
    return opening + Markup(re.sub(r'<g id="[^"]*"', "<g", body))
