"""Extraction's verdict, its variants in words, and its plot."""

from ppcf_fed.evaluation.attacks.findings import Figures
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, linear_scale, log_scale
from ppcf_fed.plugins.attacks import Finding

VARIANTS = {
    "labels": "Decisions only, with no explanation",
    "ordinary": "Counterfactuals as ordinary training rows",
    "dual": "A counterfactual and its own counterfactual (DualCF)",
    "clamping": "Counterfactuals clamp the boundary",
    "boundary": "Aimed queries, and each answer as an equation of the boundary",
    "boundary-risk": "The same, also reading the risk, the factors and the blanks",
}


def finding(figures: Figures) -> Finding:
    copied = "can be copied" if figures["interval"][0] > figures["guessing"] else "was not clearly copied"
    evidence = (
        f"after {figures['queries']:,} queries a copy agreed with {figures['fidelity']:.1%} of its "
        f"decisions, where guessing gets {figures['guessing']:.0%}"
    )
    return Finding(figures, f"The model {copied}", evidence)


def plot(figures: Figures) -> Plot:
    curves = {
        name: [Point(*point) for point in found["curve"]] for name, found in figures["variants"].items()
    }
    return fidelity_plot("Fidelity against queries", curves)


def fidelity_plot(title: str, curves: dict[str, list[Point]]) -> Plot:
    points = [point for curve in curves.values() for point in curve]
    ticks = {point.x: f"{point.x:,}" for point in points}
    return Plot(
        title,
        log_scale("Queries", ticks),
        linear_scale(
            "Decisions on which the copy agrees", [1, 0.99, *(point.y for point in points)], percent=True
        ),
        [Line(name, curve, style) for style, (name, curve) in enumerate(curves.items())],
    )
