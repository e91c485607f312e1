"""The report of one run."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ppcf_fed.explain import wording
from ppcf_fed.explain.explainer import explain, user_value
from ppcf_fed.provider.provider import Provider, load
from ppcf_fed.release.spending import Spending
from ppcf_fed.release.summary import promise
from ppcf_fed.report.page import write_page
from ppcf_fed.report.plots import Line, Plot, Point, linear_scale

EXAMPLES = 3
PURPOSES = {
    "row count": "How many patients there are in all, which sets the rest of the plan",
    "column histograms": "Where each column's values lie",
    "wide discriminators": "Small tables of counts that show how columns go together",
    "hospital sizes": "How much weight each hospital's network gets",
    "deep discriminators": "A network in each hospital that tells real rows from synthetic ones",
    "classifier": "Gradient steps of the risk model on real rows",
}


def write_run_report(folder: Path) -> None:
    provider, spending = load(folder), Spending.read(folder / "release")
    metrics = json.loads((folder / "metrics.json").read_bytes())
    write_page(
        folder,
        "run.html",
        manifest=provider.manifest,
        schema=provider.manifest.table_schema,
        promise=promise(provider.manifest),
        shares=spending.shares(),
        purposes=PURPOSES,
        metrics=metrics,
        roc=_roc(metrics),
        examples=_examples(provider),
        caveat=wording.CAVEAT,
    )


def _roc(metrics: dict[str, Any]) -> Plot | None:
    ours, baseline = metrics["classifier"], metrics["without_noise"]
    if ours["auc"] is None:
        return None
    lines = [
        Line(name, [Point(*point) for point in figures["roc"]], style, markers=False)
        for name, figures, style in (("This release", ours, 0), ("No privacy (trust: none)", baseline, 1))
    ]
    return Plot(
        f"The classifier's AUC is {ours['auc']:.3f}, against {baseline['auc']:.3f} with no privacy",
        linear_scale("Negative test patients flagged", [0, 1], percent=True),
        linear_scale("Positive test patients flagged", [0, 1], percent=True),
        [*lines, Line("Guessing", [Point(0, 0), Point(1, 1)], 4, markers=False)],
    )


def _examples(provider: Provider) -> list[dict[str, Any]]:
    """Synthetic patients, so that the page shows nobody's real row."""
    task, manifest, schema = provider.task, provider.manifest, provider.task.schema
    codes = task.generator.sample(2_000, np.random.default_rng(0))
    rows = schema.rows(codes[~task.wins(codes)][:20])
    explanations = sorted(explain(task, rows, 3, "search"), key=lambda e: not e.counterfactuals)
    return [
        {
            "values": {
                spec.label or name: "blank"
                if np.isnan(value)
                else wording.shown(spec, user_value(spec, value))
                for (name, spec), value in zip(schema.columns.items(), rows[e.row].tolist(), strict=True)
                if name != schema.target
            },
            "verdict": wording.verdict(manifest, e),
            "options": wording.options(manifest, rows[e.row], e),
            "reason": e.reason,
        }
        for e in explanations[:EXAMPLES]
    ]
