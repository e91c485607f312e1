"""Sweeps with planted figures, which need no training."""

from copy import deepcopy

import numpy as np

from ppcf_fed.evaluation.reports.results import Result
from ppcf_fed.simulation.scenario import load_variants

LOSSES = {"none": 0, "central": 0.03, "secure": 0.036, "local": 0.09, "alone": 0.2}  # of AUC, at ε = 1


def budgets(metrics, noise=0.0005, settings=()):
    """Seeds differ by far more than settings do, so only a paired comparison can tell settings apart."""
    random, results = np.random.default_rng(0), []
    variants = load_variants(
        "budgets", [("sweep.privacy.epsilon", [0.5, 1, 2, 4]), ("sweep.repeats", 3), *settings]
    )
    for variant in variants:
        privacy, seed = variant.scenario.privacy, variant.scenario.seed
        figures, best = deepcopy(metrics), 0.8 + 0.05 * seed
        loss = LOSSES[privacy.trust] / privacy.epsilon
        figures["without_noise"]["auc"] = best
        figures["classifier"]["auc"] = best - loss + random.normal(0, noise)
        figures["synthetic"]["tvd2"] = 0.03 + 2 * loss + random.normal(0, noise)
        for number, hospital in enumerate(figures["hospitals"].values()):
            gain = 0.1 if number < 2 else 0.05 + 0.1 * (seed - 1)  # on average, every hospital gains
            hospital["auc"] = 0.7 + gain * (privacy.trust != "alone")
            hospital["released"] = {"auc": hospital["auc"], "log_loss": 0.5}
            hospital["adapted"] = {
                "auc": hospital["auc"],
                "log_loss": 0.5 - (gain if number < 2 else gain / 9),
            }
            hospital["rarer_outcome_rows"] = 30 if number else 2  # the first is too small to tell
        name = f"{privacy.trust}-{seed}" + f"-{privacy.epsilon}" * (privacy.trust != "none")
        warning = "It is mostly noise." if (privacy.trust, privacy.epsilon) == ("alone", 0.5) else None
        results.append(Result(variant, name, figures, None, name, warning))
    return results
