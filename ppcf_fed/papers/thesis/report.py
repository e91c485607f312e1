"""The thesis's page, from its metrics."""

from pathlib import Path
from typing import Any

from ppcf_fed.evaluation.reports.page import write_page
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, Scale, linear_scale
from ppcf_fed.papers.thesis import published

MEASURES = {
    "proximity": "Proximity: summed distance from the query",
    "sparsity": "Sparsity: features changed in all",
    "diversity": "Diversity: summed distance between pairs",
    "found": "Share of the k that change the decision",
}


def write_report(folder: Path, metrics: dict[str, Any]) -> None:
    by_noise = [gan for gan in metrics["gans"] if gan["kind"] == "DP-CTGAN"]
    write_page(
        folder,
        "thesis.html",
        metrics=metrics,
        published=published,
        by_kind=[gan for gan in metrics["gans"] if gan["noise"] == published.NOISES[0]],
        by_noise=by_noise,
        training=_training(by_noise, metrics["gan_epochs"]),
        utility=[_utility(metrics["explanations"], measure) for measure in MEASURES],
    )


def _training(gans: list[dict[str, Any]], epochs: int) -> Plot:
    lines = []
    for style, gan in enumerate(gans, 1):
        stage = epochs / len(gan["accuracies"])
        points = [Point(stage * n, accuracy) for n, accuracy in enumerate(gan["accuracies"], 1)]
        lines.append(Line(f"Noise {gan['noise']:g}", points, style))
    heights = linear_scale("Accuracy", [0.5, *(a for gan in gans for a in gan["accuracies"])], percent=True)
    return Plot(
        "Figure 8.5: the discriminator's accuracy", linear_scale("Epoch", [0, epochs]), heights, lines
    )


def _utility(sources: dict[str, Any], measure: str) -> Plot:
    lines = [
        Line(
            name, [Point(at["k"], at[measure]) for at in source["utility"] if at[measure] is not None], style
        )
        for style, (name, source) in enumerate(sources.items())
    ]
    sizes = [at["k"] for at in next(iter(sources.values()))["utility"]]
    across = Scale(
        "Counterfactuals asked for, k", sizes[0] - 0.5, sizes[-1] + 0.5, {k: str(k) for k in sizes}
    )
    values = [0, *(point.y for line in lines for point in line.points)]
    return Plot(MEASURES[measure], across, linear_scale("", values, percent=measure == "found"), lines)
