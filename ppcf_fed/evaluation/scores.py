"""The arithmetic of the metrics, and their 95% intervals."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from ppcf_fed.data.schema import Codes, Number, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.tables import Axis, Table, count

Figures = dict[str, Any]
Mask = NDArray[np.bool_]

MOST_TABLES = 500
MOST_PAIRS = 100_000_000
FEWEST = 20  # patients behind a group's figure: with fewer, a share's interval can be over 40 points wide
RISK_BANDS, BAND_PATIENTS = 10, 50  # the most bands of a calibration curve, and the patients that each needs
Z = 1.959964  # 95% of a standard normal lies within it


def wilson(share: float, cases: float) -> tuple[float, float]:
    """The 95% score interval of a share (Wilson 1927). Unlike share ± 2 errors, it stays within 0 and 1."""
    centre = (share + Z**2 / (2 * cases)) / (1 + Z**2 / cases)
    margin = Z * math.sqrt(share * (1 - share) / cases + Z**2 / (4 * cases**2)) / (1 + Z**2 / cases)
    return min(max(0.0, centre - margin), share), max(min(1.0, centre + margin), share)


def share_figures(
    name: str, hits: Mask, fewest: int = 1, weights: Floats | None = None, patients: Ints | None = None
) -> Figures:
    """The share of hits and the ends of its interval, each None with fewer patients than `fewest`."""
    weights, patients = _even(hits, weights), patients_of(hits, patients)
    if len(np.unique(patients)) < max(fewest, 1):
        return dict.fromkeys([name, f"{name}_low", f"{name}_high"])
    share = float(np.average(hits, weights=weights))
    errors = weights * (hits - share) if 0 < share < 1 else weights
    low, high = wilson(share, _cases(weights) / design_effect(errors, patients))
    return {name: share, f"{name}_low": low, f"{name}_high": high}


def patients_of(rows: NDArray[Any], patients: Ints | None) -> Ints:
    """A number for each row's patient. Unless they are given, each row is one."""
    return np.arange(len(rows)) if patients is None else patients


def design_effect(errors: Floats, patients: Ints) -> float:
    """By how much the variance of the rows' total grows, since a patient's rows go together (Kish 1965)."""
    totals = np.bincount(patients, errors)
    return max(1.0, float(totals @ totals / (errors @ errors))) if errors.any() else 1.0


def _even(labels: Mask, weights: Floats | None) -> Floats:
    return np.ones(len(labels)) if weights is None else weights


def _cases(weights: Floats) -> float:
    """How many cases of equal weight would tell as much (Kish 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def auc(labels: Mask, risks: Floats, weights: Floats | None = None) -> float | None:
    """None unless both outcomes are there."""
    if labels.all() or not labels.any():
        return None
    weights = _even(labels, weights)
    return float(np.average(_beaten(labels, risks, weights), weights=weights[labels]))


def auc_interval(
    labels: Mask, risks: Floats, weights: Floats | None = None, patients: Ints | None = None
) -> tuple[float, float]:
    """Wilson's interval, for as many cases as give the variance of DeLong et al. (1988).

    That variance is the sum, over both outcomes, of the variance of the mean share of the others beaten.
    """
    weights, patients = _even(labels, weights), patients_of(labels, patients)
    area, fewer = auc(labels, risks, weights) or 0.0, rarer_patients(labels, patients)
    sides = [(_beaten(side, risks, weights), weights[side]) for side in (labels, ~labels)]
    variance = sum(np.cov(beaten, aweights=own) / _cases(own) for beaten, own in sides) if fewer > 1 else 0
    if variance < 1e-20:
        return wilson(area, fewer)  # no AUC varies more than a share of the rarer outcome's patients
    errors = np.zeros(len(labels))
    for side, (beaten, own), sign in zip((labels, ~labels), sides, (1, -1), strict=True):
        errors[side] = sign * (beaten - np.average(beaten, weights=own)) * own / own.sum()
    student = (stdtrit(fewer - 1, 0.975) / Z) ** 2  # the allowance for a variance from few patients
    return wilson(area, float(area * (1 - area) / (variance * student * design_effect(errors, patients))))


def rarer_patients(labels: Mask, patients: Ints) -> int:
    """How many patients have the outcome that fewer have."""
    return min(len(np.unique(patients[side])) for side in (labels, ~labels))


def _beaten(side: Mask, risks: Floats, weights: Floats) -> Floats:
    """For each risk on this side, the share of the other side's that are lower. A tie counts half."""
    order = np.flatnonzero(~side)[np.argsort(risks[~side])]
    lower = np.r_[0, np.cumsum(weights[order])]
    left, right = (lower[np.searchsorted(risks[order], risks[side], end)] for end in ("left", "right"))
    return np.asarray((left + right) / (2 * lower[-1]))


def concordance(times: Ints, events: Mask, risks: Floats) -> float | None:
    """Among pairs in which one event is seen to come first, how often it has the higher risk (Harrell 1982).

    A tie of risks counts half. Of very many events, an even sample is compared with everyone.
    """
    ends = 2 * times + ~events  # whoever is censored at an event's time has outlived it
    firsts, agreement, pairs = np.flatnonzero(events), 0.0, 0
    for first in firsts[:: 1 + len(firsts) * len(times) // MOST_PAIRS]:
        later = risks[ends > ends[first]]
        agreement, pairs = agreement + np.sign(risks[first] - later).sum(), pairs + len(later)
    return float(1 + agreement / pairs) / 2 if pairs else None


def bands(scores: Floats) -> list[Mask]:
    """Bands of like size, in which equal scores stay together. A band too small to show is left out."""
    count = min(RISK_BANDS, max(1, len(scores) // BAND_PATIENTS))
    places = np.searchsorted(np.sort(scores), scores) * count // len(scores)
    return [inside for band in range(count) if (inside := places == band).sum() >= FEWEST]


def calibration(
    labels: Mask, risks: Floats, weights: Floats | None = None, patients: Ints | None = None
) -> list[Figures]:
    """The mean risk and the positive share in each of the `bands`."""
    weights, patients = _even(labels, weights), patients_of(labels, patients)
    return [
        {
            "patients": int(inside.sum()),
            "mean_risk": float(np.average(risks[inside], weights=weights[inside])),
            **share_figures("positive_share", labels[inside], 1, weights[inside], patients[inside]),
        }
        for inside in bands(risks)
    ]


def roc(labels: Mask, risks: Floats, weights: Floats | None = None) -> list[tuple[float, float]]:
    """The false and true positive rates at 51 thresholds: too few to show single patients."""
    if labels.all() or not labels.any():
        return []
    thresholds, weights = np.r_[np.inf, np.quantile(risks, np.linspace(0.98, 0, 50))], _even(labels, weights)
    false, true = (
        np.average(risks[side] >= thresholds[:, None], axis=1, weights=weights[side]).tolist()
        for side in (~labels, labels)
    )
    return list(zip(false, true, strict=True))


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
