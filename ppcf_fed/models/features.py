"""Rows as inputs to a model: each value is shared between the two knots on either side of it."""

from typing import Self

import numpy as np
from pydantic import model_validator
from scipy.sparse import csr_array

from ppcf_fed.frozen import Frozen, Ints
from ppcf_fed.schema import Codes


class Features(Frozen):
    """Knots by column. A category or a blank sits on a knot of its own, and so is one-hot."""

    knots: dict[int, Ints]

    @model_validator(mode="after")
    def _knots_rise(self) -> Self:
        for column, knots in self.knots.items():
            if column < 0 or knots.ndim != 1 or not len(knots) or (np.diff(knots.astype(float)) <= 0).any():
                raise ValueError("each column's knots must rise")
        return self

    @property
    def size(self) -> int:
        return sum(map(len, self.knots.values()))

    def of(self, codes: Codes) -> csr_array:
        """A sparse matrix, whose product gives a row the same result in any batch, to the last bit."""
        places = np.empty((2 * len(self.knots), len(codes)), np.int32)
        shares = np.empty(places.shape)
        offset = 0
        for index, (column, knots) in enumerate(self.knots.items()):
            position = np.interp(codes[:, column], knots, np.arange(len(knots)))
            lower = position.astype(np.int32)
            places[2 * index] = offset + lower
            places[2 * index + 1] = offset + np.minimum(lower + 1, len(knots) - 1)
            shares[2 * index + 1] = position - lower
            shares[2 * index] = 1 - shares[2 * index + 1]
            offset += len(knots)
        starts = np.arange(len(codes) + 1) * len(places)
        return csr_array((shares.T.ravel(), places.T.ravel(), starts), shape=(len(codes), offset))
