"""The closest synthetic rows with the wanted outcome, with what the patient cannot change kept their own."""

import numpy as np

from ppcf_fed.explain.query import Candidates, Query, cheapest, joined
from ppcf_fed.explain.task import SYNTHETIC_ROWS
from ppcf_fed.frozen import Ints

VALUES_AT_ONCE = 500_000


def nearest(query: Query) -> Candidates:
    return neighbours(query, query.everyone, SYNTHETIC_ROWS, 4 * query.request.k)


def neighbours(query: Query, patients: Ints, among: int, count: int) -> Candidates:
    """Each patient's `count` closest winning rows `among` so many synthetic ones."""
    pool, found = query.task.synthetic[:among], []
    blank = pool == query.task.levels
    for group in np.array_split(
        patients, min(len(patients), 1 + len(patients) * pool.size // VALUES_AT_ONCE)
    ):
        rows = np.where(blank, query.start[group, None], pool).reshape(-1, pool.shape[1])
        owners = np.repeat(group, len(pool))
        rows = query.project(owners, rows)
        winning = query.wins(rows)
        owners, rows = owners[winning], rows[winning]
        closest = cheapest(owners, query.efforts(owners, rows).sum(axis=1), count)
        found.append((owners[closest], rows[closest]))
    return joined(*found)
