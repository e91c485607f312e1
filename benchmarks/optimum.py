"""The nearest valid row by exhaustive search, sharing nothing with the product's search."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Query
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Ints

MOST_ROWS = 200_000


def too_many_to_try(task: Task) -> list[str]:
    """Columns to fix, the finest first, so that every row can be tried. A sum of curves needs none."""
    columns = sorted(task.mutable, key=lambda column: task.levels[column])
    rows = np.cumprod(task.levels[columns].astype(float))
    return [] if task.additive else [task.schema.names[c] for c in np.array(columns)[rows > MOST_ROWS]]


def least_distance(query: Query, patient: int) -> float:
    task, own = query.task, query.own[patient]
    choices = {column: _allowed(query, patient, column) for column in task.mutable}
    if not task.additive:
        grid = np.meshgrid(*(rows[:, column] for column, rows in choices.items()))
        rows = np.tile(own, (grid[0].size, 1))
        rows[:, task.mutable] = np.stack([axis.ravel() for axis in grid], axis=1)
        return float(task.distance(own, rows[query.wins(rows)]).min(initial=np.inf))
    # Column by column, keep every partial row that no other beats on both distance and gain.
    lead, front = query.lead(own[None])[0], np.zeros((2, 1))
    for rows in choices.values():
        moves = _front(np.stack([task.distance(own, rows), np.minimum(query.lead(rows) - lead, -lead)]))
        pieces = np.array_split(moves, 1 + moves.shape[1] * front.shape[1] // 2_000_000, axis=1)
        sums = ((front[:, :, None] + piece[:, None, :]).reshape(2, -1) for piece in pieces)
        front = _front(np.hstack([_front(np.minimum(part, [[np.inf], [-lead]])) for part in sums]))
    return float(front[0, front[1] >= -lead].min(initial=np.inf))


def _allowed(query: Query, patient: int, column: int) -> Codes:
    codes: Ints = np.union1d(np.arange(query.task.levels[column]), query.own[patient, column])
    rows = np.tile(query.own[patient], (len(codes), 1))
    rows[:, column] = codes
    return rows[query.permits(np.full(len(rows), patient), rows)[:, column]]


def _front(points: np.ndarray) -> np.ndarray:
    points = points[:, np.lexsort((-points[1], points[0]))]
    return points[:, np.diff(np.maximum.accumulate(points[1]), prepend=-np.inf) > 0]
