"""The report of one run."""

from pathlib import Path
from typing import Any

from ppcf_fed.evaluation.reports import attacks
from ppcf_fed.evaluation.reports.examples import examples
from ppcf_fed.evaluation.reports.page import write_page
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, linear_scale
from ppcf_fed.evaluation.reports.verdict import verdict
from ppcf_fed.explain import wording
from ppcf_fed.provider import Provider
from ppcf_fed.release.spending import Spending
from ppcf_fed.release.summary import promise

PURPOSES = {
    "row count": "How many patients there are in all, which sets the rest of the plan",
    "column histograms": "Where each column's values lie",
    "wide discriminators": "Small tables of counts that show how columns go together",
    "hospital sizes": "How much weight each hospital's network gets",
    "deep discriminators": "A network in each hospital that tells real rows from synthetic ones",
    "marginals for the synthesizer": "Tables of counts that the synthesizer asked for",
    "marginals for the classifier": "Tables of counts that the classifier asked for",
    "classifier": "Gradient steps of the risk model on real rows",
}


def write_run_report(folder: Path, provider: Provider, metrics: dict[str, Any]) -> None:
    write_page(
        folder,
        "run.html",
        manifest=provider.manifest,
        schema=provider.manifest.table_schema,
        promise=promise(provider.manifest),
        shares=Spending.of_release(provider.release).shares(),
        purposes=PURPOSES,
        metrics=metrics,
        roc=_roc(metrics),
        examples=examples(provider),
        attacks=attacks,
        verdict=verdict,
        caveat=wording.CAVEAT,
    )


def _roc(metrics: dict[str, Any]) -> Plot | None:
    ours, baseline = metrics["classifier"], metrics.get("without_noise")
    if ours["auc"] is None:
        return None
    lines = [
        Line(name, [Point(*point) for point in figures["roc"]], style, markers=False)
        for name, figures, style in (("This release", ours, 0), ("No privacy (trust: none)", baseline, 1))
        if figures
    ]
    against = f", against {baseline['auc']:.3f} with no privacy" if baseline else ""
    return Plot(
        f"The classifier's AUC is {ours['auc']:.3f}{against}",
        linear_scale("Negative test patients flagged", [0, 1], percent=True),
        linear_scale("Positive test patients flagged", [0, 1], percent=True),
        [*lines, Line("Guessing", [Point(0, 0), Point(1, 1)], 4, markers=False)],
    )
