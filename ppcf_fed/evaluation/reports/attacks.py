"""The attacks' plots, and their variants in words."""

import math
from collections.abc import Mapping

from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, Scale, linear_scale
from ppcf_fed.evaluation.reports.results import Result, estimate
from ppcf_fed.evaluation.reports.verdict import CHECKS as CHECKS
from ppcf_fed.evaluation.reports.verdict import Figures
from ppcf_fed.simulation.scenario.attacks import Explanations

CURVES_SHOWN = 3
VARIANTS = {
    "shadow": "A classifier learns from shadow models how members are answered",
    "thesis": "The same, with shadows trained on collected answers",
    "likelihood": "Confidence in the row's outcome, against shadows trained without it",
    "distance": "How far the row is from its counterfactual",
    "distance-shadow": "That distance, on its own outcome's side, against shadows trained without it",
    "density": "How dense the synthetic rows are around it",
    "tables": "How common its pairs of values are in the synthetic rows",
    "echo": "Whether it comes back as someone's answer",
    "singling-out": "An answer is much nearer to one patient than to any other",
    "inference": "Linked by the other columns, it gives away a hidden one",
    "cohort": "From the release: does the whole cohort have many?",
    "hospital": "From every message that the server gets: which hospitals have many?",
    "hospital-sums": "The same, from their parts of sums alone",
    "labels": "Decisions only, with no explanation",
    "ordinary": "Counterfactuals as ordinary training rows",
    "dual": "A counterfactual and its own counterfactual (DualCF)",
    "clamping": "Counterfactuals clamp the boundary",
    "boundary": "Aimed queries, and each answer as an equation of the boundary",
    "boundary-risk": "The same, also reading the risk",
}


def membership_plot(figures: Figures) -> Plot:
    """On log scales, since an attack that is sure of a few patients matters more than its average."""
    variants = figures["variants"]
    shown = sorted(variants, key=lambda name: (name != figures["variant"], -variants[name]["auc"]))[
        :CURVES_SHOWN
    ]
    least = variants[shown[0]]["roc"][0][0]
    curves = [(name, variants[name]["roc"], style) for style, name in enumerate(shown)]
    curves += [("The ledger's limit", figures["limit_roc"], 3), ("Guessing", [(least, least), (1, 1)], 4)]
    lines = [
        Line(name, [Point(x, max(y, least)) for x, y in roc], style, markers=False)
        for name, roc, style in curves
        if roc
    ]
    ticks = {10.0**-power: f"{100 / 10**power:g}%" for power in range(1 - math.ceil(math.log10(least)))}
    return Plot(
        "The strongest variants, beside the most that the ledger allows"
        if figures["limit_roc"]
        else "The strongest variants",
        Scale("Others taken for members, log scale", least, 1, ticks, log=True),
        Scale("Members found, log scale", least, 1, ticks, log=True),
        lines,
    )


def extraction_plot(figures: Figures) -> Plot:
    curves = {
        name: [Point(*point) for point in found["curve"]] for name, found in figures["variants"].items()
    }
    return _fidelity_plot("Fidelity against queries", curves)


def defences_plot(settings: Mapping[str, list[Result]]) -> Plot | None:
    """For each setting of a sweep, the mean curve of each run's strongest variant."""
    curves = {}
    for name, runs in settings.items():
        known = [
            dict(run.metrics["attacks"]["extraction"]["curve"])
            for run in runs
            if run.figure("attacks", "extraction")
        ]
        means = {stop: estimate(curve.get(stop) for curve in known) for stop in (known[0] if known else ())}
        curves[name] = [Point(stop, found.mean) for stop, found in means.items() if found]
    curves = {name: points for name, points in curves.items() if points}
    return _fidelity_plot("The strongest thief's fidelity against queries", curves) if curves else None


def _fidelity_plot(title: str, curves: dict[str, list[Point]]) -> Plot:
    points = [point for curve in curves.values() for point in curve]
    ticks = {point.x: f"{point.x:,}" for point in points}
    return Plot(
        title,
        Scale("Queries, log scale", min(ticks) / 1.15, max(ticks) * 1.15, ticks, log=True),
        linear_scale(
            "Decisions on which the copy agrees", [1, 0.99, *(point.y for point in points)], percent=True
        ),
        [Line(name, curve, style) for style, (name, curve) in enumerate(curves.items())],
    )


def forgone(terms: Explanations) -> str:
    """What a policy withholds from a patient, which no figure of the answers shows."""
    losses = {
        "what would lose a good outcome": not terms.both_outcomes,
        "the risk": terms.hide_risk,
        f"more than {terms.max_k} answer{'s' * (terms.max_k > 1)}": terms.max_k < 4,
        f"more than {terms.query_budget} queries a key": terms.query_budget,
    }
    return "; ".join(loss for loss, applies in losses.items() if applies) or "nothing"
