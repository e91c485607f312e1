"""The closest synthetic rows with the wanted outcome, with what the patient cannot change kept their own."""

import numpy as np

from ppcf_fed.explain.query import Candidates, Query, cheapest, joined
from ppcf_fed.explain.task import SYNTHETIC_ROWS
from ppcf_fed.frozen import Ints

VALUES_AT_ONCE = 500_000


class Nearest:
    def propose(self, query: Query) -> Candidates:
        return neighbours(query, query.everyone, SYNTHETIC_ROWS, 8 * query.k)


def neighbours(query: Query, patients: Ints, among: int, count: int) -> Candidates:
    """Each patient's `count` closest winning rows `among` so many synthetic ones."""
    pool, found = query.population[:among], []
    for group in np.array_split(
        patients, min(len(patients), 1 + len(patients) * pool.size // VALUES_AT_ONCE)
    ):
        rows = np.tile(pool, (len(group), 1))
        owners = np.repeat(group, len(pool))
        rows = query.project(owners, rows)
        winning = query.wins(owners, rows)
        owners, rows = owners[winning], rows[winning]
        closest = cheapest(owners, query.distance(owners, rows), count)
        found.append((owners[closest], rows[closest]))
    return joined(*found)
