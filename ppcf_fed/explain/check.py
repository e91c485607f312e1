"""The last check, which every method's candidates pass through before a patient sees them."""

from typing import Any

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import PluginError
from ppcf_fed.explain.query import Candidates, Query
from ppcf_fed.frozen import Ints

VALUES_AT_ONCE = 400_000  # in the rows that are tried, one for each change


def well_formed(query: Query, proposed: Any) -> Candidates:
    """What a method returned, as arrays of whole numbers. A row of codes that do not exist is dropped."""
    width = query.own.shape[1]
    try:
        owners, rows = (np.asarray(part, float) for part in proposed)
        rows = rows.reshape(0, width) if not rows.size else rows
        if rows.shape != (*owners.shape, width) or not np.isin(owners, query.everyone).all():
            raise ValueError
    except (TypeError, ValueError):
        raise PluginError(
            f"The method {query.request.method!r} must return owners and rows: for each candidate, "
            f"its patient's position in `start` and a row of {width} codes."
        ) from None
    exists = ((rows >= 0) & (rows <= query.task.levels)).all(axis=1)
    return owners[exists].astype(np.int64), np.rint(rows[exists]).astype(np.int64)


def last_check(query: Query, owners: Ints, rows: Codes) -> Candidates:
    """The candidates that may be returned, without their idle changes.

    A code is a value as the schema rounds it, so these are the exact rows that the patient will read.
    """
    rows = np.where(query.task.free | ~query.task.moves.mutable, rows, query.own[owners])
    rows, won = without_idle_changes(query, owners, rows)
    owners, rows = owners[won], rows[won]
    whole = query.completed(owners, rows)
    valid = (query.permits(owners, rows) | ~query.task.free).all(axis=1) & (rows != query.own[owners]).any(1)
    valid &= query.keeps_the_rules(owners, whole)
    if query.usual:
        valid &= ~query.unusual(owners, whole)
    return owners[valid], rows[valid]


def without_idle_changes(query: Query, owners: Ints, rows: Codes) -> tuple[Codes, Ints]:
    """Undo, dearest first, each change that neither the goal nor the request's ranges need.

    Returns the rows, and the positions of those that win.
    """
    own, free = query.own[owners], ~query.forced[owners]
    if len(rows) > 1 and np.count_nonzero(rows != own) * rows.shape[1] > VALUES_AT_ONCE:
        half = len(rows) // 2
        first, first_won = without_idle_changes(query, owners[:half], rows[:half])
        second, second_won = without_idle_changes(query, owners[half:], rows[half:])
        return np.concatenate([first, second]), np.concatenate([first_won, half + second_won])
    rows, won = rows.copy(), query.wins(owners, rows)
    unsettled = np.arange(len(rows))
    # Undoing a row's only change would give the patient's own row.
    while len(unsettled := unsettled[(rows != own)[unsettled].sum(axis=1) > 1]):
        positions, columns = np.nonzero((rows != own)[unsettled] & free[unsettled])
        which = unsettled[positions]
        undone = rows[which]
        undone[np.arange(len(which)), columns] = own[which, columns]
        if not len(idle := np.flatnonzero(query.wins(owners[which], undone))):
            break
        # Undoing them one by one would take a round for each, so each row undoes a run of them.
        dearest = -query.efforts(owners[which[idle]], rows[which[idle]])[np.arange(len(idle)), columns[idle]]
        idle = idle[np.lexsort((dearest, which[idle]))]
        which, steps = which[idle], undone[idle] - rows[which[idle]]
        first, sums = which.searchsorted(which), steps.cumsum(axis=0)
        runs = rows[which] + sums - (sums - steps)[first]
        wins = first == np.arange(len(which))
        if not wins.all():
            wins[~wins] = query.wins(owners[which[~wins]], runs[~wins])
        winning = np.flatnonzero(wins)
        longest = winning[np.diff(which[winning], append=-1) != 0]
        unsettled = which[longest]
        rows[unsettled], won[unsettled] = runs[longest], True
    return rows, np.flatnonzero(won)
