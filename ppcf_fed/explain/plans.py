"""Pulling levers together, on the assumption that their gains add up.

That is a knapsack problem. Its best answer pulls every lever but one to where its gain stops being worth
a common price, and the last just far enough. So: bound each set of levers' effort by its Lagrangian dual,
then try every price and every last lever on the most promising sets.
"""

from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.explain.levers import Levers, exact
from ppcf_fed.explain.query import Candidates, Query, cheapest
from ppcf_fed.frozen import Floats

PRICES = np.r_[0, 1.02 * 1.13 ** np.arange(13), 6, 9, 20, 1e4]  # over that of the cheapest gain
SHARES = np.array(
    [0.15, 0.25, 0.35, 0.5, 1]
)  # of the way; a change that covers less than the first is a token
PER_CHANGE = 0.25  # what one more changed column costs, in median absolute deviations
LOPSIDED = 0.5  # the weight of the efforts' L2 norm, which prefers a few moderate changes to a drastic one
NEAREST_SETS, NEAREST_KEPT = 4, 2
NEVER = 2.0**30
EFFORT_GRAIN = 2.0**16


def plan(query: Query, levers: Levers) -> Candidates:
    """For each patient, the nearest rows, and a well-balanced row for each promising set of levers."""
    who, which = query.everyone[:, None, None], np.arange(levers.columns.shape[1])[:, None]
    # Where a lever may stop: at a bend, just short of doing everything alone, or at a share of the way.
    shared, shared_gains = levers.reach(who, which, exact(SHARES))
    alone = shared[:, :, -1:]
    short = np.maximum(alone - 1, levers.steps[:, :, :1])
    slope = np.diff(levers.gains, axis=2) / np.maximum(np.diff(levers.steps, axis=2), 1)
    before = np.maximum((levers.steps[:, :, :-1] < alone).sum(axis=2, keepdims=True) - 1, 0)
    short_gains = shared_gains[:, :, -1:] - (alone - short) * slope[who, which, before]
    steps = np.concatenate([shared, np.minimum(levers.steps, short)], axis=2)
    gains = np.concatenate([shared_gains, np.where(levers.steps < short, levers.gains, short_gains)], axis=2)
    gains, efforts = exact(gains.clip(-1, 1)), exact(steps * levers.units[:, :, None], EFFORT_GRAIN)
    real = np.minimum(exact(SHARES[:1]), levers.best)[:, :, None]

    prices = np.where(gains > 0, efforts / gains.clip(1e-12), NEVER).min(axis=(1, 2))[:, None] * PRICES
    losses = efforts[:, :, None, :] - prices[:, None, :, None] * gains[:, :, None, :]
    members = _shortlist(query, levers, losses, prices, gains, gains >= real)

    # The levels at which a whole set is pulled: each price, and each share. A number may also stay.
    stops = losses.argmin(axis=3)
    stays = (losses.min(axis=3) > 0) & query.task.numeric[levers.columns][:, :, None]
    shares = len(SHARES) - 1
    steps, gains, efforts = (
        np.concatenate([part[who, which, stops] * ~stays, part[:, :, :shares]], axis=2)
        for part in (steps, gains, efforts)
    )
    parts = np.stack([gains, efforts, exact(efforts**2, EFFORT_GRAIN), gains < real])
    patient, place, last = np.nonzero(members)
    gain, effort, squares, tokens = (members @ parts)[:, patient, place] - parts[:, patient, last]
    final, final_gain = levers.reach(patient[:, None], last[:, None], 1 - gain)
    final *= gain < 1
    final_effort = final * levers.units[patient, last, None]
    effort = effort + final_effort + NEVER * (1 - gain - levers.best[patient, last, None]).clip(min=0) * NEVER
    tokens += (gain >= 1) | (final_gain < real[patient, last])
    balanced = (effort + LOPSIDED * np.sqrt(squares + final_effort**2)) * (1 + tokens)

    nearest = cheapest(patient, effort.min(axis=1), NEAREST_KEPT)
    varied = cheapest(patient * members.shape[1] + place, balanced.min(axis=1))
    chosen = np.concatenate([nearest, varied])
    level = np.concatenate([effort[nearest].argmin(axis=1), balanced[varied].argmin(axis=1)])
    owners, each = patient[chosen], np.arange(len(chosen))
    pulls = steps[owners, :, level] * members[owners, place[chosen]].astype(np.int64)
    pulls[each, last[chosen]] = final[chosen, level]
    rows = query.start[owners]
    np.add.at(rows, (each[:, None], levers.columns[owners]), pulls * levers.strides[owners])
    return owners, rows


def _shortlist(
    query: Query, levers: Levers, losses: Floats, prices: Floats, gains: Floats, real: NDArray[np.bool_]
) -> Floats:
    """Patients by sets by levers: 1 where the lever is in the set. A set that cannot serve is empty."""
    sets, who, request = _sets(levers.columns.shape[1]), query.everyone[:, None], query.request
    # With any pull of each member, and with no token pull.
    least = np.stack([losses.min(axis=3), np.where(real[:, :, None, :], losses, np.inf).min(axis=3)])
    bounds = (sets @ exact(least.clip(-NEVER, NEVER), EFFORT_GRAIN) + prices[:, None, :]).max(axis=3)
    new = ~query.forced[who, levers.columns]
    room = request.max_changes - query.forced.sum(axis=1, keepdims=True)
    smallest = np.where(real, gains, 1).min(axis=2)
    sizes, useless, best, spare = np.stack([new, levers.best <= 0, levers.best, smallest]) @ sets.T
    clashes = ((sets @ (levers.columns[:, :, None] == levers.columns[:, None, :])) * sets).sum(axis=2)
    usable = (useless == 0) & (sizes <= room) & (clashes == sets.sum(axis=1))
    usable &= (best >= 1) | (not query.task.additive)
    idle = spare - np.where(sets > 0, smallest[:, None, :], 1).min(axis=2) >= 1
    bounds[0] *= 1 + sizes / 256
    bounds[1] += PER_CHANGE * sizes + NEVER * idle
    ranked = np.where(usable, bounds, np.inf).argsort(axis=2, kind="stable")
    chosen = np.concatenate([ranked[0, :, :NEAREST_SETS], ranked[1, :, : 6 + 2 * request.k]], axis=1)
    # If any set can reach the goal, that of the strongest levers can.
    strength = np.where(levers.leading & new, -levers.best, 0).argsort(axis=1, kind="stable").argsort(axis=1)
    strongest = levers.leading & (levers.best > 0) & ((strength < room) | ~new)
    return np.concatenate([sets[chosen] * usable[who, chosen][:, :, None], strongest[:, None, :]], axis=1)


@cache
def _sets(levers: int) -> Floats:
    """Which levers to pull together, a set a row: small sets of many, large sets of the best."""
    among = {1: levers, 2: 10, 3: 9, 4: 7, 5: 7, 6: 7}
    sets = {chosen for size, pool in among.items() for chosen in combinations(range(min(pool, levers)), size)}
    sets |= {tuple(range(size)) for size in range(1, levers + 1)}
    members = np.zeros((len(sets), levers))
    for row, chosen in enumerate(sorted(sets)):
        members[row, chosen] = 1
    return members
