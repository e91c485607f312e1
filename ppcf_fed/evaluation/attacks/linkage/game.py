"""Linkage: how much more often answers are tied to members than to as many others (as in Anonymeter)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ppcf_fed import progress
from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.client import Answers
from ppcf_fed.evaluation.attacks.linkage import Linkage
from ppcf_fed.evaluation.attacks.linkage.adversary import inference, singling_out
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.evaluation.attacks.scoring import Mask
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.frozen import Floats, Ints

RESAMPLES = 400


def play(stage: Stage, settings: Linkage) -> Figures:
    random, members = stage.random("linkage"), len(stage.member_codes)
    known, controls = np.array_split(random.permutation(stage.outsider_codes), 2)
    register = Population(stage.schema, np.r_[stage.member_codes, controls])
    hidden = None if settings.hidden is None else stage.schema.names.index(settings.hidden)
    variants: dict[str, Callable[[Population, Answers], Ints]] = {
        "singling-out": singling_out,
        "inference": partial(inference, hidden=hidden),
    }
    client = stage.client(settings.queries)
    with progress.task("Linking answers to patients", 1):
        queries = Population(stage.schema, known).draw(client.affordable(settings.queries), random)
        answers = client.answers(random.permutation(queries), settings.k)
        links = {name: variants[name](register, answers) for name in settings.variants or variants}

    def risk(counts: Floats) -> tuple[float, float, float]:
        """An answer that ignores membership is tied to each row alike, so controls count by their share."""
        linked, control = counts[1:] / max(counts[0], 1) * [1, members / len(controls)]
        return (
            max(0.0, float(linked - control) / (1 - control)) if control < 1 else 0.0,
            linked,
            min(control, 1),
        )

    def score(linked: Ints, chosen: Mask) -> Figures:
        kinds = (np.ones(len(linked)), (linked >= 0) & (linked < members), linked >= members)
        counts = np.array([np.bincount(answers.owners, kind, len(queries)) for kind in kinds]).T[chosen]
        resampled = [risk(random.choice(counts, len(counts)).sum(axis=0))[0] for _ in range(RESAMPLES)]
        figures = dict(zip(("risk", "members_rate", "control_rate"), risk(counts.sum(axis=0)), strict=True))
        # Resampling shows no doubt where every query, or none, was linked.
        doubt = scoring.share_interval(0, max(1, int(np.count_nonzero(counts[:, 0]))))[1]
        low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
        return figures | {"interval": [min(low, 1 - doubt), max(high, doubt)]}

    figures = scoring.with_headline("risk", links, score, scoring.first_part(len(queries)))
    return {**figures, "answers": len(answers.owners), "queries": client.queries}
