"""Membership, scored against the truth on as many members as others."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_predict

from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.membership.adversary import VARIANTS, Adversary
from ppcf_fed.evaluation.attacks.scoring import Mask
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.frozen import Floats
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.simulation.scenario.attacks import Membership

SYNTHETIC_ROWS = 20_000
FALSE_RATES = {"tpr_at_1_percent": 0.01, "tpr_at_0_1_percent": 0.001}


def membership_figures(stage: Stage, settings: Membership) -> Figures:
    random, seed = stage.random("membership"), stage.scenario.seed
    synthetic = next(sample_batches(stage.release, SYNTHETIC_ROWS, seed, {}))
    with stage.client(settings.queries) as client:
        # A third of the queries is left for those that the adversary makes up.
        each = min(len(stage.members), len(stage.outsiders), client.affordable(settings.queries) // 3)
        order = random.permutation(2 * each)
        candidates = np.concatenate(
            [random.permutation(rows)[:each] for rows in (stage.members, stage.outsiders)]
        )
        candidates, truths = candidates[order], order < each
        adversary = Adversary(
            client, candidates, synthetic, stage.shadow_clients, settings.shadows, settings.k, seed
        )
        guesses = {name: VARIANTS[name](adversary) for name in settings.variants or VARIANTS}
    rates = np.geomspace(1 / each, 1, 25)  # too few thresholds to show single patients

    def score(scores: Floats, chosen: Mask) -> Figures:
        known, scores = truths[chosen], scores[chosen]
        figures = scoring.auc_figures(known, scores)
        for key, rate in FALSE_RATES.items():
            enough = known.any() and rate * (~known).sum() >= scoring.FEWEST_FALSE
            caught = scoring.true_positives(known, scores, rate)
            figures[key] = caught / known.sum() if enough else None
            figures[f"{key}_interval"] = scoring.share_interval(caught, known.sum()) if enough else None
        return figures

    figures = scoring.with_headline("auc", guesses, score, scoring.first_part(len(truths)))
    for name, scores in guesses.items():
        figures["variants"][name]["roc"] = [
            (r, scoring.true_positives(truths, scores, r) / each) for r in rates
        ]
    # Were the test rows unlike the training rows, that alone would tell them apart.
    forest = ExtraTreesClassifier(50, min_samples_leaf=10, random_state=0)
    blind = cross_val_predict(forest, candidates, truths, cv=3, method="predict_proba")[:, 1]
    return {
        **figures,
        **_limit(stage, rates, figures),
        "blind": scoring.auc_figures(truths, blind),
        "candidates": len(candidates),
        "queries": client.queries,
    }


def _limit(stage: Stage, rates: Floats, figures: Figures) -> Figures:
    if (
        curve := scoring.most_caught(stage.spending, np.r_[rates, (np.arange(10_000) + 0.5) / 10_000])
    ) is None:
        return {"limit_auc": None, "limit_roc": [], "beats_limit": None}
    auc = float(curve[len(rates) :].mean())
    return {
        "limit_auc": auc,
        "limit_roc": list(zip(rates.tolist(), curve.tolist(), strict=False)),
        "beats_limit": bool(figures["interval"] and figures["interval"][0] > auc),
    }
