"""The last check, which every method's candidates pass through before a patient sees them."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Candidates, Query
from ppcf_fed.frozen import Ints

VALUES_AT_ONCE = 400_000  # in the rows that are tried, one for each change


def last_check(query: Query, owners: Ints, rows: Codes) -> Candidates:
    """The candidates that may be returned, without their idle changes.

    A code is a value as the schema rounds it, so these are the exact rows that the patient will read.
    """
    rows = without_idle_changes(query, owners, rows)
    changes = (rows != query.own[owners]).sum(axis=1)
    valid = (
        query.permits(owners, rows).all(axis=1) & (changes <= query.request.max_changes) & query.wins(rows)
    )
    return owners[valid], rows[valid]


def without_idle_changes(query: Query, owners: Ints, rows: Codes) -> Codes:
    """Undo, dearest first, each change that neither the outcome nor the request's ranges need."""
    own, free = query.own[owners], ~query.forced[owners]
    if len(rows) > 1 and np.count_nonzero(rows != own) * rows.shape[1] > VALUES_AT_ONCE:
        halves = zip(np.array_split(owners, 2), np.array_split(rows, 2), strict=True)
        return np.concatenate([without_idle_changes(query, *half) for half in halves])
    rows, unsettled = rows.copy(), np.arange(len(rows))
    while len(unsettled):
        positions, columns = np.nonzero((rows != own)[unsettled] & free[unsettled])
        which = unsettled[positions]
        undone = rows[which]
        undone[np.arange(len(which)), columns] = own[which, columns]
        if not len(idle := np.flatnonzero(query.wins(undone))):
            break
        # Undoing them one by one would take a round for each, so each row undoes a run of them.
        dearest = -query.efforts(owners[which[idle]], rows[which[idle]])[np.arange(len(idle)), columns[idle]]
        idle = idle[np.lexsort((dearest, which[idle]))]
        which, steps = which[idle], undone[idle] - rows[which[idle]]
        first, sums = which.searchsorted(which), steps.cumsum(axis=0)
        runs = rows[which] + sums - (sums - steps)[first]
        winning = np.flatnonzero(query.wins(runs))
        longest = winning[np.diff(which[winning], append=-1) != 0]
        unsettled = which[longest]
        rows[unsettled] = runs[longest]
    return rows
