"""The figures of metrics.json. They are measured on real rows, so they never enter a release."""

from typing import Any

import numpy as np

from ppcf_fed.data.schema import Category, Codes, Column, Number, Schema
from ppcf_fed.evaluation import scores
from ppcf_fed.explain.explainer import answer
from ppcf_fed.explain.metrics import answer_figures, mean
from ppcf_fed.explain.query import Query
from ppcf_fed.explain.request import USUAL_K, Request
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Ints
from ppcf_fed.policy import Policy
from ppcf_fed.provider import Provider
from ppcf_fed.release.model import Release
from ppcf_fed.release.sampling import sample_batches

Figures = dict[str, Any]

METRICS_VERSION = 1
BANDS = 12
CATEGORIES_SHOWN = 12


def header(train: Codes, test: Codes) -> Figures:
    rows = {"train": len(train), "test": len(test)}
    return {"format_version": METRICS_VERSION, "private": False, "rows": rows}


def release_figures(
    provider: Provider,
    train: Codes,
    test: Codes,
    without_noise: Release | None,
    subgroups: tuple[str, ...] | None = None,
) -> Figures:
    release, task, policy = provider.release, provider.task, provider.policy
    baseline = Task(without_noise) if without_noise else None
    synthetic = next(sample_batches(release, release.manifest.rows, release.manifest.seed, {}))
    return {
        "classifier": classifier_figures(task, test),
        **({"without_noise": classifier_figures(baseline, test)} if baseline else {}),
        "synthetic": synthetic_figures(task.schema, train, synthetic),
        "explanations": explanation_figures(task, baseline, test, policy),
        "subgroups": subgroup_figures(task, baseline, subgroups, (test, train, synthetic)),
    }


def classifier_figures(task: Task, test: Codes) -> Figures:
    labels, risks = task.schema.labels(test), task.classifier.risk(test)
    flagged = task.flagged(risks)
    return {
        "auc": scores.auc(labels, risks),
        "threshold": task.threshold,
        "sensitivity": mean(flagged[labels]),
        "specificity": mean(~flagged[~labels]),
        "mean_risk": mean(risks),
        "positive_share": mean(labels),
        "roc": scores.roc(labels, risks),
    }


def synthetic_figures(schema: Schema, real: Codes, synthetic: Codes) -> Figures:
    columns = zip(schema.columns.items(), real.T, synthetic.T, strict=True)
    return {
        "tvd1": scores.table_distance(schema, real, synthetic, 1),
        "tvd2": scores.table_distance(schema, real, synthetic, 2),
        "columns": {name: _histogram(spec, ours, theirs) for (name, spec), ours, theirs in columns},
    }


def explanation_figures(task: Task, baseline: Task | None, test: Codes, policy: Policy) -> Figures:
    """On test patients with the unwanted decision: who gets an answer, and whether its advice is sound."""
    request = Request(
        k=min(USUAL_K, policy.max_k), method=policy.method, dice=policy.dice, margin=policy.margin
    )
    slowest = policy.method == "dice" and policy.dice.chosen == "gradient"
    own = test[~task.wins(test)][: 200 if policy.method == "search" else 3 if slowest else 20]
    query = Query(task, request, task.schema.rows(own), own, task.schema.wanted_decision)
    owners, rows = answer(query)
    figures = {"patients": len(own), **answer_figures(query, owners, rows)}
    if baseline is None:
        return figures | {"helps_without_noise": None, "flips_without_noise": None}
    rise = baseline.classifier.log_odds(rows) - baseline.classifier.log_odds(own[owners])
    return figures | {
        "helps_without_noise": mean(rise > 0 if query.wanted else rise < 0),
        "flips_without_noise": mean(baseline.wins(rows)),
    }


def subgroup_figures(
    task: Task, baseline: Task | None, columns: tuple[str, ...] | None, tables: tuple[Codes, Codes, Codes]
) -> Figures:
    """Of the test, training and synthetic rows. By default, by the columns that a patient cannot change."""
    schema, figures = task.schema, dict[str, Figures]()
    for index, (name, spec) in enumerate(schema.columns.items()):
        usual = not spec.mutable and spec.levels <= CATEGORIES_SHOWN and name != schema.target
        if not isinstance(spec, Category) or not (usual if columns is None else name in columns):
            continue
        for code, category in enumerate(spec.categories):
            test, real, fake = (rows[rows[:, index] == code] for rows in tables)
            figures.setdefault(name, {})[category] = {
                "share": len(real) / len(tables[1]),
                "auc": auc(task, test),
                "auc_without_noise": auc(baseline, test) if baseline else None,
                "tvd1": scores.table_distance(schema, real, fake, 1) if len(real) and len(fake) else None,
            }
    return figures


def auc(task: Task, test: Codes) -> float | None:
    return scores.auc(task.schema.labels(test), task.classifier.risk(test))


def _histogram(spec: Column, real: Ints, synthetic: Ints) -> Figures:
    """Bars whose edges and order come from the synthetic rows, so that no real extreme is shown."""
    starts, labels = _bands(spec, synthetic) if isinstance(spec, Number) else (np.arange(spec.levels), [])
    labels = [*(spec.categories if isinstance(spec, Category) else labels), *["(blank)"] * spec.missing]
    edges = np.r_[starts, spec.levels, spec.levels + 1][: len(labels) + 1]
    shares = np.array([np.histogram(codes, edges - 0.5)[0] / len(codes) for codes in (real, synthetic)])
    if isinstance(spec, Category) and len(labels) > CATEGORIES_SHOWN:
        common = np.argsort(-shares[1], kind="stable")[: CATEGORIES_SHOWN - 1]
        labels = [*(labels[i] for i in common), "(all others)"]
        shares = np.c_[shares[:, common], 1 - shares[:, common].sum(axis=1)]
    return {"labels": labels, "real": shares[0].round(4).tolist(), "synthetic": shares[1].round(4).tolist()}


def _bands(spec: Number, synthetic: Ints) -> tuple[Ints, list[str]]:
    """Bands of a round width, open at both ends."""
    filled = synthetic[synthetic < spec.levels]
    low, high = np.quantile(filled if len(filled) else 0, [0.01, 0.99]) + spec.first
    width = next(w for power in range(16) for m in (1, 2, 5) if (w := m * 10**power) * BANDS >= high - low)
    cuts = np.arange(int(low // width + 1) * width, int(high) + 1, width)
    texts = [f"{cut / spec.scale:.15g}" for cut in cuts]
    labels = [f"under {texts[0]}", *(f"from {text}" for text in texts)] if texts else ["any value"]
    return np.r_[0, cuts - spec.first], labels
