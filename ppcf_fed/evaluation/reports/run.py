"""The report of one run."""

import math
from pathlib import Path
from typing import Any

from ppcf_fed.evaluation.reports import attacks, classifier
from ppcf_fed.evaluation.reports.examples import examples
from ppcf_fed.evaluation.reports.page import write_page
from ppcf_fed.evaluation.reports.verdict import verdict
from ppcf_fed.explain import wording
from ppcf_fed.provider import Provider
from ppcf_fed.release.spending import Spending
from ppcf_fed.release.summary import promise

PURPOSES = {
    "row count": "How many patients there are in all, which sets the rest of the plan",
    "visits": "How many visits patients have, which sets how many of them count",
    "column histograms": "Where each column's values lie",
    "wide discriminators": "Small tables of counts that show how columns go together",
    "refinement": "Finer tables, and decision trees that look for what the first ones missed",
    "correlations": "How closely strongly correlated numbers go together",
    "hospital sizes": "How much weight each hospital's network gets",
    "deep discriminators": "A network in each hospital that tells real rows from synthetic ones",
    "marginals for the synthesizer": "Tables of counts that the synthesizer asked for",
    "marginals for the classifier": "Tables of counts that the classifier asked for",
    "rules": "Counts of the patients who break each rule that the synthetic rows suggested",
    "interactions": "A search for three predictors that bear on the outcome together",
    "classifier": "Gradient steps of the risk model on real rows",
}


def write_run_report(folder: Path, provider: Provider, metrics: dict[str, Any]) -> None:
    manifest = provider.manifest
    write_page(
        folder,
        "run.html",
        manifest=manifest,
        schema=manifest.table_schema,
        promise=promise(manifest),
        spending=Spending.of_release(provider.release),
        best_guess=manifest.epsilon and best_guess(manifest.epsilon, manifest.delta),
        purposes=PURPOSES,
        metrics=metrics,
        classifier=classifier,
        examples=examples(provider) if provider.schema.target else [],
        attacks=attacks,
        verdict=verdict,
        caveat=wording.CAVEAT,
    )


def best_guess(epsilon: float, delta: float) -> float:
    """How often any test of membership can be right, from even odds: (e^ε + δ) / (e^ε + 1).

    It follows from Kairouz, Oh and Viswanath (2015), Theorem 2.1.
    """
    odds_against = math.exp(-epsilon)
    return (1 + delta * odds_against) / (1 + odds_against)
