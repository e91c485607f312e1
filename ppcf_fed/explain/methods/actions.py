"""What each column can do for a patient by itself.

A *lever* moves one column one way: a number up, a number down, or a category to another in one step.
Its gain is the share of the way to the goal that it covers. Arrays are patients by levers.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Floats, Ints

FEWEST_KEPT = 10
NEARBY = np.array([-1.5, -0.6, -0.2, 0, 0.2, 0.6, 1.5])  # in median absolute deviations


def exact(values: Floats, grain: float = 2.0**30) -> Floats:
    """On a grid where sums are the same in any order, so that batching cannot change a result."""
    return np.floor(values * grain) / grain


@dataclass(frozen=True)
class Levers:
    columns: Ints
    strides: Ints  # the change of code in one step
    units: Floats  # the effort of one step
    leading: NDArray[np.bool_]  # the strongest lever of its column
    steps: Ints  # rising, from the fewest allowed to the most. The gain is straight between them
    gains: Floats  # at each of `steps`

    def reach(self, patient: Ints, lever: Ints, gains: Floats) -> tuple[Ints, Floats]:
        """The fewest steps that give each gain, or else the lever's best, and the gain that they give."""
        path, width = patient * self.columns.shape[1] + lever, self.steps.shape[2]
        gains = np.minimum(np.maximum(gains, 0), self.best[patient, lever])
        after = self._records.searchsorted(gains + 2 * path)
        before = np.maximum(after - 1, path * width)
        steps, heights = self.steps.ravel(), self.gains.ravel()
        first, last, low, high = steps[before], steps[after], heights[before], heights[after]
        slope = np.maximum(high - low, 1e-30) / np.maximum(last - first, 1)
        short = np.minimum(np.floor((high - gains) / slope), last - first).clip(min=0)
        return last - short.astype(np.int64), high - short * slope

    @cached_property
    def best(self) -> Floats:
        """The most that each lever can gain, up to the whole way."""
        return self.gains.max(axis=2).clip(0, 1)

    @cached_property
    def _records(self) -> Floats:
        """Each lever's best gain so far, lifted above the lever before, so that one search serves all."""
        lifts = 2 * np.arange(self.columns.size).reshape(*self.columns.shape, 1)
        return (np.maximum.accumulate(self.gains, axis=2).clip(0, 1) + lifts).ravel()


def measure_levers(query: Query, anchor: Codes) -> Levers:
    """The most useful levers, best first, as they act near the `anchor` rows. They move from the start."""
    task, rules, start = query.task, query.task.rules, query.start
    # Every number up, then every number down, then every option.
    numbers, ways = np.tile(rules.numbers, 2), np.repeat([1, -1], len(rules.numbers))
    jumps = (rules.option_codes - start[:, rules.option_columns]) * query.options
    jumps *= ~query.forced[:, rules.option_columns]  # the start has the best of those already
    columns = np.concatenate([numbers, rules.option_columns])
    strides = np.concatenate([np.broadcast_to(ways, (len(start), len(ways))), jumps], axis=1)
    steps = _number_steps(query, anchor, numbers, ways)
    steps = np.concatenate([steps, np.repeat(jumps[:, :, None] != 0, steps.shape[2], axis=2)], axis=1)
    gains = _gains(query, anchor, columns, strides[:, :, None] * steps)

    units = (query.weights / task.spreads)[columns]
    prices = (np.maximum(steps, 1) / gains.clip(1e-12, 1)).min(axis=2) * units
    best, who = gains.max(axis=2), query.everyone[:, None]
    by_column = np.lexsort((prices, -best.clip(max=1), np.broadcast_to(columns, best.shape)), axis=1)
    leading = np.empty(best.shape, bool)
    leading[who, by_column] = np.diff(np.sort(columns), prepend=-1) > 0
    kept = max(len(task.mutable), FEWEST_KEPT, query.request.k)
    order = np.lexsort((prices, ~leading, best <= 0), axis=1)[:, :kept]
    at = who, order
    return Levers(columns[order], strides[at], units[order], leading[at], steps[at], gains[at])


def hopeless(query: Query) -> NDArray[np.bool_]:
    """Patients for whom every column's best value together is not enough. Only sums of curves can tell."""
    if not query.task.additive or not query.task.mutable:
        return np.full(len(query.own), not query.task.mutable)
    levers = measure_levers(query, query.start)
    return ((levers.best * levers.leading).sum(axis=1) < 1) & ~query.wins(query.start)


def _gains(query: Query, anchor: Codes, columns: Ints, moves: Ints) -> Floats:
    """The share of the way from the start to the goal that each move covers, measured at the anchor."""
    options = 2 * len(query.task.rules.numbers)  # where they begin
    # The first code of each lever is the start's own, and an option has only one more.
    codes = query.start[:, columns, None] + np.concatenate([0 * moves[:, :, :1], moves], axis=2)
    leads = np.empty(codes.shape)
    leads[:, :options] = query.gains(anchor, columns[:options], codes[:, :options])
    of_options = query.gains(anchor, columns[options:], codes[:, options:, :2])
    leads[:, options:] = of_options[:, :, np.minimum(np.arange(codes.shape[2]), 1)]
    back_to_start = np.zeros(anchor.shape)
    back_to_start[:, columns] = leads[:, :, 0]
    whole_way = np.maximum(-query.lead(anchor) - back_to_start.sum(axis=1), 0) + 1e-9
    return exact((leads[:, :, 1:] - leads[:, :, :1]) / whole_way[:, None, None])


def _number_steps(query: Query, anchor: Codes, columns: Ints, ways: Ints) -> Ints:
    """The steps from the start to each landmark that the rules allow. They are 0 where none is."""
    task, start = query.task, query.start[:, columns]
    marks = np.concatenate([task.landmarks, task.landmarks]) + np.zeros_like(start)[:, :, None]
    if not task.additive:  # it may bend anywhere
        nearby = anchor[:, columns, None] + np.rint(task.spreads[columns, None] * NEARBY).astype(np.int64)
        marks = np.concatenate([marks, nearby], axis=2)
    low, high = query.low[:, columns] - start, query.high[:, columns] - start
    fewest, most = np.maximum(np.where(ways > 0, low, -high), 1), np.where(ways > 0, high, -low)
    steps = np.sort((marks - start[:, :, None]) * ways[:, None], axis=2)
    return np.minimum(np.maximum(steps, fewest[:, :, None]), most[:, :, None]) * (fewest <= most)[:, :, None]
