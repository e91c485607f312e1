"""The poster's page, from its metrics."""

from pathlib import Path
from typing import Any

from ppcf_fed.evaluation.reports.page import write_page
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, linear_scale, log_scale
from ppcf_fed.papers.poster.theft import PLANE_QUERIES, QUERIES

# The poster gives only a plot. These are means of 100 repeats on Adult, from the authors' repository.
PUBLISHED = {
    "rows": {
        "Published for Adult, as ordinary rows": {100: 0.813, 200: 0.866, 400: 0.910},
        "Published for Adult, clamped": {100: 0.863, 200: 0.911, 400: 0.945},
    },
    "uniform": {"Published for Adult, clamped": {100: 0.856, 200: 0.882, 400: 0.911}},
}
TITLES = {"rows": "On held-out rows", "uniform": "On uniform points"}


def write_report(folder: Path, metrics: dict[str, Any]) -> None:
    curves = [_fidelity(metrics, where) for where in TITLES]
    write_page(
        folder,
        "poster.html",
        metrics=metrics,
        curves=curves,
        plane_queries=PLANE_QUERIES,
        published=PUBLISHED,
    )


def _fidelity(metrics: dict[str, Any], where: str) -> Plot:
    lines = [
        Line(name, [_point(at["queries"], **at[where]) for at in curve], style)
        for style, (name, curve) in enumerate(metrics["fidelity"].items(), 1)
    ]
    for name, curve in PUBLISHED[where].items():
        lines.append(Line(name, [Point(*at) for at in curve.items()], 4 if "clamped" in name else 0))
    heights = [y for line in lines for point in line.points for y in point.interval or [point.y]]
    across = log_scale("Queries", {n: str(n) for n in QUERIES})
    return Plot(TITLES[where], across, linear_scale("Fidelity", heights, percent=True), lines)


def _point(queries: int, mean: float, margin: float | None) -> Point:
    return Point(queries, mean, None if margin is None else (max(0, mean - margin), min(1, mean + margin)))
