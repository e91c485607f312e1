"""Which of a patient's valid rows they are shown."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Candidates, Query
from ppcf_fed.frozen import Ints

AS_NEAR = 1.04  # the first answer may be this much further than the nearest, if it is simpler or likelier
PER_CHANGE = 0.25  # what one more thing to do costs, in median absolute deviations
PER_ODDNESS = 1.0  # and one nat of lost plausibility
PER_OVERLAP = 0.05  # how steeply a row's cost rises as it repeats a better answer
VARIETY_WORTH = 2.0  # new columns may cost this many times as much as those of a better answer
SAME_OPTION = 0.85  # the share of their effort that two rows have in common, from which they are one option


def choose(query: Query, owners: Ints, rows: Codes) -> Candidates:
    """Up to k different options a patient: the nearest, then those that are near, simple and likely."""
    order = owners.argsort(kind="stable")
    owners, rows, everyone = owners[order], rows[order], query.everyone
    if not len(owners):
        return owners, rows
    own, whole = query.own[owners], query.completed(owners, rows)
    efforts = query.efforts(owners, whole)
    distances, changed = efforts.sum(axis=1), whole != own
    affinity = query.task.affinity(np.concatenate([query.own, whole]))
    oddness = np.maximum(affinity[owners] - affinity[len(everyone) :], 0)
    costs = distances + PER_CHANGE * (rows != own).sum(axis=1) + PER_ODDNESS * oddness
    shares = efforts / distances[:, None]
    # Going further along a scale is the same way. Another category of an unordered list is not.
    ways = np.where(query.task.moves.ordered, np.sign(whole - own), whole)

    firsts = owners.searchsorted(everyone)
    places = np.arange(len(owners)) - firsts[owners]
    table = np.full((len(everyone), places.max() + 1), np.inf)
    table[owners, places] = distances
    scores = np.where(distances <= AS_NEAR * table.min(axis=1)[owners], costs, np.inf)
    likeness, chosen = np.ones(len(owners)), []
    for _ in range(min(query.request.k, table.shape[1])):
        table[owners, places] = scores
        best = firsts + table.argmin(axis=1)
        chosen.append(best[table.min(axis=1) < np.inf])
        best = best[owners]
        common, same_way = np.minimum(shares, shares[best]), ways == ways[best]
        overlap = common.sum(axis=1)
        likeness += PER_OVERLAP * overlap / (1.02 - overlap)
        likeness[(changed == changed[best]).all(axis=1)] = VARIETY_WORTH
        costs[same_way.all(axis=1) | ((common * same_way).sum(axis=1) >= SAME_OPTION)] = np.inf
        scores = costs * np.minimum(likeness, VARIETY_WORTH)
    kept = np.concatenate(chosen)
    kept = kept[owners[kept].argsort(kind="stable")]
    return owners[kept], rows[kept]
