"""The poster's page, from its metrics."""

from pathlib import Path
from typing import Any

from ppcf_fed.evaluation.reports.page import write_page
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, Scale, linear_scale
from ppcf_fed.papers.poster.theft import PLANE_QUERIES, QUERIES

# The poster gives only a plot. These are means of 100 repeats on Adult, from the authors' repository.
PUBLISHED = {
    "rows": {
        "Published, as ordinary rows": {100: 0.813, 200: 0.866, 400: 0.910},
        "Published, clamped": {100: 0.863, 200: 0.911, 400: 0.945},
    },
    "uniform": {"Published, clamped": {100: 0.856, 200: 0.882, 400: 0.911}},
}
TITLES = {"rows": "On held-out rows", "uniform": "On uniform points"}


def write_report(folder: Path, metrics: dict[str, Any]) -> None:
    curves = [_fidelity(metrics, where) for where in TITLES]
    write_page(folder, "poster.html", metrics=metrics, curves=curves, plane_queries=PLANE_QUERIES)


def _fidelity(metrics: dict[str, Any], where: str) -> Plot:
    lines = [
        Line(name, [_point(at["queries"], **at[where]) for at in curve], style)
        for style, (name, curve) in enumerate(metrics["fidelity"].items(), 1)
    ]
    for name, curve in {} if metrics["bundled_table"] else PUBLISHED[where].items():
        lines.append(Line(name, [Point(*at) for at in curve.items()], 4 if "clamped" in name else 0))
    heights = [y for line in lines for point in line.points for y in point.interval or [point.y]]
    across = Scale("Queries", QUERIES[0] / 1.15, QUERIES[-1] * 1.15, {n: str(n) for n in QUERIES}, log=True)
    return Plot(TITLES[where], across, linear_scale("Fidelity", heights, percent=True), lines)


def _point(queries: int, mean: float, margin: float | None) -> Point:
    return Point(queries, mean, None if margin is None else (max(0, mean - margin), min(1, mean + margin)))
