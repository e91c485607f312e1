"""The classifier's slopes, by finite differences, for the methods that descend them."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Floats

WIDTH = 0.1  # in median absolute deviations


def slopes(query: Query, rows: Codes) -> tuple[Floats, Floats]:
    """The lead gained for each step of each number that may change, and by each option."""
    rules = query.task.rules
    numbers, width = rules.numbers, np.ceil(WIDTH * query.task.spreads[rules.numbers]).astype(np.int64)
    around = rows[:, numbers, None] + np.stack([-width, width], axis=1)
    around = around.clip(0, query.task.levels[numbers, None] - 1)
    gains = query.gains(rows, numbers, around)
    options = np.tile(rules.option_codes[:, None], (len(rows), 1, 1))
    return (
        np.diff(gains)[:, :, 0] / np.diff(around)[:, :, 0].clip(min=1),
        query.gains(rows, rules.option_columns, options)[:, :, 0],
    )
