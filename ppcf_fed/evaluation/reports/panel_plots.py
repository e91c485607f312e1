"""A panel's plots. Each shows what its title compares."""

import math
from dataclasses import dataclass, replace

from ppcf_fed.evaluation.reports import claims
from ppcf_fed.evaluation.reports.measures import LIMITS, Measure
from ppcf_fed.evaluation.reports.panel import KEY_NAMES, TRUST, Panel
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, Scale, linear_scale, log_scale
from ppcf_fed.evaluation.reports.results import Estimate, Result, by_seed, difference, paired

TRUST_STYLES = {"secure": 0, "central": 1, "local": 2, "alone": 3, "none": 4}
MOST_TICKS = 8
GROUP_ERROR = Measure("the synthetic rows' error", "One-column distance (lower is better)", ("tvd1",), ".1%")

Curves = dict[str, dict[str, Estimate]]  # by line, and then by place


def plots(panel: Panel, measures: list[Measure]) -> list[Plot]:
    """Each measure along the axis, and beside it the difference between the two lines that matter most."""
    drawn = (draw(panel, m) for m in measures if panel.varies(m.path) for draw in (_levels, _differences))
    return [plot for plot in drawn if plot]


def _levels(panel: Panel, measure: Measure) -> Plot:
    curves = {name: curve for name, runs in panel.lines.items() if (curve := panel.curve(runs, measure.path))}
    title, differs = claims.along(panel, measure)
    if measure in LIMITS and (limit := panel.curve(panel.lines[panel.lead], LIMITS[measure][1])):
        title = claims.sentence(f"{measure.name}, beside {LIMITS[measure][0]}")
        curves = {name or "Measured": curve for name, curve in curves.items()}
        curves[claims.sentence(LIMITS[measure][0])] = limit
    return _plot(panel, title, replace(measure, spans=()) if differs else measure, curves)


def _differences(panel: Panel, measure: Measure) -> Plot | None:
    """On the axis of all the lines, two that are close cannot be told apart."""
    if not (title := claims.between(panel, measure, panel.focus)):
        return None
    curve = {
        place: found
        for place in panel.places
        if (found := difference(panel.runs(panel.lead, place), panel.runs(panel.rival, place), *measure.path))
    }
    line = Line(f"{panel.lead} minus {panel.rival}", _points(panel, curve), 0, joined=panel.numeric)
    across = _scale(panel)
    zero = Line("No difference", [Point(across.low, 0), Point(across.high, 0)], 4, markers=False)
    ends = [0, *(end for point in line.points for end in point.interval or [point.y])]
    return Plot(
        title, across, linear_scale("Paired difference", ends, percent="%" in measure.style), [line, zero]
    )


@dataclass(frozen=True)
class Subgroups:
    """One column's groups, in the lead line's runs at the panel's focus."""

    column: str
    categories: list[str]
    runs: list[Result]
    plot: Plot | None

    def absent(self, category: str) -> int:
        """In how many of the runs the group has no synthetic row."""
        return sum(
            run.figure("subgroups", self.column, category, "synthetic_share") == 0 for run in self.runs
        )


def subgroups(panel: Panel) -> list[Subgroups]:
    runs = panel.runs(panel.lead, panel.focus)
    return [
        Subgroups(column, list(groups), runs, _groups_plot(panel, runs, column, list(groups)))
        for column, groups in (runs[0].metrics["subgroups"] if runs else {}).items()
    ]


def _groups_plot(panel: Panel, runs: list[Result], column: str, categories: list[str]) -> Plot | None:
    """Its title compares the smallest group with the largest."""
    paths = {category: ("subgroups", column, category, *GROUP_ERROR.path) for category in categories}
    errors = {category: seeds for category, path in paths.items() if (seeds := by_seed(runs, *path))}
    by_size = sorted(errors, key=lambda name: sum(by_seed(runs, "subgroups", column, name, "share").values()))
    if len(by_size) < 2 or not panel.varies(paths[by_size[-1]]):
        return None
    if not (found := paired(errors[by_size[0]], errors[by_size[-1]])):
        return None
    told = claims.comparison(
        GROUP_ERROR, found, "for", f"{column} = {by_size[0]}", f"{column} = {by_size[-1]}"
    )
    curves = {category: panel.curve(panel.lines[panel.lead], paths[category]) for category in errors}
    return _plot(panel, f"At {panel.at(panel.focus)}, {told}", GROUP_ERROR, curves)


def _plot(panel: Panel, title: str, measure: Measure, curves: Curves) -> Plot:
    styles = TRUST_STYLES if panel.apart == TRUST and measure != GROUP_ERROR else {}
    lines = [
        Line(name, _points(panel, curve), styles.get(name, position + len(styles)), joined=panel.numeric)
        for position, (name, curve) in enumerate(curves.items())
    ]
    points = [point for line in lines for point in line.points]
    low, high = min(p.y for p in points), max(p.y for p in points)
    room = max(high - low, 0.02) / 2  # a very wide interval is cut off, so that the means stay readable
    bottom, top = measure.bounds
    ends = [
        min(max(end, low - room, bottom), high + room, top) for p in points for end in p.interval or [p.y]
    ]
    heights = linear_scale(measure.axis, [*ends, *measure.spans], percent="%" in measure.style)
    return Plot(title, _scale(panel), heights, lines)


def _points(panel: Panel, curve: dict[str, Estimate]) -> list[Point]:
    return [Point(panel.places[text], found.mean, found.interval) for text, found in curve.items()]


def _scale(panel: Panel) -> Scale:
    label = KEY_NAMES.get(panel.across or "", ("", panel.across or ""))[1]
    step = math.ceil(len(panel.places) / MOST_TICKS) if panel.numeric else 1
    ticks = {
        place: "" if position % step else f"{place + 1}" if panel.numbered else text
        for position, (text, place) in enumerate(panel.places.items())
    }
    low, high = min(ticks), max(ticks)
    if panel.numeric and low > 0 and high >= 4 * low:
        return log_scale(label, ticks)
    margin = (high - low) * 0.05 if panel.numeric else 0.5
    return Scale(label, low - (margin or 1), high + (margin or 1), ticks)
