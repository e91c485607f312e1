"""Wachter, Mittelstadt and Russell (2017): descend λ (score - target)² + distance, raising λ until it wins.

Each answer is the end of one descent, from the patient or from a synthetic row. Numbers take proximal
gradient steps, and each step may also swap one category.
"""

import numpy as np

from ppcf_fed.explain.methods.slopes import slopes
from ppcf_fed.explain.query import Candidates, Query

LAMBDAS = np.geomspace(0.3, 300, 80)
TARGET = 0.05  # in log-odds past the goal
LONGEST_STEP = 0.3  # in median absolute deviations


class Wachter:
    """The `wachter` method."""

    def propose(self, query: Query) -> Candidates:
        return _descend(query)


def _descend(query: Query) -> Candidates:
    task, allows, starts = query.task, query.task.moves, 4 * query.request.k
    owners, numbers = np.repeat(query.everyone, starts), allows.numbers
    start, each = query.start[owners], np.arange(len(owners))
    rows = query.project(owners, np.tile(task.synthetic[:starts], (len(query.own), 1)))
    rows[::starts] = query.start
    spreads, origin = task.spreads[numbers], start[:, numbers]
    least = np.where(query.low <= query.high, np.minimum(query.low, query.start), query.start)[owners]
    most = np.where(query.low <= query.high, np.maximum(query.high, query.start), query.start)[owners]
    moves, found, nearest = (rows[:, numbers] - origin) / spreads, start.copy(), np.full(len(owners), np.inf)
    columns, codes = allows.option_columns, allows.option_codes
    away = codes != start[:, columns]
    allowed = query.options[owners] | ~away
    for weight in LAMBDAS:
        distances = np.where(query.wins(owners, rows), query.distance(owners, rows), np.inf)
        found[distances < nearest], nearest = rows[distances < nearest], np.minimum(distances, nearest)
        gap = TARGET - query.lead(owners, rows)[:, None]
        per_step, per_option = slopes(query, owners, rows)
        if len(codes):
            dearer = (away.astype(float) - (rows != start)[:, columns]) * query.weights[columns]
            saving = allowed * (weight * (gap.clip(0) ** 2 - (gap - per_option).clip(0) ** 2) - dearer)
            best, swap = saving.argmax(axis=1), saving.max(axis=1) > 0
            rows[swap, columns[best[swap]]] = codes[best[swap]]
            gap -= (swap * per_option[each, best])[:, None]
        gradient = per_step * spreads
        rate = 1 / (2 * weight * (gradient**2).sum(axis=1, keepdims=True) + 1 / LONGEST_STEP)
        moves += rate * 2 * weight * gap * gradient
        moves = np.sign(moves) * np.maximum(np.abs(moves) - rate * query.weights[numbers], 0)
        positions = (origin + moves * spreads).clip(least[:, numbers], most[:, numbers])
        moves, rows[:, numbers] = (positions - origin) / spreads, np.rint(positions)
        rows = query.project(owners, rows)
    return owners, found
