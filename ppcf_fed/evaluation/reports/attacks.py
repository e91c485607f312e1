"""What the reports need to show attacks, beyond each one's own section."""

from importlib import import_module
from typing import Any

from ppcf_fed.evaluation.attacks.extraction.report import fidelity_plot
from ppcf_fed.evaluation.attacks.findings import VERDICT_KEYS, Figures
from ppcf_fed.evaluation.reports.plots import Plot, Point
from ppcf_fed.evaluation.reports.results import Result, estimate
from ppcf_fed.plugins.registry import BUILT_IN
from ppcf_fed.simulation.scenario.attacks import Explanations

LONGEST_LIST = 8  # that a table shows; metrics.json has them all


def own_report(name: str) -> Any:
    """The module behind a built-in attack's own section. A plug-in's figures go in a plain table."""
    return name in BUILT_IN["attacks"] and import_module(f"ppcf_fed.evaluation.attacks.{name}.report")


def plain_figures(figures: Figures, prefix: str = "") -> dict[str, str]:
    table: dict[str, str] = {}
    for key, value in figures.items():
        if isinstance(value, dict):
            table |= plain_figures(value, f"{prefix}{key}.")
        elif prefix or key not in VERDICT_KEYS:
            table[prefix + key] = _shown(value)
    return table


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value)) if len(value) <= LONGEST_LIST else f"{len(value):,} values"
    return "n/a" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def defences_plot(settings: list[tuple[str, str, list[Result]]]) -> Plot | None:
    """For each setting of a sweep, the mean curve of each run's strongest variant."""
    curves = {}
    for name, _, runs in settings:
        known = [
            dict(run.metrics["attacks"]["extraction"]["curve"])
            for run in runs
            if run.figure("attacks", "extraction")
        ]
        means = {stop: estimate(curve.get(stop) for curve in known) for stop in (known[0] if known else ())}
        curves[name] = [Point(stop, found.mean) for stop, found in means.items() if found]
    curves = {name: points for name, points in curves.items() if points}
    return fidelity_plot("The strongest thief's fidelity against queries", curves) if curves else None


def forgone(terms: Explanations) -> str:
    """What a policy withholds from a patient, which no figure of the answers shows."""
    losses = {
        "what would lose a good outcome": not terms.both_outcomes,
        "the risk": terms.hide_risk,
        f"more than {terms.max_k} answer{'s' * (terms.max_k > 1)}": terms.max_k < 4,
        f"more than {terms.query_budget} queries a key": terms.query_budget,
    }
    return "; ".join(loss for loss, applies in losses.items() if applies) or "nothing"
