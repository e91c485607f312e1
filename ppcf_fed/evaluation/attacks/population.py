"""What an adversary knows of the population: some rows, and the scales that follow from them."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.frozen import Floats, Ints

COMMON_CATEGORIES = 100  # in a column; the rarer ones count as one
SWAPPED = 0.25  # of a made-up row's values come from a second row


class Population:
    def __init__(self, schema: Schema, rows: Codes) -> None:
        self.schema, self.rows = schema, rows
        self.numeric, self.blanks = schema.numeric, schema.levels
        filled = [self.filled(column) for column in range(len(schema.specs))]
        self._centres = np.array([np.median(values) for values in filled])
        self.spreads = np.array([max(values.std(), 1) for values in filled])
        self._common = {
            column: np.argsort(-np.bincount(filled[column]), kind="stable")[:COMMON_CATEGORIES]
            for column in np.flatnonzero(~self.numeric).tolist()
        }

    def filled(self, column: int) -> Ints:
        values = self.rows[:, column]
        values = values[values < self.blanks[column]]
        return values if len(values) else np.zeros(1, np.int64)

    def column(self, codes: Codes | Floats, column: int) -> Floats:
        """A number in standard deviations, or a category one-hot, and then whether it is blank."""
        values = codes[:, [column]]
        blank = values == self.blanks[column]
        if self.numeric[column]:
            inputs = np.where(blank, 0, (values - self._centres[column]) / self.spreads[column])
        else:
            inputs = values == self._common[column]
        return np.asarray(np.c_[inputs, blank] if self.schema.specs[column].missing else inputs, float)

    def inputs(self, codes: Codes | Floats) -> Floats:
        return np.hstack([self.column(codes, column) for column in self.schema.predictors])

    def points(self, codes: Codes, columns: list[int] | None = None) -> Floats:
        """Places at which, in L1, another category is as far off as one standard deviation of a number."""
        columns = self.schema.predictors if columns is None else columns
        return np.hstack([self.column(codes, c) / (1 if self.numeric[c] else 2) for c in columns])

    def distance(self, own: Codes, new: Codes) -> Floats:
        return np.abs(self.points(own) - self.points(new)).sum(axis=1)

    def nearest(
        self, rows: Codes, among: Codes, k: int, columns: list[int] | None = None
    ) -> tuple[Floats, Ints]:
        """For each row, the distances and positions of its k nearest, or of all if there are fewer."""
        if not len(rows) or not len(among):
            return np.empty((len(rows), min(k, len(among)))), np.empty(
                (len(rows), min(k, len(among))), np.int64
            )
        index = NearestNeighbors(n_neighbors=min(k, len(among)), metric="manhattan", algorithm="brute")
        return index.fit(self.points(among, columns)).kneighbors(self.points(rows, columns))

    def draw(self, count: int, random: np.random.Generator) -> Codes:
        """The known rows in a random order, and once they run out, rows made up from pairs of them."""
        own, other = self.rows[random.integers(len(self.rows), size=(2, max(0, count - len(self.rows))))]
        made_up = np.where(random.random(own.shape) < SWAPPED, other, own)
        return np.r_[random.permutation(self.rows)[:count], made_up]
