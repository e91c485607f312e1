"""Membership, scored against the truth on as many members as others."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_predict

from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.membership import Membership
from ppcf_fed.evaluation.attacks.membership.adversary import VARIANTS, Adversary
from ppcf_fed.evaluation.attacks.scoring import Mask
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.frozen import Floats

FALSE_RATES = {"tpr_at_1_percent": 0.01, "tpr_at_0_1_percent": 0.001}


def play(stage: Stage, settings: Membership) -> Figures:
    random, client = stage.random("membership"), stage.client(settings.queries)
    sides = stage.member_codes, stage.outsider_codes
    # A third of the queries is left for those that the adversary makes up.
    each = min(*map(len, sides), client.affordable(settings.queries) // 3)
    order = random.permutation(2 * each)
    candidates = np.concatenate([random.permutation(rows)[:each] for rows in sides])[order]
    truths = order < each
    adversary = Adversary(
        client, candidates, stage.shadow_clients, settings.shadows, settings.k, stage.scenario.seed
    )
    guesses = {name: VARIANTS[name](adversary) for name in settings.chosen(stage.schema)}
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
        **scoring.limit_figures(stage.guarantee, figures, rates),
        "blind": scoring.auc_figures(truths, blind),
        "candidates": len(candidates),
        "queries": client.queries,
    }
