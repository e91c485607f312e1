"""The questions that a sweep answers: what federation costs, who gains by it, and what it all spends."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from ppcf_fed.evaluation.reports.results import (
    Estimate,
    Result,
    by_seed,
    difference,
    estimate,
    grouped,
    mean_of,
    paired,
)
from ppcf_fed.evaluation.scores import FEWEST
from ppcf_fed.privacy.accounting import gaussian_epsilon, gaussian_mu

FEDERATED = ("secure", "local", "alone")


def by_trust(results: list[Result]) -> dict[str, list[Result]]:
    return grouped(results, lambda result: result.variant.scenario.privacy.trust)


def matching_epsilons(results: list[Result], *path: str, higher_is_better: bool) -> dict[str, dict[str, str]]:
    """For each ε of `central`, the ε at which each federated setting does as well."""
    curves = {
        trust: _curve(runs, path, 1 if higher_is_better else -1) for trust, runs in by_trust(results).items()
    }
    federated = {trust: curves[trust] for trust in FEDERATED if len(curves.get(trust, ())) > 1}
    return {
        f"{epsilon:g}": {trust: _reaches(curve, level) for trust, curve in federated.items()}
        for epsilon, level in curves.get("central", ())
        if federated
    }


def _curve(runs: list[Result], path: tuple[str, ...], sign: int) -> list[tuple[float, float]]:
    """Mean quality by ε. More budget cannot truly hurt, so dips are chance and are smoothed away."""
    groups = grouped(runs, lambda run: repr(run.variant.scenario.privacy.epsilon))
    means = sorted(
        (float(e), sign * found.mean) for e, group in groups.items() if (found := mean_of(group, *path))
    )
    levels = isotonic_regression([level for _, level in means]).x if means else []
    return [(epsilon, float(level)) for (epsilon, _), level in zip(means, levels, strict=True)]


def _reaches(curve: list[tuple[float, float]], level: float) -> str:
    if curve[0][1] >= level:
        return f"{curve[0][0]:g} or less"
    for (low, before), (high, after) in pairwise(curve):
        if after >= level:
            return f"{low * (high / low) ** ((level - before) / (after - before)):.2g}"
    return f"over {curve[-1][0]:g}"


@dataclass(frozen=True)
class Gain:
    rows: Estimate | None
    before: Estimate | None
    after: Estimate | None
    gain: Estimate | None


def hospital_gains(alone: list[Result], together: list[Result]) -> dict[str, Gain]:
    """Runs with one seed give a hospital the same patients. One with too few, over all seeds, has no AUC."""
    gains = {}
    for name in alone[0].metrics["hospitals"] if alone and together else ():
        rows, auc = mean_of(alone, "hospitals", name, "train_rows"), ("hospitals", name, "auc")
        if sum(by_seed(alone, "hospitals", name, "rarer_outcome_rows").values()) < FEWEST:
            gains[name] = Gain(rows, None, None, None)
        else:
            gain = difference(together, alone, *auc)
            gains[name] = Gain(rows, mean_of(alone, *auc), mean_of(together, *auc), gain)
    return gains


def adapting_gains(results: list[Result], figure: str) -> dict[str, Gain]:
    """For each hospital that adapted the release: the figure before and after, and the improvement."""
    gains = {}
    for name in dict.fromkeys(name for result in results for name in result.metrics["hospitals"]):
        before, after = (
            by_seed(results, "hospitals", name, side, figure) for side in ("released", "adapted")
        )
        rarer = sum(by_seed(results, "hospitals", name, "rarer_outcome_rows").values())
        if after and (figure != "auc" or rarer >= FEWEST):
            gain = paired(after, before) if figure == "auc" else paired(before, after)
            rows = mean_of(results, "hospitals", name, "train_rows")
            gains[name] = Gain(rows, estimate(before.values()), estimate(after.values()), gain)
    return gains


@dataclass(frozen=True)
class Total:
    epsilon: float
    delta: float
    private_releases: int
    other_releases: int


def total_spent(results: list[Result]) -> Total:
    """The guarantee that is left if every private release is shared, for a patient who is in all of them."""
    scenarios = {result.release or result.name: result.variant.scenario for result in results}.values()
    meant = [s for s in scenarios if s.privacy.noise_seed is None and not s.explanations.baseline]
    limits = [(s.limit, s.limit.epsilon) for s in meant if s.limit.epsilon]
    # Gaussian budgets add up exactly, as squares. Any others are simply added to the result.
    gaussian = [(epsilon, limit.delta) for limit, epsilon in limits if limit.accounting == "gaussian"]
    parts = [(epsilon, limit.delta) for limit, epsilon in limits if limit.accounting != "gaussian"]
    if gaussian:
        delta = max(delta for _, delta in gaussian)
        parts.append((gaussian_epsilon(math.hypot(*(gaussian_mu(*pair) for pair in gaussian)), delta), delta))
    epsilon, delta = np.sum([(0.0, 0.0), *parts], axis=0).tolist()
    return Total(epsilon, delta, len(limits), len(scenarios) - len(limits))
