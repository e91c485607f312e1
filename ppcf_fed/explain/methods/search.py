"""The default method, batched across candidates and patients. It asks a model only for risks.

It measures what each action can do by itself, and plans with those gains. That is exact for a sum of curves.
Otherwise it fits each row to the real boundary. For any other model it also starts from synthetic rows
where that gives too few, plans again around the best so far, and shortens each change by itself.
"""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.check import without_idle_changes
from ppcf_fed.explain.methods.actions import measure_actions
from ppcf_fed.explain.methods.nearest import FAR, neighbours
from ppcf_fed.explain.methods.plans import plan
from ppcf_fed.explain.query import Candidates, Query, cheapest, joined
from ppcf_fed.frozen import Floats, Ints

MOST_REPLANS = 3
WORTH_REPLANNING = 0.97  # of the last best distance
NEIGHBOURS_TRIED, NEIGHBOURS_KEPT = 256, 4
SHORTENED, MOST_SHORTENINGS = 3, 3  # rows a patient, and changes a row
STRETCHES = np.array([0, 0.6, 0.9, 1, 1.15, 1.5, 4])
SHRINKINGS = np.linspace(0, 1, 7)
QUARTERS = np.array([0.25, 0.5, 0.75])
CLOSE_ENOUGH = 0.004  # of a stretch

Scored = tuple[Ints, Codes, Floats]  # candidates and their leads


class Search:
    """The `search` method."""

    batched = True

    def propose(self, query: Query) -> Candidates:
        planned = joined((query.everyone, query.start), plan(query, measure_actions(query, query.start)))
        if query.exact:
            return planned
        owners, rows, leads = _stretched(query, *planned)
        if query.task.additive:
            return owners[leads > 0], rows[leads > 0]
        found = owners, rows, leads
        # The release's own network is nearly a sum of curves, so few of its answers lie elsewhere.
        if (lacking := np.bincount(owners, leads > 0) <= (query.k if query.task.outside else 0)).any():
            owners, rows = neighbours(query, np.flatnonzero(lacking), NEIGHBOURS_TRIED, NEIGHBOURS_KEPT)
            found = _with(found, _stretched(query, owners, without_idle_changes(query, owners, rows)[0]))
        before = np.full(len(query.own), np.inf)
        for _ in range(MOST_REPLANS):
            anchor, best = _best(query, *found)
            # The gain of one column by itself was measured, not assumed.
            assumed = ((anchor != query.start).sum(axis=1) > 1) | (best >= FAR)
            if not len(improving := np.flatnonzero(assumed & (best < WORTH_REPLANNING * before))):
                break
            few = query.among(improving, query.sureness[improving], usual=query.usual)
            owners, rows = plan(few, measure_actions(few, anchor[improving]))
            found, before = _with(found, _stretched(query, improving[owners], rows)), best
        owners, rows = (part[found[2] > 0] for part in found[:2])
        return (
            joined((owners, rows), _shortened(query, owners, rows)) if query.task.outside else (owners, rows)
        )


def _with(found: Scored, more: Scored) -> Scored:
    return *joined(found[:2], more[:2]), np.concatenate([found[2], more[2]])


def _best(query: Query, owners: Ints, rows: Codes, leads: Floats) -> tuple[Codes, Floats]:
    """Each patient's nearest winning row and its distance, or else the row that falls least short."""
    whole = query.completed(owners, rows)
    changes = (whole != query.own[owners]).sum(axis=1)
    rank = np.where(leads > 0, query.efforts(owners, whole).sum(axis=1), FAR * (1 - leads))
    chosen = cheapest(owners, rank + FAR**2 * (changes > query.request.max_changes))
    return rows[chosen], rank[chosen]


def _stretched(query: Query, owners: Ints, rows: Codes) -> Scored:
    """Stretch or shrink each row's changes of numbers together, until it only just wins."""
    base = np.where(query.task.numeric, query.start[owners], rows)
    return owners, *_fit(query, owners, base, rows - base, STRETCHES)


def _shortened(query: Query, owners: Ints, rows: Codes) -> Candidates:
    """The nearest rows, each with its changes taken back one at a time, as far as it still wins.

    A tree's risk moves in steps, so a row that only just wins may overshoot in all its changes but one.
    """
    nearest = cheapest(owners, query.distance(owners, rows), SHORTENED + query.k)
    owners, rows = owners[nearest], rows[nearest]
    start = query.start[owners]
    efforts = np.abs(rows - start) * query.task.numeric * query.weights / query.task.spreads
    each, several = np.arange(len(rows)), (efforts > 0).sum(axis=1) > 1
    for columns in np.argsort(-efforts, axis=1, kind="stable").T[:MOST_SHORTENINGS]:
        if len(which := np.flatnonzero(several & (efforts[each, columns] > 0))):
            base = rows[which]
            base[np.arange(len(which)), columns[which]] = start[which, columns[which]]
            rows[which] = _fit(query, owners[which], base, rows[which] - base, SHRINKINGS)[0]
    return owners, rows


def _fit(query: Query, owners: Ints, base: Codes, steps: Codes, first: Floats) -> tuple[Codes, Floats]:
    """The first winning row along each `base + stretch * steps`, and its lead. With none, the best one.

    After the `first` stretches, each round quarters the gap between a losing and a winning one, which
    suits a model of steps, and brackets their secant's root, which ends a smooth model's search at once.
    """
    low, high = np.where(steps != 0, [query.low[owners], query.high[owners]], base)
    length, rows, leads = np.abs(steps).max(axis=1), base.copy(), np.zeros(len(base))
    active, stretches = np.arange(len(base)), np.tile(first, (len(base), 1))
    ends = np.empty((2, len(base), 0))  # the stretches and leads that bound the gap
    while len(active):
        tried = base[active, None] + np.rint(steps[active, None] * stretches[:, :, None]).astype(np.int64)
        tried = np.minimum(np.maximum(tried, low[active, None]), high[active, None])
        tried = np.where(stretches[:, :, None] == 0, base[active, None], tried)
        found = _leads(query, owners[active], tried)
        each, hit = np.arange(len(active)), (found > 0).any(axis=1)
        pick = np.where(hit, (found > 0).argmax(axis=1), found.argmax(axis=1))
        better = hit | (not ends.size)
        rows[active[better]], leads[active[better]] = tried[each, pick][better], found[each, pick][better]
        line = np.concatenate([ends[:, :, :1], [stretches, found], ends[:, :, 1:]], axis=2)
        won = (line[1] > 0).argmax(axis=1)
        ends = line[:, each[:, None], np.column_stack([np.maximum(won - 1, 0), won])]
        gap = ends[0, :, 1] - ends[0, :, 0]
        grain = np.maximum(1 / length[active].clip(min=1), CLOSE_ENOUGH * ends[0, :, 1])
        wide = gap > 1.001 * grain
        active, ends, gap, grain = active[wide], ends[:, wide], gap[wide, None], grain[wide, None]
        root = ends[1, :, :1] / (ends[1, :, :1] - ends[1, :, 1:])
        shares = np.hstack([root + grain / gap * [-1, 0, 1], np.tile(QUARTERS, (len(active), 1))])
        stretches = ends[0, :, :1] + gap * np.sort(shares.clip(0, 1), axis=1)
    return rows, leads


def _leads(query: Query, owners: Ints, tried: Codes) -> Floats:
    """For owners by tries by columns. A try that repeats the last is not scored again."""
    fresh = np.ones(tried.shape[:2], bool)
    fresh[:, 1:] = (tried[:, 1:] != tried[:, :-1]).any(axis=2)
    leads = query.lead(owners[fresh.nonzero()[0]], tried[fresh])
    return leads[fresh.cumsum() - 1].reshape(fresh.shape)
