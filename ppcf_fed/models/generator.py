"""The trained generator, as the output of its network at every latent code and outcome.

That makes it a mixture in which each component draws its columns independently. So its tables, a
row's likelihood and its rows given any category are all exact, and need only NumPy.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats, Frozen, Ints
from ppcf_fed.models.encoding import Encoding, offsets
from ppcf_fed.models.tables import Axis


class Generator(Frozen):
    encoding: Encoding
    weights: Floats  # one for each component
    probabilities: Floats  # components by all columns' cells

    @cached_property
    def _by_column(self) -> list[Floats]:
        return np.split(self.probabilities, offsets(self.encoding)[1:-1], axis=1)

    @cached_property
    def _log_lifts(self) -> list[Floats]:
        """By column, cell and component: how much likelier the component makes the cell."""
        floored = (np.maximum(chances, 1e-30) for chances in self._by_column)
        return [np.log(chances / (self.weights @ chances)).T.copy() for chances in floored]

    def given(self, categories: Mapping[int, int]) -> "Generator":
        """The generator of rows that have these categories, by column."""
        weights, by_column = self.weights, list(self._by_column)
        for column, category in categories.items():
            weights = weights * by_column[column][:, category]
            by_column[column] = np.zeros_like(by_column[column])
            by_column[column][:, category] = 1
        return Generator(
            encoding=self.encoding, weights=weights / weights.sum(), probabilities=np.hstack(by_column)
        )

    def draw(self, count: int, generator: np.random.Generator) -> tuple[Ints, Codes]:
        """Rows and the component of each. Draws are stratified, which keeps sampling noise small."""
        evenly = (np.arange(count) + generator.random()) / max(count, 1)
        components = np.searchsorted(np.cumsum(self.weights)[:-1], evenly * self.weights.sum(), side="right")
        sizes = np.bincount(components, minlength=len(self.weights))
        firsts = (np.cumsum(sizes) - sizes)[components]
        columns = []
        for cells, chances in zip(self.encoding, self._by_column, strict=True):
            turn = np.argsort(components + generator.random(count)) - firsts
            shares = (turn + generator.random(count)) / sizes[components]
            # Component c's cells tile the interval from c to c + 1, so one search serves all components.
            cumulative = np.cumsum(chances, axis=1)
            tiling = cumulative / cumulative[:, -1:] + np.arange(len(sizes))[:, None]
            found = np.searchsorted(tiling.ravel(), components + shares, side="right")
            columns.append(
                cells.decode(np.clip(found - components * cells.size, 0, cells.size - 1), generator)
            )
        order = generator.permutation(count)
        return components[order], np.array(columns)[:, order].T

    def sample(self, count: int, generator: np.random.Generator) -> Codes:
        return self.draw(count, generator)[1]

    def table(self, axes: tuple[Axis, ...]) -> Floats:
        """The share of rows in each cell of a table of distinct columns, flattened."""
        sides = [self._by_column[axis.column] @ grouping(self.encoding, axis) for axis in axes]
        joint = self.weights[:, None]
        for side in sides[:-1]:
            joint = (joint[:, :, None] * side[:, None, :]).reshape(len(side), -1)
        return (joint.T @ sides[-1]).ravel()

    def log_affinity(self, codes: Codes, columns: list[int]) -> Floats:
        """How much likelier each row's values are together than if the columns were independent."""
        joint = np.tile(np.log(np.maximum(self.weights, 1e-30)), (len(codes), 1))
        for column in columns:
            joint += self._log_lifts[column][self.encoding[column].encode(codes[:, column])]
        peak = joint.max(axis=1, keepdims=True)
        return np.asarray(np.log(np.exp(joint - peak).sum(axis=1)) + peak[:, 0])


def grouping(encoding: Encoding, axis: Axis) -> Floats:
    """The matrix that adds a column's cells up into the groups of an axis that is cut between cells."""
    groups = np.equal.outer(axis.place(encoding[axis.column].edges[:-1]), np.arange(axis.size)).astype(float)
    return groups - axis.centred / axis.size
