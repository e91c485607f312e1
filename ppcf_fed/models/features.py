"""Rows as inputs to a model: each value is shared between the two knots on either side of it."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import model_validator

from ppcf_fed.data.schema import MAX_COLUMNS, MAX_DIGITS, Codes
from ppcf_fed.frozen import Floats, Frozen, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Features(Frozen):
    """Knots by column. A category or a blank sits on a knot of its own, and so is one-hot."""

    knots: dict[int, Ints]

    @model_validator(mode="after")
    def _knots_rise(self) -> Self:
        for column, knots in self.knots.items():
            if column < 0 or knots.ndim != 1 or not len(knots) or (np.diff(knots.astype(float)) <= 0).any():
                raise ValueError("each column's knots must rise")
            if column >= MAX_COLUMNS or knots[0] < 0 or knots[-1] > 4 * 10**MAX_DIGITS:
                raise ValueError("a knot lies outside any schema")
        return self

    @property
    def size(self) -> int:
        return sum(map(len, self.knots.values()))

    def place(self, codes: Codes) -> tuple[Ints, Ints, Floats]:
        """For each row and each of our columns: the knots on either side, and the upper one's share."""
        return self.place_values(self._columns, np.ascontiguousarray(codes[:, self._columns]))

    def place_values(self, columns: Ints, codes: Ints) -> tuple[Ints, Ints, Floats]:
        """As `place`, for any codes beside the columns that they belong to."""
        line, gaps, ends = self._line
        first, last, shift = ends[:, columns]
        points = np.minimum(np.maximum(codes, first), last) + shift
        lower = line.searchsorted(points, side="right") - 1
        beyond = points - line[lower]
        return lower, lower + (beyond > 0), beyond / gaps[lower]

    def of(self, codes: Codes) -> "csr_array":
        """A sparse matrix, whose product gives a row the same result in any batch, to the last bit."""
        from scipy.sparse import csr_array  # slow to import, and most explanations do without

        lower, upper, share = self.place(codes)
        shares, places = np.hstack([1 - share, share]), np.hstack([lower, upper])
        starts = np.arange(len(codes) + 1) * places.shape[1]
        return csr_array((shares.ravel(), places.ravel(), starts), shape=(len(codes), self.size))

    @cached_property
    def _columns(self) -> Ints:
        return np.array(list(self.knots), np.int64)

    @cached_property
    def _line(self) -> tuple[Ints, Ints, Ints]:
        """All columns' knots end to end, so that one search serves them all, and where each column lies."""
        ends, parts, reached = np.zeros((3, MAX_COLUMNS), np.int64), [], 0
        for column, knots in self.knots.items():
            ends[:, column] = knots[0], knots[-1], reached - knots[0]
            parts.append(knots - knots[0] + reached)
            reached = int(parts[-1][-1]) + 1
        line = np.concatenate(parts)
        return line, np.diff(line, append=reached), ends
