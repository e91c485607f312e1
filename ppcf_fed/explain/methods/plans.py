"""Pulling actions together, on the assumption that their gains add up.

That is a knapsack problem. Its best answer pulls every action but one to where its gain stops being worth
a common price, and the last just far enough. So: bound each set of actions' effort by its Lagrangian dual,
then try every price and every last action on the most promising sets.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ppcf_fed.explain.choice import PER_CHANGE
from ppcf_fed.explain.methods.actions import Actions, strongest_set, taken
from ppcf_fed.explain.population import exact
from ppcf_fed.explain.query import Candidates, Query, cheapest
from ppcf_fed.frozen import Floats, Ints

PRICES = np.r_[0, 1.02 * 1.13 ** np.arange(13), 6, 9, 20, 1e4]  # over that of the cheapest gain
SHARES = exact(np.array([0.15, 0.25, 0.35, 0.5, 1]))  # of the way to the goal
TOKEN = SHARES[0]  # a pull that covers less, when its action could do more, is only a token
LOPSIDED = 0.5  # the weight of the efforts' L2 norm, which prefers a few moderate changes to a drastic one
NEAREST_SETS, NEAREST_KEPT = 4, 2
NEARLY = 0.9  # of the way, which may be enough where gains do not quite add up
NEVER = 2.0**30
EFFORT_GRAIN = 2.0**16


class Pulls(NamedTuple):
    """Ways to pull each action. Arrays are patients by actions by ways."""

    steps: Ints
    gains: Floats
    efforts: Floats


def plan(query: Query, actions: Actions) -> Candidates:
    """For each patient, the nearest rows, and a well-balanced row for each promising set of actions."""
    if query.task.additive and ((actions.best * actions.leading).sum(axis=1) < NEARLY).all():
        return query.everyone[:0], query.start[:0]
    stops = _stops(query, actions)
    cheapest_gain = np.where(stops.gains > 0, stops.efforts / stops.gains.clip(1e-12), NEVER).min(axis=(1, 2))
    prices = cheapest_gain[:, None] * PRICES
    # Patients by actions by prices by stops: the effort, less what its gain is worth.
    losses = stops.efforts[:, :, None, :] - prices[:, None, :, None] * stops.gains[:, :, None, :]
    sets = _shortlist(query, actions, stops, prices, losses)
    return _finish(query, actions, sets, _levels(query, actions, stops, losses))


def _stops(query: Query, actions: Actions) -> Pulls:
    """Where an action may stop: at each share of the way, then at each bend short of doing it all alone."""
    who, which = query.everyone[:, None, None], np.arange(actions.columns.shape[1])[:, None]
    shared, shared_gains = actions.reach(who, which, SHARES)
    alone = shared[:, :, -1:]
    short = np.maximum(alone - 1, actions.steps[:, :, :1])
    slope = np.diff(actions.gains, axis=2) / np.maximum(np.diff(actions.steps, axis=2), 1)
    before = np.maximum((actions.steps[:, :, :-1] < alone).sum(axis=2, keepdims=True) - 1, 0)
    short_gains = shared_gains[:, :, -1:] - (alone - short) * slope[who, which, before]
    steps = np.concatenate([shared, np.minimum(actions.steps, short)], axis=2)
    gains = np.concatenate(
        [shared_gains, np.where(actions.steps < short, actions.gains, short_gains)], axis=2
    )
    return Pulls(steps, exact(gains.clip(-1, 1)), exact(steps * actions.units[:, :, None], EFFORT_GRAIN))


def _shortlist(query: Query, actions: Actions, stops: Pulls, prices: Floats, losses: Floats) -> Floats:
    """Patients by sets by actions: 1 where the action is in the set. A set that cannot serve is empty."""
    sets, who, request = _sets(actions.columns.shape[1]), query.everyone[:, None], query.request
    earnest = stops.gains >= np.minimum(TOKEN, actions.best)[:, :, None]
    # Two lower bounds on each set's effort: with any pull of each member, and with no token pull.
    least = np.stack([losses.min(axis=3), np.where(earnest[:, :, None, :], losses, np.inf).min(axis=3)])
    nearest, balanced = (sets @ exact(least.clip(-NEVER, NEVER), EFFORT_GRAIN) + prices[:, None]).max(axis=3)

    room = request.max_changes - query.forced.sum(axis=1, keepdims=True)
    smallest = np.where(earnest, stops.gains, 1).min(axis=2)
    sizes, useless, most_gain, least_gain = (
        np.stack([actions.sizes, actions.best <= 0, actions.best, smallest]) @ sets.T
    )
    sharing = ((sets @ (actions.groups[:, :, None] == actions.groups[:, None, :])) * sets).sum(axis=2)
    usable = (useless == 0) & (sizes <= room) & (sharing == sets.sum(axis=1))  # one action to a group
    usable &= most_gain >= (1 if query.exact else NEARLY if query.task.additive else 0)
    has_idle_member = least_gain - np.where(sets > 0, smallest[:, None, :], 1).min(axis=2) >= 1

    nearest *= 1 + sizes / 256  # of two equals, the smaller
    balanced += PER_CHANGE * sizes + NEVER * has_idle_member
    ranked = np.where(usable, [nearest, balanced], np.inf).argsort(axis=2, kind="stable")
    chosen = np.concatenate([ranked[0, :, :NEAREST_SETS], ranked[1, :, : 6 + 2 * request.k]], axis=1)
    # If any set can reach the goal, that of the strongest actions can.
    strongest = strongest_set(query, actions)
    if query.task.additive:
        strongest &= (actions.best * strongest).sum(axis=1, keepdims=True) >= NEARLY
    return np.concatenate([sets[chosen] * usable[who, chosen][:, :, None], strongest[:, None, :]], axis=1)


def _levels(query: Query, actions: Actions, stops: Pulls, losses: Floats) -> Pulls:
    """The levels at which a whole set is pulled: each price's best stop, then each share but the whole."""
    who, which = query.everyone[:, None, None], np.arange(actions.columns.shape[1])[:, None]
    best, shares = losses.argmin(axis=3), len(SHARES) - 1
    stays = (losses.min(axis=3) > 0) & query.task.numeric[actions.columns][:, :, None]
    return Pulls._make(
        np.concatenate([part[who, which, best] * ~stays, part[:, :, :shares]], axis=2) for part in stops
    )


def _finish(query: Query, actions: Actions, sets: Floats, levels: Pulls) -> Candidates:
    """Let each member of each set go last, just far enough after the others' pulls at each level.

    Arrays are such trials by levels. The best of them become rows.
    """
    patient, chosen_set, last = np.nonzero(sets)
    earnest = np.minimum(TOKEN, actions.best)[:, :, None]
    squares = exact(levels.efforts**2, EFFORT_GRAIN)
    parts = np.stack([levels.gains, levels.efforts, squares, levels.gains < earnest])
    gain, effort, squares, tokens = (sets @ parts)[:, patient, chosen_set] - parts[:, patient, last]
    last_steps, last_gain = actions.reach(patient[:, None], last[:, None], 1 - gain)
    last_steps *= gain < 1
    last_effort = last_steps * actions.units[patient, last, None]
    shortfall = (1 - gain - actions.best[patient, last, None]).clip(min=0)
    effort = effort + last_effort + shortfall * NEVER**2
    tokens += (gain >= 1) | (last_gain < earnest[patient, last])
    balanced = (effort + LOPSIDED * np.sqrt(squares + last_effort**2)) * (1 + tokens)

    nearest = cheapest(patient, effort.min(axis=1), NEAREST_KEPT)
    one_a_set = cheapest(patient * sets.shape[1] + chosen_set, balanced.min(axis=1))
    trials = np.concatenate([nearest, one_a_set])
    level = np.concatenate([effort[nearest].argmin(axis=1), balanced[one_a_set].argmin(axis=1)])
    owners = patient[trials]
    steps = levels.steps[owners, :, level] * sets[owners, chosen_set[trials]].astype(np.int64)
    steps[np.arange(len(trials)), last[trials]] = last_steps[trials, level]
    return owners, taken(query, actions, owners, steps)


@cache
def _sets(actions: int) -> Floats:
    """Which actions to pull together, a set a row: small sets of many, large sets of the best."""
    among = {1: actions, 2: 10, 3: 9, 4: 7, 5: 7, 6: 7}  # by size, how many of the best to choose from
    sets = {
        chosen for size, pool in among.items() for chosen in combinations(range(min(pool, actions)), size)
    }
    sets |= {tuple(range(size)) for size in range(1, actions + 1)}
    members = np.zeros((len(sets), actions))
    for row, chosen in enumerate(sorted(sets)):
        members[row, chosen] = 1
    return members
