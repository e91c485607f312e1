"""The figures of metrics.json. They are measured on real rows, so they never enter a release."""

from collections.abc import Callable

import numpy as np

from ppcf_fed.data.schema import Category, Codes, Column, Number, Schema
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.breaches import breach_figures
from ppcf_fed.evaluation.classifier import classifier_figures, group_figures, judged
from ppcf_fed.evaluation.detection import detection
from ppcf_fed.evaluation.outcomes import outcome_figures, survival_figures
from ppcf_fed.evaluation.scores import FEWEST, Mask, share_figures
from ppcf_fed.evaluation.scores import Figures as Figures
from ppcf_fed.explain.answers import answer
from ppcf_fed.explain.metrics import answer_figures, mean
from ppcf_fed.explain.query import Query
from ppcf_fed.explain.request import USUAL_K, Request
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Ints
from ppcf_fed.policy import Policy
from ppcf_fed.provider import Provider
from ppcf_fed.release.model import Release
from ppcf_fed.release.sampling import sample_batches

METRICS_VERSION = 1
SCORED_ROWS = 20_000  # whatever the size of synthetic.csv, so that runs can be compared
BANDS = 12
CATEGORIES_SHOWN = 12
MOST_ASKED, MOST_ASKED_IN_GROUPS = 200, 1_000  # test patients whose answers are sought
BLANK = "(blank)"

Later = Callable[[], Release | None]  # a release that may still be in training
Groups = dict[tuple[str, str], tuple[int, int]]  # each one's column and code, by their names


def header(train: Codes, test: Codes, patients: Ints | None = None) -> Figures:
    rows = {"train": len(train), "test": len(test)}
    if patients is not None and (count := len(np.unique(patients))) < len(test):
        rows["test_patients"] = count
    return {"format_version": METRICS_VERSION, "private": False, "rows": rows}


def release_figures(
    provider: Provider,
    train: Codes,
    test: Codes,
    without_noise: Release | None,
    subgroups: tuple[str, ...] | None = None,
    retrained: Later | None = None,
    patients: Ints | None = None,
) -> Figures:
    """`patients` has a number for each test row's patient, by which the intervals allow for their visits."""
    release, schema = provider.release, provider.schema
    synthetic = next(sample_batches(release, SCORED_ROWS, release.manifest.seed, {}))
    baseline = Task(without_noise) if without_noise else None
    of_rows = {
        "synthetic": synthetic_figures(schema, train, synthetic),
        "rules": breach_figures(release.rules, train, synthetic),
        "subgroups": subgroup_figures(provider, baseline, subgroups, (test, train, synthetic), patients),
    }
    if schema.target is None:
        return of_rows
    models = {"classifier": provider} | ({"without_noise": Provider(without_noise)} if without_noise else {})
    return {
        **{
            key: classifier_figures(m.task, test, patients) | outcome_figures(m, test, patients)
            for key, m in models.items()
        },
        **of_rows,
        "explanations": explanation_figures(provider, baseline, retrained, train, test),
    }


def synthetic_figures(schema: Schema, real: Codes, synthetic: Codes) -> Figures:
    columns = zip(schema.columns.items(), real.T, synthetic.T, strict=True)
    return {
        "tvd1": scores.table_distance(schema, real, synthetic, 1),
        "tvd2": scores.table_distance(schema, real, synthetic, 2),
        "detection": detection(schema, real, synthetic),
        **survival_figures(schema, real, synthetic),
        "columns": {name: _histogram(spec, ours, theirs) for (name, spec), ours, theirs in columns},
    }


def explanation_figures(
    provider: Provider, baseline: Task | None, retrained: Later | None, train: Codes, test: Codes
) -> Figures:
    """On test patients with the unwanted decision: who gets an answer, and whether its advice is sound."""
    task, policy = provider.task, provider.policy
    slowest = policy.method == "dice" and policy.dice.chosen == "gradient"
    own = _refused(task, test)[: MOST_ASKED if policy.method == "search" else 3 if slowest else FEWEST]
    query = _query(task, policy, own, USUAL_K)
    owners, rows = answer(query)
    figures = {"patients": len(own), **answer_figures(query, owners, rows, train)}
    again = retrained() if retrained else None
    figures["lasts"] = mean(Task(again).wins(rows)) if again else None
    figures |= share_figures("coverage", np.isin(query.everyone, owners))
    if baseline is None:
        return figures | {"helps_without_noise": None, "flips_without_noise": None}
    rise = baseline.classifier.log_odds(rows) - baseline.classifier.log_odds(own[owners])
    return figures | {
        "helps_without_noise": mean(rise > 0 if query.wanted else rise < 0),
        "flips_without_noise": mean(baseline.wins(rows)),
    }


def _refused(task: Task, test: Codes) -> Codes:
    """Those with the unwanted decision, shuffled, so that the first few stand for them all."""
    return np.random.default_rng(0).permutation(test[~task.wins(test)])


def _query(task: Task, policy: Policy, own: Codes, k: int) -> Query:
    request = Request(
        k=min(k, policy.max_k),
        **{key: getattr(policy, key) for key in ("method", "dice", "margin", "confidence")},
    )
    return Query(task, request, task.schema.rows(own), own, task.schema.wanted_decision)


def subgroup_figures(
    provider: Provider,
    baseline: Task | None,
    columns: tuple[str, ...] | None,
    tables: tuple[Codes, Codes, Codes],
    patients: Ints | None = None,
) -> Figures:
    """Of the test, training and synthetic rows. A figure is None where too few patients are behind it."""
    schema, figures = provider.schema, dict[str, Figures]()
    groups = _groups(schema, columns)
    of_models = _models_by_group(provider, baseline, groups, tables[0], patients) if schema.target else {}
    for (name, category), (index, code) in groups.items():
        test, real, synthetic = (rows[rows[:, index] == code] for rows in tables)
        comparable = min(len(real), len(synthetic)) >= FEWEST
        figures.setdefault(name, {})[category] = {
            "rows": {"train": len(real), "test": len(test), "synthetic": len(synthetic)},
            "share": len(real) / len(tables[1]),
            "synthetic_share": len(synthetic) / len(tables[2]),
            "tvd1": scores.table_distance(schema, real, synthetic, 1) if comparable else None,
            **of_models.get((name, category), {}),
        }
    return figures


def _models_by_group(
    provider: Provider, baseline: Task | None, groups: Groups, test: Codes, patients: Ints | None
) -> dict[tuple[str, str], Figures]:
    answers, figures = _answered(provider.task, provider.policy, test, list(groups.values())), {}
    for (names, (index, code)), answered in zip(groups.items(), answers, strict=True):
        inside = test[:, index] == code
        own = test[inside], FEWEST, scores.patients_of(test, patients)[inside]
        classifier = group_figures(provider.task, *own)
        figures[names] = {
            "explanations": {"patients": len(answered), **share_figures("coverage", answered, FEWEST)},
            "classifier": classifier,
            "auc": classifier["auc"],
            "auc_without_noise": group_figures(baseline, *own)["auc"] if baseline else None,
        }
    return figures


def _groups(schema: Schema, columns: tuple[str, ...] | None) -> Groups:
    """By default, of the columns that nobody can change."""
    groups = {}
    for index, (name, spec) in enumerate(schema.columns.items()):
        usual = not spec.mutable and spec.levels <= CATEGORIES_SHOWN and name != schema.target
        if isinstance(spec, Category) and (usual if columns is None else name in columns):
            for code, category in enumerate([*spec.categories, *[BLANK] * spec.missing]):
                groups[name, category] = index, code
    return groups


def _answered(task: Task, policy: Policy, test: Codes, groups: list[tuple[int, int]]) -> list[Mask]:
    """For a sample of each group's patients with the unwanted decision, whether each gets an answer."""
    # The other methods would take minutes.
    refused = _refused(task, test) if policy.method == "search" else test[:0]
    most = max(FEWEST, min(MOST_ASKED, MOST_ASKED_IN_GROUPS // max(1, len(groups))))
    samples = [np.flatnonzero(refused[:, index] == code)[:most] for index, code in groups]
    asked = np.unique(np.concatenate([np.empty(0, np.int64), *samples]))
    # A fragile answer is an answer too, and the nearest is the quickest to find.
    owners, _ = answer(_query(task, policy.model_copy(update={"confidence": 0}), refused[asked], k=1))
    return [np.isin(sample, asked[owners]) for sample in samples]


def auc(task: Task, test: Codes) -> float | None:
    return scores.auc(*judged(task, test))


def _histogram(spec: Column, real: Ints, synthetic: Ints) -> Figures:
    """Bars whose edges and order come from the synthetic rows, so that no real extreme is shown."""
    starts, labels = _bands(spec, synthetic) if isinstance(spec, Number) else (np.arange(spec.levels), [])
    labels = [*(spec.categories if isinstance(spec, Category) else labels), *[BLANK] * spec.missing]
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
