"""A panel's plots, each under a title that states its finding."""

import math
from typing import Any

from ppcf_fed.evaluation.reports.measures import AUDIT, LIMITS, Measure
from ppcf_fed.evaluation.reports.panel import KEY_NAMES, TRUST, Panel
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, Scale, linear_scale
from ppcf_fed.evaluation.reports.results import Estimate, mean_of

TRUST_STYLES = {"secure": 0, "central": 1, "local": 2, "alone": 3, "none": 4}


def plot(panel: Panel, measure: Measure) -> Plot | None:
    curves = {name: panel.curve(runs, measure.path) for name, runs in panel.lines.items()}
    curves = {name: curve for name, curve in curves.items() if curve}
    if not curves:
        return None
    title = _finding(panel, measure, curves)
    if measure in LIMITS and (limit := panel.curve(panel.lines[panel.lead], LIMITS[measure][1])):
        curves[LIMITS[measure][0]] = limit
    return _draw(panel, title, measure, curves)


def subgroups(panel: Panel) -> list[dict[str, Any]]:
    runs, sections = panel.lines[panel.lead].get(panel.focus, []), []
    for column, categories in (runs[0].metrics["subgroups"] if runs else {}).items():
        rows = {
            category: {key: mean_of(runs, "subgroups", column, category, key) for key in figures}
            for category, figures in categories.items()
        }
        curves = {
            c: panel.curve(panel.lines[panel.lead], ("subgroups", column, c, "tvd1")) for c in categories
        }
        errors = {c: curve[panel.focus].mean for c, curve in curves.items() if panel.focus in curve}
        if errors:
            worst, best = max(errors, key=errors.__getitem__), min(errors, key=errors.__getitem__)
            title = (
                f"At {panel.at(panel.focus)}, synthetic rows are off by {errors[worst]:.1%} "
                f"where {column} is {worst}, and by {errors[best]:.1%} where it is {best}"
            )
            measure = Measure("", "One-column distance (lower is better)", (), ".1%")
            sections.append({"column": column, "rows": rows, "plot": _draw(panel, title, measure, curves)})
    return sections


def _finding(panel: Panel, measure: Measure, curves: dict[str, dict[str, Estimate]]) -> str:
    values = {
        name: f"{c[panel.focus].mean:{measure.style}}" for name, c in curves.items() if panel.focus in c
    }
    if {"secure", "central"} <= values.keys():  # the comparison that a reader came for
        values = {name: values[name] for name in ("secure", "central")}
    if len(values) > 1:
        told = " and ".join(f"{value} with {name}" for name, value in list(values.items())[:4])
        return f"At {panel.at(panel.focus)}, {measure.name} is {told}"
    name, curve = next(iter(curves.items()))
    ends = list(curve.items())
    told = " and ".join(
        dict.fromkeys(
            f"{found.mean:{measure.style}} at {panel.at(text)}" for text, found in (ends[0], ends[-1])
        )
    )
    return f"{measure.name[0].upper()}{measure.name[1:]} is {told}" + (f", with {name}" if name else "")


def _draw(panel: Panel, title: str, measure: Measure, curves: dict[str, dict[str, Estimate]]) -> Plot:
    lines = [
        Line(
            name,
            [Point(panel.places[text], found.mean, found.interval) for text, found in curve.items()],
            TRUST_STYLES.get(name, position) if panel.apart == TRUST and measure.path else position,
        )
        for position, (name, curve) in enumerate(curves.items())
    ]
    points = [point for line in lines for point in line.points]
    low, high = min(p.y for p in points), max(p.y for p in points)
    room = max(high - low, 0.02) / 2  # a very wide interval is cut off, so that the means stay readable
    top = math.inf if measure == AUDIT else 1
    ends = [min(max(end, low - room, 0), high + room, top) for p in points for end in p.interval or [p.y]]
    return Plot(
        title,
        _scale(panel),
        linear_scale(measure.axis, [*ends, *measure.spans], percent="%" in measure.style),
        lines,
    )


def _scale(panel: Panel) -> Scale:
    label = KEY_NAMES.get(panel.across or "", ("", panel.across or ""))[1]
    ticks = {place: f"{place + 1}" if panel.numbered else text for text, place in panel.places.items()}
    low, high = min(ticks), max(ticks)
    if panel.numeric and low > 0 and high >= 4 * low:
        return Scale(f"{label}, log scale", low / 1.15, high * 1.15, ticks, log=True)
    margin = (high - low) * (0.05 if panel.numeric else 0.2) or 1
    return Scale(label, low - margin, high + margin, ticks)
