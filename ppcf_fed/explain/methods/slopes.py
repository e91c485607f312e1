"""The classifier's slopes, by finite differences, for the methods that descend them."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Floats, Ints

WIDTH = 0.1  # in median absolute deviations


def slopes(query: Query, owners: Ints, rows: Codes) -> tuple[Floats, Floats]:
    """The lead gained for each step of each number that may change, and by each option."""
    moves = query.task.moves
    numbers, width = moves.numbers, np.ceil(WIDTH * query.task.spreads[moves.numbers]).astype(np.int64)
    around = rows[:, numbers, None] + np.stack([-width, width], axis=1)
    around = around.clip(0, query.task.levels[numbers, None] - 1)
    gains = query.gains(owners, rows, numbers, around)[1]
    options = np.tile(moves.option_codes[:, None], (len(rows), 1, 1))
    return (
        np.diff(gains)[:, :, 0] / np.diff(around)[:, :, 0].clip(min=1),
        query.gains(owners, rows, moves.option_columns, options)[1][:, :, 0],
    )
