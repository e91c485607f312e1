"""Membership's variants in words, and its plot."""

import math

from ppcf_fed.evaluation.attacks.findings import Figures
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, Scale

CURVES_SHOWN = 3
VARIANTS = {
    "shadow": "A classifier learns from shadow models how members are answered",
    "thesis": "The same, with shadows trained on collected answers",
    "likelihood": "The chance given to the row's outcome, against shadows trained without it",
    "confidence": "The stated confidence, on its own outcome's side, against such shadows",
    "factors": "How far its factors push towards its own outcome, against such shadows",
    "distance": "How far the row is from its counterfactual",
    "distance-shadow": "That distance, on its own outcome's side, against shadows trained without it",
    "density": "How dense the synthetic rows are around it",
    "tables": "How common its pairs of values are in the synthetic rows",
    "echo": "Whether it comes back as someone's answer",
}


def plot(figures: Figures) -> Plot:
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
