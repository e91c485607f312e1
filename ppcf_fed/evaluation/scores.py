"""The arithmetic of the metrics, and their 95% intervals."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ppcf_fed.data.schema import Codes, Number, Schema
from ppcf_fed.frozen import Floats
from ppcf_fed.models.tables import Axis, Table, count

Figures = dict[str, Any]
Mask = NDArray[np.bool_]

MOST_TABLES = 500
FEWEST = 20  # patients behind a group's figure: with fewer, a share's interval can be over 40 points wide
RISK_BANDS, BAND_PATIENTS = 10, 50  # the most bands of a calibration curve, and the patients that each needs
Z = 1.959964  # 95% of a standard normal lies within it


def wilson(share: float, cases: float) -> tuple[float, float]:
    """The 95% score interval of a share (Wilson 1927). Unlike share ± 2 errors, it stays within 0 and 1."""
    centre = (share + Z**2 / (2 * cases)) / (1 + Z**2 / cases)
    margin = Z * math.sqrt(share * (1 - share) / cases + Z**2 / (4 * cases**2)) / (1 + Z**2 / cases)
    return min(max(0.0, centre - margin), share), max(min(1.0, centre + margin), share)


def share_figures(name: str, hits: Mask, fewest: int = 1) -> Figures:
    """The share of hits and the ends of its interval, each None with fewer cases than `fewest`."""
    share = float(hits.mean()) if len(hits) >= fewest else None
    low, high = (None, None) if share is None else wilson(share, len(hits))
    return {name: share, f"{name}_low": low, f"{name}_high": high}


def auc(labels: Mask, risks: Floats) -> float | None:
    """None unless both outcomes are there."""
    return None if labels.all() or not labels.any() else float(_beaten(risks[labels], risks[~labels]).mean())


def auc_interval(labels: Mask, risks: Floats) -> tuple[float, float]:
    """Wilson's interval, for as many cases as give the variance of DeLong et al. (1988).

    That variance is the sum, over both outcomes, of the variance of the mean share of the others beaten.
    """
    sides = _beaten(risks[labels], risks[~labels]), _beaten(risks[~labels], risks[labels])
    area, fewer = float(sides[0].mean()), min(map(len, sides))
    variance = sum(side.var(ddof=1) / len(side) for side in sides) if fewer > 1 else 0
    if not variance:
        return wilson(area, fewer)  # no AUC varies more than a share of the rarer outcome's patients
    variance *= (stdtrit(fewer - 1, 0.975) / Z) ** 2  # Student's allowance for a variance from few patients
    return wilson(area, float(area * (1 - area) / variance))


def _beaten(risks: Floats, others: Floats) -> Floats:
    """For each risk, the share of the others that are lower. A tie counts half."""
    others = np.sort(others)
    return (np.searchsorted(others, risks, "left") + np.searchsorted(others, risks, "right")) / (
        2 * len(others)
    )


def calibration(labels: Mask, risks: Floats) -> list[Figures]:
    """The mean risk and the positive share in bands of like size. A band too small to show is left out."""
    count = min(RISK_BANDS, max(1, len(risks) // BAND_PATIENTS))
    bands = np.searchsorted(np.sort(risks), risks) * count // len(risks)  # equal risks share a band
    return [
        {
            "patients": int(inside.sum()),
            "mean_risk": float(risks[inside].mean()),
            **share_figures("positive_share", labels[inside]),
        }
        for band in range(count)
        if (inside := bands == band).sum() >= FEWEST
    ]


def roc(labels: Mask, risks: Floats) -> list[tuple[float, float]]:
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
    tables: list[Table] = list(combinations(axes, min(columns, len(axes))))
    tables = [tables[i] for i in np.random.default_rng(0).permutation(len(tables))[:MOST_TABLES]]
    pairs = zip(count(tables, real), count(tables, synthetic), strict=True)
    return float(np.mean([np.abs(a / a.sum() - b / b.sum()).sum() / 2 for a, b in pairs]))
