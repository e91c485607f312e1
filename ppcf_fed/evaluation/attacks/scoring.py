"""Scoring guesses, with 95% intervals, and the most that the ledger allows."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.frozen import Floats
from ppcf_fed.release.spending import Spending

CHOOSING_SHARE = 0.3
FEWEST_FALSE = 5  # false positives at which a true-positive rate is still reported

Guesses = TypeVar("Guesses")
Mask = NDArray[np.bool_]


def with_headline(
    key: str, variants: Mapping[str, Guesses], score: Callable[[Guesses, Mask], Figures], choosing: Mask
) -> Figures:
    """Each variant on all cases. The headline is the strongest on the `choosing` ones, scored on the rest."""
    best = max(variants, key=lambda name: score(variants[name], choosing)[key] or 0)
    everything = {name: score(guesses, np.ones_like(choosing)) for name, guesses in variants.items()}
    return {**score(variants[best], ~choosing), "variant": best, "variants": everything}


def first_part(cases: int) -> Mask:
    return np.arange(cases) < CHOOSING_SHARE * cases


def auc_figures(truths: Mask, guesses: Floats, worth: float = 1.0) -> Figures:
    """The interval is Wilson's, for as many cases as give the variance of an AUC under guessing.

    Where cases depend on each other, each is `worth` less than one.
    """
    auc, sizes = scores.auc(truths, guesses), (truths.sum(), (~truths).sum())
    if auc is None:
        return {"auc": None, "interval": None}
    cases = worth * 3 * sizes[0] * sizes[1] / (sum(sizes) + 1)
    return {"auc": auc, "interval": list(scores.wilson(auc, float(cases)))}


def share_interval(hits: int, cases: int) -> list[float]:
    return list(scores.wilson(hits / cases, cases))


def true_positives(truths: Mask, guesses: Floats, false_rate: float) -> int:
    """How many are caught by the lowest threshold that passes at most this share of the others."""
    others = np.sort(guesses[~truths])[::-1]
    return int((guesses[truths] > np.r_[others, -np.inf][int(false_rate * len(others) + 1e-9)]).sum())


def limit_figures(guarantee: Spending | None, found: Figures, false_rates: Floats) -> Figures:
    """The most that any test of membership can reach, and whether the AUC that was `found` is beyond it."""
    if guarantee is None:
        return {"limit_auc": None, "limit_roc": [], "beats_limit": None}
    auc = float(most_caught(guarantee, (np.arange(10_000) + 0.5) / 10_000).mean())
    return {
        "limit_auc": auc,
        "limit_roc": np.c_[false_rates, most_caught(guarantee, false_rates)].tolist(),
        "beats_limit": bool(found["interval"] and found["interval"][0] > auc),
    }


def most_caught(spending: Spending, false_rates: Floats) -> Floats:
    """The ledger's trade-off curve: the highest true-positive rate that any test can have.

    At the false rate a, it is Φ(Φ⁻¹(a) + μ) under μ-GDP, and otherwise min(e^ε a + δ, 1 - e^-ε (1 - δ - a))
    (Dong, Roth and Su 2022).
    """
    assert spending.epsilon
    if spending.accounting == "gaussian":
        costs = (
            sum(c.steps / c.noise_multiplier**2 for c in charges) for charges in spending.hospitals.values()
        )
        return np.asarray(ndtr(ndtri(false_rates) + max(costs) ** 0.5))
    odds = np.exp(min(spending.epsilon, 500))
    return np.minimum(
        odds * false_rates + spending.delta, 1 - (1 - spending.delta - false_rates).clip(0) / odds
    )
