"""What a set of rows says of the numbers that a patient can change: which go together, and which are usual.

A number's *residual* is what a linear regression on all other columns leaves of it. A value is *usual*
if its residual is like those of the rows. Two numbers are *linked* if they are strongly correlated among
patients who are otherwise alike. When one is changed the other follows, by its regression on the first.
"""

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.frozen import Floats, Ints

LINKED = 0.45  # the least partial correlation; the noise of a generator stays well under it
FEWEST_ROWS = 20  # that a category or a blank needs, to have a term in the regressions
MOST_TERMS = 400
RIDGE = 1e-3
LEAST_RATE = 0.05  # at which a residual is taken to grow with its number, when the others follow


def exact(values: Floats, grain: float = 2.0**30) -> Floats:
    """On a grid where sums are the same in any order, so that batching cannot change a result."""
    return np.floor(values * grain) / grain


class Residuals:
    """The regression of each of `numbers` on the rest of the `columns`, in codes."""

    def __init__(self, schema: Schema, rows: Codes, columns: list[int], numbers: Ints) -> None:
        self.numbers, self._levels = numbers, schema.levels
        self._measured = np.array([column for column in columns if schema.numeric[column]], np.int64)
        filled = rows[:, self._measured] < self._levels[self._measured]
        self._centres = (rows[:, self._measured] * filled).sum(axis=0) // filled.sum(axis=0).clip(min=1)
        self._marks = _common_codes(schema, rows, columns)
        self.places = self._measured.searchsorted(numbers)  # of `numbers` among the terms
        self.terms = self._terms(rows)
        self.filled = filled[:, self.places]
        scales = np.sqrt((self.terms**2).mean(axis=0)).clip(min=1e-9)
        standard = self.terms / scales
        gram = standard.T @ standard + RIDGE * len(rows) * np.eye(len(scales))
        precision = np.linalg.inv(gram)
        self.weights = np.empty((len(scales), len(numbers)))  # a row's terms times these are its residuals
        for number, place in enumerate(self.places.tolist()):
            blank = standard[~self.filled[:, number]]
            own = np.linalg.inv(gram - blank.T @ blank) if len(blank) else precision
            self.weights[:, number] = own[place] / own[place, place] * scales[place] / scales
        self.weights = exact(self.weights, 2.0**20)
        self._sorted = np.sort(np.where(self.filled, self.terms @ self.weights, np.inf), axis=0)

    def of(self, rows: Codes) -> Floats:
        """Rows by `numbers`. It is meaningless for a blank."""
        return self._terms(rows) @ self.weights

    def central(self, tail: float) -> tuple[Floats, Floats]:
        """The residuals that leave this share of the rows beyond them, on either side."""
        last, each = (self.filled.sum(axis=0) - 1).clip(min=0), np.arange(len(self.numbers))
        low, high = (self._sorted[np.rint(share * last).astype(int), each] for share in (tail, 1 - tail))
        return np.where(np.isinf(low), -np.inf, low), high

    def in_a_tail(self, rows: Codes, tail: float) -> NDArray[np.bool_]:
        """Rows by `numbers`."""
        (low, high), residuals = self.central(tail), self.of(rows)
        return (rows < self._levels)[:, self.numbers] & ((residuals < low) | (residuals > high))

    def strange(self, own: Codes, rows: Codes, tail: float, grace: float = 0) -> NDArray[np.bool_]:
        """Rows by `numbers`: changed values that lie in a tail, and further out than the patient's own.

        Each may lie `grace` codes beyond those.
        """
        low, high = self.central(tail)
        before, after = np.split(self.of(np.concatenate([own, rows])), 2)
        changed = ((rows != own) & (rows < self._levels))[:, self.numbers]
        return changed & (
            (after + grace < np.minimum(low, before)) | (after - grace > np.maximum(high, before))
        )

    def _terms(self, rows: Codes) -> Floats:
        """Each number about its mean, then a mark for each common category or blank, then a constant."""
        values, (columns, codes) = rows[:, self._measured], self._marks
        centred = (values - self._centres) * (values < self._levels[self._measured])
        return np.hstack([centred, rows[:, columns] == codes, np.ones((len(rows), 1))])


class Links:
    """`slopes[a, b]` is how far the b-th of `numbers` follows one step of the a-th."""

    def __init__(self, residuals: Residuals) -> None:
        self.numbers, self._residuals = residuals.numbers, residuals
        values, filled = residuals.terms[:, residuals.places], residuals.filled.astype(float)
        rest = np.delete(residuals.terms, residuals.places, axis=1)
        gram = rest.T @ rest
        gram += np.diag(RIDGE * np.diag(gram) + 1e-9)
        # A blank's mark cannot stand in for its value, as that would weaken every correlation.
        left = (values - rest @ np.linalg.solve(gram, rest.T @ values)) * filled
        products, squares = left.T @ left, ((left**2).T @ filled).clip(min=1e-9)
        self.linked = np.abs(products) >= LINKED * np.sqrt(squares * squares.T)
        self.linked &= (filled.T @ filled >= 5 * FEWEST_ROWS) & ~np.eye(len(self.numbers), dtype=bool)
        self.slopes = exact(products / squares, 2.0**20) * self.linked
        self.groups = _cliques(self.linked)

    def follow(self, steps: Ints) -> Ints:
        """How far each number follows these steps of the others. Led by several, it takes their mean."""
        leaders = (steps != 0).astype(float) @ self.linked
        return np.rint(steps @ self.slopes / np.maximum(leaders, 1)).astype(np.int64)

    def reach(self, own: Codes, room: Floats, tail: float) -> Floats:
        """How far each number can go down and up, and stay usual.

        `room` is how far each can follow. Both are two (down and up) by patients by numbers.
        """
        low, high = self._residuals.central(tail)
        residuals = self._residuals.of(own)
        slack = np.stack([residuals - low, high - residuals]).clip(0, 1e18)
        if not self.linked.any():
            return slack
        # Ways by patients by leaders by followers.
        room = np.where(self.slopes > 0, room[:, :, None, :], room[::-1, :, None, :]) * self.linked
        lasts = np.where(room > 0, room / np.abs(self.slopes).clip(min=1e-9), 1e18).min(axis=3)
        eased = self.slopes * self._residuals.weights[self._residuals.places].T
        rate = (1 + ((room > 0) * eased).sum(axis=3)).clip(LEAST_RATE, 1)
        return np.minimum(slack / rate, slack + (1 - rate) * lasts)


def _common_codes(schema: Schema, rows: Codes, columns: list[int]) -> tuple[Ints, Ints]:
    """The commonest categories and blanks, as their columns and codes."""
    found = [np.empty((3, 0), np.int64)]
    for column in columns:
        values = rows[:, column]
        marked = values[values == schema.specs[column].levels] if schema.numeric[column] else values
        codes, counts = np.unique(marked, return_counts=True)
        found.append(np.stack([np.full(len(codes), column), codes, counts])[:, counts >= FEWEST_ROWS])
    which, codes, counts = np.hstack(found)
    kept = np.argsort(-counts, kind="stable")[:MOST_TERMS]
    return which[kept], codes[kept]


def _cliques(linked: NDArray[np.bool_]) -> Ints:
    """For each number, the first member of its group, in which all are linked to one another."""
    groups = np.arange(len(linked))
    for number in np.flatnonzero(linked.any(axis=1)).tolist():
        joinable = (first for first in np.unique(groups[:number]) if linked[number, groups == first].all())
        groups[number] = next(joinable, number)
    return groups
