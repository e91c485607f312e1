"""The nearest valid row by exhaustive search, sharing nothing with the product's search."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Ints

MOST_ROWS = 150_000


def against_optimum(query: Query, owners: Ints, rows: Codes) -> str:
    """The first answers that are sure and usual, where every nearer row can be tried."""
    firsts = np.unique(owners, return_index=True)[1]
    owners, rows = owners[firsts], rows[firsts]
    good = query.wins(owners, rows) & ~query.unusual(owners, rows)
    ours = query.task.distance(query.own[owners], rows)[good]
    least = np.array([least_distance(query, *case) for case in zip(owners[good], ours, strict=True)])
    if not len(excess := (ours / least - 1)[~np.isnan(least)]):
        return "not known"
    return f"+{excess.mean():.1%}, at most +{excess.max():.0%} ({len(excess)} of {good.sum()})"


def least_distance(query: Query, patient: int, known: float) -> float:
    """Among the allowed rows that are nearer than a `known` one. NaN if they are too many to try."""
    task, own = query.task, query.own[patient]
    rows, efforts = own[None], np.zeros(1)
    for group in np.unique(task.groups[task.free]):
        steps = _steps(query, patient, np.flatnonzero(task.free & (task.groups == group)))
        costs = query.distance(np.full(len(steps), patient), own + steps)
        if (counts := np.sort(costs).searchsorted(known - efforts)).sum() > MOST_ROWS:
            return np.nan
        row = np.repeat(np.arange(len(rows)), counts)
        step = costs.argsort()[np.arange(len(row)) - (counts.cumsum() - counts)[row]]
        rows, efforts = rows[row] + steps[step], efforts[row] + costs[step]
    owners = np.full(len(rows), patient)
    wins = query.wins(owners, rows)
    whole = query.completed(owners[wins], rows[wins])
    return float(task.distance(own, whole)[~query.unusual(owners[wins], whole)].min(initial=known))


def _steps(query: Query, patient: int, columns: Ints) -> Codes:
    """No change, and each allowed change of one of these columns, which the others follow."""
    own, parts = query.own[patient], []
    for column in columns:
        rows = np.tile(own, (query.task.levels[column], 1))
        rows[:, column] = np.arange(len(rows))
        parts.append(rows[query.permits(np.full(len(rows), patient), rows)[:, column]] - own)
    return np.unique(np.concatenate([0 * own[None], *parts]), axis=0)
