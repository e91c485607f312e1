"""What each column can do for a patient by itself.

A *lever* moves one column one way: a number up, a number down, or a category to another in one step.
Its gain is the share of the way to the goal that it covers. Arrays are patients by levers.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.schema import Codes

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
    gains: Floats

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
        return self.gains.max(axis=2).clip(0, 1)

    @cached_property
    def _records(self) -> Floats:
        """Each lever's best gain so far, lifted above the lever before, so that one search serves all."""
        lifts = 2 * np.arange(self.columns.size).reshape(*self.columns.shape, 1)
        return (np.maximum.accumulate(self.gains, axis=2).clip(0, 1) + lifts).ravel()


def measure_levers(query: Query, anchor: Codes) -> Levers:
    """The most useful levers, best first, as they act near the `anchor` rows. They move from the start."""
    task, rules, start, who = query.task, query.task.rules, query.start, query.everyone[:, None]
    columns = np.concatenate([rules.numbers, rules.numbers, rules.option_columns])
    ways = np.repeat([1, -1], len(rules.numbers))
    steps = _number_steps(query, anchor, columns[: len(ways)], ways)
    jumps = (rules.option_codes - start[:, rules.option_columns]) * query.options
    jumps *= ~query.forced[:, rules.option_columns]  # the start has the best of those already
    strides = np.concatenate([np.broadcast_to(ways, (len(start), len(ways))), jumps], axis=1)
    steps = np.concatenate([steps, np.repeat(jumps[:, :, None] != 0, steps.shape[2], axis=2)], axis=1)

    # The first code of each lever is the start's own.
    codes = start[:, columns, None] + strides[:, :, None] * np.concatenate(
        [0 * steps[:, :, :1], steps], axis=2
    )
    numbers, options = codes[:, : len(ways)], codes[:, len(ways) :, :2]
    gains = np.empty(codes.shape)
    gains[:, : len(ways)] = query.gains(anchor, columns[: len(ways)], numbers)
    option_gains = query.gains(anchor, rules.option_columns, options)
    gains[:, len(ways) :] = option_gains[:, :, np.minimum(np.arange(codes.shape[2]), 1)]
    undone = np.zeros(start.shape)
    undone[:, columns] = gains[:, :, 0]
    need = np.maximum(-query.lead(anchor) - undone.sum(axis=1), 0) + 1e-9
    gains = exact((gains[:, :, 1:] - gains[:, :, :1]) / need[:, None, None])

    units = (query.weights / task.spreads)[columns]
    prices = (np.maximum(steps, 1) / gains.clip(1e-12, 1)).min(axis=2) * units
    best = gains.max(axis=2)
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
