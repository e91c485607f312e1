"""The closest synthetic rows with the wanted outcome, with what the patient cannot change kept their own."""

import numpy as np

from ppcf_fed.explain.query import Candidates, Query, cheapest, joined
from ppcf_fed.explain.task import SYNTHETIC_ROWS
from ppcf_fed.frozen import Ints

VALUES_AT_ONCE = 500_000
FAR = 1e6  # beyond any distance


class Nearest:
    """The `nearest` method."""

    def propose(self, query: Query) -> Candidates:
        return neighbours(query, query.everyone, SYNTHETIC_ROWS, 8 * query.k)


def neighbours(query: Query, patients: Ints, among: int, count: int) -> Candidates:
    """Each patient's `count` closest winning rows `among` so many synthetic ones, or else the best losers."""
    pool, found = query.population[:among], []
    for group in np.array_split(
        patients, min(len(patients), 1 + len(patients) * pool.size // VALUES_AT_ONCE)
    ):
        rows = np.tile(pool, (len(group), 1))
        owners = np.repeat(group, len(pool))
        rows = query.project(owners, rows)
        leads = query.lead(owners, rows)
        closest = cheapest(
            owners, np.where(leads > 0, query.distance(owners, rows), FAR * (1 - leads)), count
        )
        found.append((owners[closest], rows[closest]))
    return joined(*found)
