"""The referee's arithmetic."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes, Number, Schema
from ppcf_fed.frozen import Floats
from ppcf_fed.models.tables import Axis, count

MOST_TABLES = 500


def auc(labels: NDArray[np.bool_], risks: Floats) -> float | None:
    """None unless both outcomes are there."""
    negatives, positives = np.sort(risks[~labels]), risks[labels]
    if not len(negatives) or not len(positives):
        return None
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))


def roc(labels: NDArray[np.bool_], risks: Floats) -> list[tuple[float, float]]:
    """The false and true positive rates at 51 thresholds: too few to show single patients."""
    if labels.all() or not labels.any():
        return []
    thresholds = np.r_[np.inf, np.quantile(risks, np.linspace(0.98, 0, 50))]
    return [(float((risks[~labels] >= t).mean()), float((risks[labels] >= t).mean())) for t in thresholds]


def table_distance(schema: Schema, real: Codes, synthetic: Codes, columns: int) -> float:
    """Mean total variation over the tables of so many columns, with numbers cut at the real deciles."""
    axes = []
    for index, spec in enumerate(schema.specs):
        if isinstance(spec, Number):
            filled = real[real[:, index] < spec.levels, index]
            deciles = np.quantile(filled if len(filled) else 0, np.arange(1, 10) / 10, method="lower")
            axes.append(Axis.cut_at(index, np.unique(np.r_[0, deciles + 1, spec.levels])))
        else:
            axes.append(Axis.cut_at(index, np.arange(spec.levels + 1)))
    tables = list(combinations(axes, min(columns, len(axes))))
    tables = [tables[i] for i in np.random.default_rng(0).permutation(len(tables))[:MOST_TABLES]]
    pairs = zip(count(tables, real), count(tables, synthetic), strict=True)
    return float(np.mean([np.abs(a / a.sum() - b / b.sum()).sum() / 2 for a, b in pairs]))
