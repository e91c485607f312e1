"""Some patients under one request: where each may go, and which rows would do."""

import math

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes, Rows
from ppcf_fed.explain.request import Request
from ppcf_fed.explain.rules import SLACK
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats, Ints

# Rows, after the position of the patient whom each is for: its *owner*.
Candidates = tuple[Ints, Codes]


class Query:
    """`wanted` is the decision to reach. Methods move from `start`: `own`, within the request's ranges."""

    def __init__(self, task: Task, request: Request, patients: Rows, own: Codes, wanted: int) -> None:
        self.task, self.request, self.own, self.wanted = task, request, own, wanted
        self.patients, self.everyone = patients, np.arange(len(own))
        self._sign = 1 if wanted else -1
        self._goal = min(max(task.threshold + self._sign * request.margin, 1e-15), 1 - 1e-15)
        self.weights = np.ones(own.shape[1])
        self.weights[list(request.weights)] = list(request.weights.values())
        rules = task.rules
        self.low, self.high = rules.bounds(patients, own)
        self.high[:, request.fixed] = -1
        columns, codes = rules.option_columns, rules.option_codes
        self.options = (
            rules.transitions(own) & (self.low[:, columns] <= codes) & (codes <= self.high[:, columns])
        )
        self.start, self.forced = own.copy(), np.zeros(own.shape, bool)
        for column, allowed in request.ranges.items():
            narrow = self._narrow_number if task.numeric[column] else self._narrow_category
            narrow(column, patients[:, column], allowed)

    def wins(self, rows: Codes) -> NDArray[np.bool_]:
        return np.asarray((self.task.classifier.risk(rows) >= self._goal) == self.wanted)

    def lead(self, rows: Codes) -> Floats:
        """How far each row is past the goal, in log-odds."""
        return self._sign * (self.task.classifier.log_odds(rows) - math.log(self._goal / (1 - self._goal)))

    def gains(self, rows: Codes, columns: Ints, codes: Ints) -> Floats:
        """The lead that each row gains if one column alone takes a code.

        `codes` has the shape rows by columns by codes to try. `columns` may differ from row to row.
        """
        each, places = np.arange(len(rows))[:, None], np.arange(codes.shape[1])
        if self.task.additive:
            tried = np.concatenate([rows[each, columns][:, :, None], codes], axis=2)
            heights = self.task.classifier.curve(columns[..., None], tried)
            return self._sign * (heights[:, :, 1:] - heights[:, :, :1])
        gains, columns = np.zeros(codes.shape), np.broadcast_to(columns, (len(rows), len(places)))
        which = np.nonzero(codes != rows[each, columns][:, :, None])
        moved = rows[which[0]]
        moved[np.arange(len(moved)), columns[which[:2]]] = codes[which]
        leads = self.lead(np.concatenate([rows, moved]))
        gains[which] = leads[len(rows) :] - leads[which[0]]
        return gains

    def efforts(self, owners: Ints, rows: Codes) -> Floats:
        return self.task.efforts(self.own[owners], rows) * self.weights

    def permits(self, owners: Ints, rows: Codes) -> NDArray[np.bool_]:
        """Value by value: whether it keeps the schema's rules and the request's."""
        allowed = (self.low[owners] <= rows) & (rows <= self.high[owners])
        row, column = np.nonzero(allowed & ~self.task.numeric)
        allowed[row, column] = self.options[
            owners[row], self.task.rules.first_option[column] + rows[row, column]
        ]
        return np.where(rows == self.own[owners], ~self.forced[owners], allowed)

    def project(self, owners: Ints, rows: Codes) -> Codes:
        """The nearest rows whose every value is permitted."""
        start, clipped = self.start[owners], np.minimum(np.maximum(rows, self.low[owners]), self.high[owners])
        rows = np.where(self.task.numeric & (np.abs(clipped - rows) < np.abs(start - rows)), clipped, rows)
        return np.where(self.permits(owners, rows), rows, start)

    def _narrow_number(self, column: int, values: Floats, ends: list[float]) -> None:
        rules, own = self.task.rules, self.own[:, column]
        least, most = np.clip(np.array(ends) * rules.scale[column] - rules.first[column], -1, 2.0**62)
        under, over = values < ends[0], values > ends[1]
        low = np.maximum(self.low[:, column], np.maximum(math.ceil(least - SLACK), under * (own + 1)))
        high = np.minimum(self.high[:, column], math.floor(most + SLACK))
        high = np.where(over, np.minimum(high, own - 1), high)
        self.low[:, column], self.high[:, column], self.forced[:, column] = low, high, under | over
        self.start[:, column] = np.where((under | over) & (low <= high), np.clip(own, low, high), own)

    def _narrow_category(self, column: int, values: Floats, listed: list[float]) -> None:
        rules = self.task.rules
        self.forced[:, column] = ~np.isin(values, listed) & ~np.isnan(values)
        if not len(places := np.flatnonzero(rules.option_columns == column)):
            return
        codes = rules.option_codes[places]
        self.options[:, places] &= np.isin(codes, listed)
        gains = self.gains(self.own, np.array([column]), np.tile(codes, (len(values), 1, 1)))[:, 0]
        best = np.where(self.options[:, places], gains, -np.inf).argmax(axis=1)
        moves = self.forced[:, column] & self.options[:, places].any(axis=1)
        self.start[moves, column] = best[moves]


def joined(*parts: Candidates) -> Candidates:
    return np.concatenate([owners for owners, _ in parts]), np.concatenate([rows for _, rows in parts])


def cheapest(owners: Ints, costs: Floats, count: int = 1) -> Ints:
    """The positions of each owner's `count` lowest costs."""
    order = np.lexsort((costs, owners))
    return order[np.arange(len(order)) - owners[order].searchsorted(owners[order]) < count]
