"""The default method, batched across candidates and patients.

It measures what each column can do by itself, and plans with those gains. For a classifier with no hidden
layer that is exact. Otherwise it fits each row to the real boundary, starts from synthetic rows where
that gives too few, and plans again around the best so far.
"""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.check import without_idle_changes
from ppcf_fed.explain.methods.actions import measure_levers
from ppcf_fed.explain.methods.nearest import neighbours
from ppcf_fed.explain.methods.plans import plan
from ppcf_fed.explain.query import Candidates, Query, cheapest, joined
from ppcf_fed.frozen import Floats, Ints

MOST_REPLANS = 3
WORTH_REPLANNING = 0.97  # of the last best distance
NEIGHBOURS_TRIED, NEIGHBOURS_KEPT = 256, 4
STRETCHES = np.array([0, 0.5, 0.8, 0.93, 1, 1.07, 1.25, 1.6, 2.5, 5])
SECTIONS = 6
FAR = 1e6
MOST_SAFER = 1_000  # rows tried for one patient, from their best answers down
SAFER_STEP = 0.25  # in median absolute deviations


def search(query: Query) -> Candidates:
    planned = joined((query.everyone, query.start), plan(query, measure_levers(query, query.start)))
    if query.task.additive:
        return planned
    found = _fit(query, *planned)
    winners = np.bincount(found[0], query.wins(found[1]))
    if len(lacking := np.flatnonzero(winners <= query.request.k)):
        owners, rows = neighbours(query, lacking, NEIGHBOURS_TRIED, NEIGHBOURS_KEPT)
        found = joined(found, _fit(query, owners, without_idle_changes(query, owners, rows)))
    before = np.full(len(query.own), np.inf)
    for _ in range(MOST_REPLANS):
        anchor, best = _best(query, *found)
        # The gain of one column by itself was measured, not assumed.
        assumed = ((anchor != query.start).sum(axis=1) > 1) | (best >= FAR)
        if not (improving := assumed & (best < WORTH_REPLANNING * before)).any():
            break
        owners, rows = plan(query, measure_levers(query, anchor))
        found, before = joined(found, _fit(query, owners[improving[owners]], rows[improving[owners]])), best
    return found


def _best(query: Query, owners: Ints, rows: Codes) -> tuple[Codes, Floats]:
    """Each patient's nearest winning row and its distance, or else the row that falls least short."""
    lead, changes = query.lead(rows), (rows != query.own[owners]).sum(axis=1)
    rank = np.where(lead > 0, query.efforts(owners, rows).sum(axis=1), FAR * (1 - lead))
    chosen = cheapest(owners, rank + FAR**2 * (changes > query.request.max_changes))
    return rows[chosen], rank[chosen]


def safer(query: Query, owners: Ints, rows: Codes) -> Candidates:
    """Answers with one number moved further, for patients who have too few near ones."""
    row, column = np.nonzero((rows != query.own[owners]) & query.task.numeric)
    owners, values, count = owners[row], rows[row, column], query.request.k
    way = np.sign(values - query.own[owners, column])
    room = np.abs(np.where(way > 0, query.high[owners, column], query.low[owners, column]) - values)
    tries = room.clip(0, count)
    earlier = tries.cumsum() - tries
    kept = (tries > 0) & (earlier - earlier[owners.searchsorted(owners)] < MOST_SAFER)
    owners, rows, column, values, way, room = (
        part[kept] for part in (owners, rows[row], column, values, way, room)
    )
    step = np.minimum(SAFER_STEP * query.task.spreads[column], room // count).clip(min=1).astype(np.int64)
    moves = step[:, None] * np.arange(1, count + 1)
    moves *= moves <= room[:, None]
    further = values[:, None] + way[:, None] * moves
    gains = query.gains(rows, column[:, None], further[:, None, :])[:, 0]
    row, place = np.nonzero((moves > 0) & (gains >= 0))
    rows = rows[row]
    rows[np.arange(len(rows)), column[row]] = further[row, place]
    return owners[row], rows


def _fit(query: Query, owners: Ints, rows: Codes) -> Candidates:
    """Stretch or shrink each row's changes of numbers together, until it only just wins."""
    start = query.start[owners]
    base, moves = np.where(query.task.numeric, start, rows), (rows - start) * query.task.numeric
    low, high = np.where(moves != 0, [query.low[owners], query.high[owners]], base)
    length, rows = np.abs(moves).max(axis=1), rows.copy()
    active = np.flatnonzero(length)
    stretches = np.tile(STRETCHES, (len(active), 1))
    while len(active):
        tried = base[active, None] + np.rint(moves[active, None] * stretches[:, :, None]).astype(np.int64)
        tried = np.minimum(np.maximum(tried, low[active, None]), high[active, None])
        wins = query.wins(tried.reshape(-1, rows.shape[1])).reshape(stretches.shape)
        each, first, won = np.arange(len(active)), wins.argmax(axis=1), wins.any(axis=1)
        rows[active[won]] = tried[each, first][won]
        losing, winning = stretches[each, np.maximum(first - 1, 0)], stretches[each, first]
        wide = (winning - losing) * length[active] > 1
        active, losing, winning = active[wide], losing[wide, None], winning[wide, None]
        stretches = losing + (winning - losing) * np.linspace(0, 1, SECTIONS + 1)
    return owners, rows
