"""What each column can do for a patient by itself.

An *action* moves one column one way: a number up, a number down, or a category to another in one step.
Its gain is the share of the way to the goal that it covers. Arrays are patients by actions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.population import exact
from ppcf_fed.explain.query import Query
from ppcf_fed.frozen import Floats, Ints

FEWEST_KEPT = 10
# In median absolute deviations. A model from outside may bend more sharply than our own.
NEARBY = np.array([-1.5, -0.6, -0.2, 0, 0.2, 0.6, 1.5])
CLOSELY = np.r_[NEARBY, -2.2, -1, -0.4, 0.4, 1, 2.2]


@dataclass(frozen=True)
class Actions:
    columns: Ints
    groups: Ints  # actions on one column, or on linked ones, cannot be taken together
    sizes: Ints  # the values that it changes, with those that follow, beyond what the request forces
    strides: Ints  # the change of code in one step
    units: Floats  # the effort of one step
    leading: NDArray[np.bool_]  # the strongest action of its group
    steps: Ints  # rising, from the fewest allowed to the most. The gain is straight between them
    gains: Floats  # at each of `steps`

    def reach(self, patient: Ints, action: Ints, gains: Floats) -> tuple[Ints, Floats]:
        """The fewest steps that give each gain, or else the action's best, and the gain that they give."""
        path, width = patient * self.columns.shape[1] + action, self.steps.shape[2]
        gains = np.minimum(np.maximum(gains, 0), self.best[patient, action])
        after = self._records.searchsorted(gains + 2 * path)
        before = np.maximum(after - 1, path * width)
        steps, heights = self.steps.ravel(), self.gains.ravel()
        first, last, low, high = steps[before], steps[after], heights[before], heights[after]
        slope = np.maximum(high - low, 1e-30) / np.maximum(last - first, 1)
        short = np.minimum(np.floor((high - gains) / slope), last - first).clip(min=0)
        return last - short.astype(np.int64), high - short * slope

    @cached_property
    def best(self) -> Floats:
        """The most that each action can gain, up to the whole way."""
        return self.gains.max(axis=2).clip(0, 1)

    @cached_property
    def _records(self) -> Floats:
        """Each action's best gain so far, lifted above the action before, so that one search serves all."""
        lifts = 2 * np.arange(self.columns.size).reshape(*self.columns.shape, 1)
        return (np.maximum.accumulate(self.gains, axis=2).clip(0, 1) + lifts).ravel()


def measure_actions(query: Query, anchor: Codes) -> Actions:
    """The most useful actions, best first, as they act near the `anchor` rows. They move from the start."""
    task, moves, start = query.task, query.task.moves, query.start
    # Every number up, then every number down, then every option.
    numbers, ways = np.tile(moves.numbers, 2), np.repeat([1, -1], len(moves.numbers))
    jumps = (moves.option_codes - start[:, moves.option_columns]) * query.options
    jumps *= ~query.forced[:, moves.option_columns]  # the start has the best of those already
    columns = np.concatenate([numbers, moves.option_columns])
    strides = np.concatenate([np.broadcast_to(ways, (len(start), len(ways))), jumps], axis=1)
    steps = _number_steps(query, anchor, numbers, ways)
    steps = np.concatenate([steps, np.repeat(jumps[:, :, None] != 0, steps.shape[2], axis=2)], axis=1)
    gains = _gains(query, anchor, columns, strides[:, :, None] * steps)

    units, sizes = _costs(query, columns, strides, steps)
    groups = task.groups[columns] if query.linked else columns
    prices = (np.maximum(steps, 1) / gains.clip(1e-12, 1)).min(axis=2) * units
    best, who = gains.max(axis=2), query.everyone[:, None]
    by_group = np.lexsort((prices, -best.clip(max=1), np.broadcast_to(groups, best.shape)), axis=1)
    leading = np.empty(best.shape, bool)
    leading[who, by_group] = np.diff(np.sort(groups), prepend=-1) > 0
    # Whichever of a group's numbers leads, the option is the same.
    twin = ~leading & (np.bincount(groups[: len(numbers)], minlength=len(task.levels))[groups] > 2)
    gains[twin] = best[twin] = 0
    kept = max(len(task.mutable), FEWEST_KEPT, query.request.k)
    order = np.lexsort((prices, ~leading, best <= 0), axis=1)[:, : min(kept, len(columns))]
    at = who, order
    return Actions(
        columns[order], groups[order], sizes[at], strides[at], units[at], leading[at], steps[at], gains[at]
    )


def strongest_set(query: Query, actions: Actions) -> NDArray[np.bool_]:
    """The actions that gain most together, within the changes that the request allows."""
    useful = actions.leading & (actions.best > 0)
    order = np.argsort(-actions.best * useful / actions.sizes.clip(min=0.01), axis=1, kind="stable")
    spent, who = np.empty(order.shape, np.int64), query.everyone[:, None]
    spent[who, order] = (actions.sizes * useful)[who, order].cumsum(axis=1)
    return useful & (spent <= query.request.max_changes - query.forced.sum(axis=1, keepdims=True))


def strongest(query: Query, actions: Actions) -> Codes:
    """For each patient, the row with each of the strongest actions at its best."""
    steps = np.take_along_axis(actions.steps, actions.gains.argmax(axis=2)[:, :, None], axis=2)[:, :, 0]
    return taken(query, actions, query.everyone, steps * strongest_set(query, actions))


def taken(query: Query, actions: Actions, owners: Ints, steps: Ints) -> Codes:
    """The rows after so many steps of each action."""
    rows = query.start[owners]
    np.add.at(rows, (np.arange(len(rows))[:, None], actions.columns[owners]), steps * actions.strides[owners])
    return rows


def hopeless(query: Query) -> NDArray[np.bool_]:
    """Patients for whom every column's best value together is not enough. Only sums of curves can tell."""
    if not query.task.additive or not query.task.mutable:
        return np.full(len(query.own), not query.task.mutable)
    return ~query.wins(query.everyone, strongest(query, measure_actions(query, query.start)))


def _costs(query: Query, columns: Ints, strides: Ints, steps: Ints) -> tuple[Floats, Ints]:
    """Each action's effort for one step, and how many values it changes, with all that follows."""
    units = np.tile((query.weights / query.task.spreads)[columns], (len(strides), 1))
    sizes = (~query.forced[:, columns]).astype(np.int64)
    if query.has_consequences:
        owners, action = np.nonzero(steps[:, :, -1])
        rows, most = query.start[owners], steps[owners, action, -1]
        rows[np.arange(len(rows)), columns[action]] += most * strides[owners, action]
        whole = query.completed(owners, rows)
        following = (rows == query.own[owners]) & (
            whole != query.completed(query.everyone, query.start)[owners]
        )
        units[owners, action] += (query.efforts(owners, whole) * following).sum(axis=1) / most
        sizes[owners, action] += following.sum(axis=1)
    return units, sizes


def _gains(query: Query, anchor: Codes, columns: Ints, moves: Ints) -> Floats:
    """The share of the way from the start to the goal that each move covers, measured at the anchor."""
    # The first code of each action is the start's own.
    codes = query.start[:, columns, None] + np.concatenate([0 * moves[:, :, :1], moves], axis=2)
    lead, gains = query.gains(query.everyone, anchor, columns, codes)
    back_to_start = np.zeros(anchor.shape)
    back_to_start[:, columns] = gains[:, :, 0]
    whole_way = np.maximum(-lead - back_to_start.sum(axis=1), 0) + 1e-9
    return exact((gains[:, :, 1:] - gains[:, :, :1]) / whole_way[:, None, None])


def _number_steps(query: Query, anchor: Codes, columns: Ints, ways: Ints) -> Ints:
    """The steps from the start to each landmark that the rules allow. They are 0 where none is."""
    task, start = query.task, query.start[:, columns]
    marks = np.concatenate([task.landmarks, task.landmarks]) + np.zeros_like(start)[:, :, None]
    if not task.additive:  # it may bend anywhere
        offsets = CLOSELY if task.outside else NEARBY
        nearby = anchor[:, columns, None] + np.rint(task.spreads[columns, None] * offsets).astype(np.int64)
        marks = np.concatenate([marks, nearby], axis=2)
    low, high = query.low[:, columns] - start, query.high[:, columns] - start
    fewest, most = np.maximum(np.where(ways > 0, low, -high), 1), np.where(ways > 0, high, -low)
    steps = np.sort((marks - start[:, :, None]) * ways[:, None], axis=2)
    return np.minimum(np.maximum(steps, fewest[:, :, None]), most[:, :, None]) * (fewest <= most)[:, :, None]
