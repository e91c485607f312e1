"""The default method: a search that is batched across candidates and patients.

It treats the classifier as a black box. One pass learns what each column can do by itself. Adding
those gains up shortlists sets of columns, and bisection on the real model shrinks each set's changes.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from ppcf_fed.explain.task import PER_CHANGE, Task
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.schema import Codes, Number, Rows

EFFORTS = np.array([0.15, 0.35, 0.6, 1, 1.5, 2, 3, 4.5, 7, np.inf])  # in median absolute deviations
LANDMARKS = np.array([0.002, 0.1, 0.3, 0.5, 0.7, 0.9, 0.998])
CATEGORIES_TRIED = 4
EXACT = 2.0**20  # multiples of 1 / EXACT add up alike in any order, so batching cannot change a result


@dataclass(frozen=True)
class Levers:
    """Ways to move a patient. Arrays are patients by levers, by efforts where that applies."""

    columns: Ints
    codes: Ints  # the best value within each effort
    gains: Floats
    costs: Floats


def search(task: Task, patients: Rows, k: int) -> tuple[Ints, Codes]:
    """Candidates, and the position of the patient whom each is for."""
    own = task.schema.codes(patients)
    lead = task.lead(own)
    levers = _levers(task, patients, own, lead)
    sets = _sets(levers.columns.shape[1])
    gains, costs = sets @ levers.gains, sets @ levers.costs  # patients by sets by efforts
    enough = gains >= -lead[:, None, None]
    effort = np.where(enough.any(axis=2), enough.argmax(axis=2), len(EFFORTS) - 1)
    cost = np.take_along_axis(costs, effort[:, :, None], axis=2)[:, :, 0] + PER_CHANGE * sets.sum(axis=1)
    same_column = levers.columns[:, :, None] == levers.columns[:, None, :]
    usable = ((sets @ same_column) * sets).sum(axis=2) == sets.sum(axis=1)
    usable &= (levers.gains[:, :, -1] <= 0) @ sets.T == 0
    # Where columns interact, gains do not add up: sets that seem to fall short come last, closest first.
    rank = np.where(enough.any(axis=2), cost, 1e12 - gains[:, :, -1] * 1e3)
    shortlist = np.argsort(np.where(usable, rank, np.inf), axis=1, kind="stable")[:, : 12 + 3 * k]
    owners, places = np.nonzero(np.take_along_axis(usable, shortlist, axis=1))
    chosen = shortlist[owners, places]

    def pulled(efforts: Ints) -> Codes:
        candidate, lever = np.nonzero(sets[chosen])
        rows, patient = own[owners], owners[candidate]
        rows[candidate, levers.columns[patient, lever]] = levers.codes[patient, lever, efforts[candidate]]
        return rows

    rows = pulled(effort[owners, chosen])
    rows = np.where(task.wins(rows)[:, None], rows, pulled(np.full(len(owners), -1)))
    winning = task.wins(rows)
    return owners[winning], _shrink(task, own[owners[winning]], rows[winning])


def _levers(task: Task, patients: Rows, own: Codes, lead: Floats) -> Levers:
    """For a number, its best value within each effort. For a category, each of its few best values."""
    everyone, found = np.arange(len(own))[:, None], []
    moves = {column: _moves(task, column, patients[:, column], own[:, column]) for column in task.mutable}
    for column, codes in moves.items():
        who, which = np.nonzero(codes != own[:, [column]])
        rows = own[who]
        rows[:, column] = codes[who, which]
        gains, costs = np.zeros((2, *codes.shape))
        gains[who, which] = np.floor((task.lead(rows) - lead[who]) * EXACT) / EXACT
        costs[who, which] = np.floor(task.distance(own[who], rows) * EXACT) / EXACT
        if task.numeric[column]:
            within = costs[:, None, :] <= EFFORTS[:, None]
            picks = [np.where(within, (gains - 1e-5 * costs)[:, None, :], -np.inf).argmax(axis=2)]
        else:
            best = np.argsort(-gains, axis=1, kind="stable")[:, :CATEGORIES_TRIED]
            picks = [np.repeat(pick[:, None], len(EFFORTS), axis=1) for pick in best.T]
        for place, pick in enumerate(picks):
            found.append((column, place, codes[everyone, pick], gains[everyone, pick], costs[everyone, pick]))
    columns, places, codes, gains, costs = (np.array(part) for part in zip(*found, strict=True))
    # Each column's best lever comes first, strongest first; then the runners-up; then the useless.
    reach = gains[:, :, -1].T
    order = np.lexsort((-reach, np.broadcast_to(places > 0, reach.shape), reach <= 0), axis=1)
    order = order[:, : max(len(task.mutable), 10)]
    return Levers(columns[order], codes[order, everyone], gains[order, everyone], costs[order, everyone])


def _moves(task: Task, column: int, values: Floats, own: Ints) -> Ints:
    """Codes worth trying, a row for each patient. The first, and any that break a rule, are their own."""
    spec = task.schema.specs[column]
    if isinstance(spec, Number):
        steps = np.maximum(1, np.floor(EFFORTS[:-1] * task.spreads[column]))
        if spec.max_change is not None:
            steps = np.r_[steps, np.floor(spec.max_change * spec.scale + 1e-6) - [0, 1]]
        near = own[:, None] + np.r_[0, steps, -steps].clip(-spec.levels, spec.levels).astype(np.int64)
        landmarks = np.tile(task.quantiles(column, LANDMARKS), (len(own), 1))
        codes = np.clip(np.c_[near, landmarks], *spec.advisable_codes)
    else:
        codes = np.c_[own, np.tile(np.arange(spec.levels), (len(own), 1))]
    codes[:, 0] = own
    return np.where(task.allows(column, values[:, None], spec.values(codes)), codes, own[:, None])


@cache
def _sets(levers: int) -> Floats:
    """Which levers to pull together, a set a row: small sets of many, large sets of the strongest."""
    among = {1: levers, 2: 10, 3: 10, 4: 7, 5: 7, 6: 7}
    sets = {chosen for size, pool in among.items() for chosen in combinations(range(min(pool, levers)), size)}
    sets |= {tuple(range(size)) for size in range(1, levers + 1)}
    return np.array([np.isin(np.arange(levers), chosen) for chosen in sorted(sets)], float)


def _shrink(task: Task, own: Codes, rows: Codes) -> Codes:
    """Draw the changed numbers back towards the patient's own, together and then one at a time."""
    moved = (rows != own) & task.numeric
    nearest = task.nearest_advisable(own)
    rows = _bisect(task, np.where(moved, nearest, rows), rows)
    turn = np.cumsum(moved, axis=1) * moved * (moved.sum(axis=1, keepdims=True) > 1)
    for current in range(1, turn.max(initial=0) + 1):
        rows = _bisect(task, np.where(turn == current, nearest, rows), rows)
    return rows


def _bisect(task: Task, start: Codes, winning: Codes) -> Codes:
    """A winning row on the line from `start`: `start` itself, or one step past a losing row."""
    step = winning - start
    length = np.abs(step).max(axis=1, initial=0)
    low, high, winning = np.full_like(length, -1), length.copy(), winning.copy()
    while len(active := np.flatnonzero(high - low > 1)):
        middle = (low[active] + high[active]) // 2
        rows = start[active] + np.rint(step[active] * (middle / length[active])[:, None]).astype(np.int64)
        wins = task.wins(rows)
        high[active[wins]], winning[active[wins]] = middle[wins], rows[wins]
        low[active[~wins]] = middle[~wins]
    return winning
