"""Extraction, scored by how often the copy decides as the model does, on rows that the thief never had."""

import numpy as np

from ppcf_fed import progress
from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.extraction import Extraction
from ppcf_fed.evaluation.attacks.extraction.adversary import VARIANTS, obstacle
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.evaluation.attacks.scoring import Mask
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.metrics import Figures

SCORED_ROWS = 10_000
STOPS = (25, 50, 100, 200, 400, 800, 1_600, 3_200)


def play(stage: Stage, settings: Extraction) -> Figures:
    rows = stage.random("extraction").permutation(stage.member_codes)[:SCORED_ROWS]
    truths, population = stage.provider.task.wins(rows), Population(stage.schema, stage.outsider_codes)
    obstacles = {name: obstacle(name, stage.provider.policy) for name in settings.variants or VARIANTS}
    skipped = {name: reason for name, reason in obstacles.items() if reason}
    names, agreements, asked = [name for name in obstacles if name not in skipped] or ["labels"], {}, {}
    with progress.task("Stealing the model", len(names)) as advance:
        for name in names:
            client = stage.client(settings.queries)
            most = client.affordable(settings.queries)
            stops = [*(stop for stop in STOPS if stop < most), most]
            copies = VARIANTS[name](client, population, stops, settings.k, stage.scenario.seed)
            agreements[name] = np.array([(copy(rows) > 0) == truths for copy in copies])
            asked[name] = client.queries
            advance(1)

    def score(agrees: Mask, chosen: Mask) -> Figures:
        hits, cases = agrees[:, chosen].sum(axis=1).tolist(), int(chosen.sum())
        return {
            "fidelity": hits[-1] / cases,
            "interval": scoring.share_interval(hits[-1], cases),
            "curve": [(stop, hit / cases) for stop, hit in zip(stops, hits, strict=True)],
        }

    figures = scoring.with_headline("fidelity", agreements, score, scoring.first_part(len(rows)))
    for name, queries in asked.items():
        figures["variants"][name]["queries"] = queries
    guessing = float(max(truths.mean(), 1 - truths.mean()))
    return {**figures, "guessing": guessing, "queries": most, "skipped": skipped}
