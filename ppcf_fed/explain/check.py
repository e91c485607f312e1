"""The last check, which every method's candidates pass through before a patient sees them."""

import numpy as np

from ppcf_fed.explain.query import Candidates, Query, cheapest
from ppcf_fed.frozen import Ints
from ppcf_fed.schema import Codes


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
    rows, unsettled = rows.copy(), np.arange(len(rows))
    while len(unsettled):
        positions, columns = np.nonzero((rows != own)[unsettled] & free[unsettled])
        which = unsettled[positions]
        undone = rows[which]
        undone[np.arange(len(which)), columns] = own[which, columns]
        if not len(idle := np.flatnonzero(query.wins(undone))):
            break
        best = idle[cheapest(which[idle], query.efforts(owners[which[idle]], undone[idle]).sum(axis=1))]
        unsettled = which[best]
        rows[unsettled] = undone[best]
    return rows
