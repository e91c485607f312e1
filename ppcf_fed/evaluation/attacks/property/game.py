"""Property inference, on shadow runs in which the referee plants the property.

In half of the runs the cohort has more patients of the kind. In every run half of the hospitals have more
of them than the others, which the sums of all hospitals cannot show.
"""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation.attacks import scoring
from ppcf_fed.evaluation.attacks.property import Property
from ppcf_fed.evaluation.attacks.property.adversary import guess, hospital_hints
from ppcf_fed.evaluation.attacks.scoring import Mask
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.frozen import Floats
from ppcf_fed.release.sampling import sample_batches
from ppcf_fed.simulation.scenario import Scenario
from ppcf_fed.simulation.shadows import WATCHED, watched_run

LEFT_OUT = 0.2  # of the rarer kind's number, so many rows of one kind or of the other leave the cohort
ODDS = 3.0  # of the kind in a hospital that has more of them, against one that has fewer
CROSS_JUDGED = 0.8  # what a case is worth when two halves judge each other, as simulated under guessing
KNOWN_ROWS, SYNTHETIC_ROWS = 1_000, 5_000


def play(stage: Stage, settings: Property) -> Figures:
    name, category = settings.subject(stage.schema)
    column = stage.schema.names.index(name)
    code = stage.schema.columns[name].categories.index(category)  # type: ignore[union-attr]
    known = stage.outsider_codes[:, column] == code
    kinds = stage.outsider_codes[known][:KNOWN_ROWS], stage.outsider_codes[~known][:KNOWN_ROWS]
    subject = {"column": name, "category": category, "shadows": settings.shadows}
    if not all(map(len, kinds)):
        return {
            "auc": None,
            "variants": {},
            **subject,
            "skipped": {"all": "The test rows are all of one kind."},
        }
    runs, random = np.arange(settings.shadows), stage.random("property")
    richer = runs % 2 == 1
    planted = [_plant(stage, stage.member_codes[:, column] == code, more, random) for more in richer]
    cases = [(hospitals, kinds, column, code) for hospitals, _ in planted]
    shares, hints = map(
        np.array, zip(*stage.each("Training runs with a property", _hints, cases), strict=True)
    )
    rich = np.array([more[:WATCHED] for _, more in planted])
    games = {"cohort": (shares[:, None, None], richer[:, None])}
    skipped = dict.fromkeys(
        ["hospital", "hospital-sums"], "Only one party trains, so no server sees hospitals."
    )
    if len(stage.hospitals) > 1:
        games, skipped = games | {"hospital": (hints, rich), "hospital-sums": (hints[:, :, :1], rich)}, {}
    chosen = {name: game for name, game in games.items() if name in (settings.variants or games)} or games
    # Each run is judged by a classifier that learned from the other half of the runs.
    half, guesses = runs // 2 % 2 == 0, {}
    for variant, (features, truths) in chosen.items():
        scores = np.empty(truths.shape)
        for judged in (half, ~half):
            flat = guess(np.vstack(features[~judged]), truths[~judged].ravel(), np.vstack(features[judged]))
            scores[judged] = flat.reshape(-1, truths.shape[1])
        guesses[variant] = truths, scores

    def score(game: tuple[Mask, Floats], scored: Mask) -> Figures:
        compared = game[0].shape[1]  # a run's hospitals are read against their mean, which uses one up
        worth = CROSS_JUDGED * max(compared - 1, 1) / compared
        return scoring.auc_figures(game[0][scored].ravel(), game[1][scored].ravel(), worth)

    figures = scoring.with_headline("auc", guesses, score, runs < settings.shadows // 4)
    return {**figures, **subject, "skipped": skipped}


def _plant(
    stage: Stage, having: Mask, more: bool, random: np.random.Generator
) -> tuple[dict[str, Codes], Mask]:
    """The rows dealt anew among hospitals of about their own sizes, and which have more of the kind."""
    leaving = int(LEFT_OUT * min(having.sum(), (~having).sum()))
    kept = np.delete(np.arange(len(having)), random.permutation(np.flatnonzero(having != more))[:leaving])
    names, sizes = list(stage.hospitals), np.array(list(map(len, stage.hospitals.values())))
    rich = (
        np.r_[random.permutation(min(len(names), WATCHED)), WATCHED : len(names)] + random.integers(2)
    ) % 2 == 1
    order = np.lexsort((random.random(len(names)), rich))
    leaning = kept[np.argsort(np.log(ODDS) * having[kept] + random.logistic(size=len(kept)))]
    ends = np.cumsum(sizes[order]) * len(kept) // sizes.sum()
    # Within each half of the hospitals, rows go to any of them alike.
    poor = ends[(~rich).sum() - 1] if (~rich).any() else 0
    leaning = np.r_[random.permutation(leaning[:poor]), random.permutation(leaning[poor:])]
    parts = dict(zip(order.tolist(), np.split(stage.member_codes[leaning], ends[:-1]), strict=True))
    return {name: parts[position] for position, name in enumerate(names)}, rich


def _hints(
    scenario: Scenario, hospitals: dict[str, Codes], kinds: tuple[Codes, Codes], column: int, code: int
) -> tuple[float, Floats]:
    """The kind's share of the synthetic rows, and what the server's view says of each hospital."""
    release, view = watched_run(scenario, hospitals)
    share = np.mean(next(sample_batches(release, SYNTHETIC_ROWS, 0, {}))[:, column] == code)
    return float(share), hospital_hints(view, scenario.data.table_schema, kinds, min(len(hospitals), WATCHED))
