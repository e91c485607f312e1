"""An outside synthesizer as a release stores it: the rows of cells that it gave, and none of its code."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Frozen, Shorts
from ppcf_fed.models.encoding import Cells, Encoding, offsets
from ppcf_fed.models.generator import Condition


class Pool(Frozen):
    encoding: Encoding
    cells: Shorts  # rows by columns

    def given(self, conditions: Mapping[int, Condition]) -> "Pool":
        """The pool of rows that have these codes, or lie in these ranges of codes, by column."""
        encoding, chances = list(self.encoding), np.ones(len(self.cells))
        for column, wanted in conditions.items():
            (first, last), cells = np.resize(wanted, 2), encoding[column]
            chances *= (cells.shares_below(last + 1) - cells.shares_below(first))[self.cells[:, column]]
            encoding[column] = Cells(edges=cells.edges.clip(first, last + 1), density=cells.density)
        if not chances.any():
            raise InputError("where: no synthetic patient has these values. Ask for others.")
        # A row whose band is partly in the range is kept as often as its value would be.
        kept = np.diff(np.floor(0.5 + np.cumsum(chances / chances.max())), prepend=0) > 0
        return Pool(encoding=tuple(encoding), cells=self.cells[kept])

    def sample(self, count: int, generator: np.random.Generator) -> Codes:
        """No row of cells is repeated until all are used. Numbers are drawn anew within their bands."""
        chosen = self.cells[np.resize(generator.permutation(len(self.cells)), count)].astype(np.int64)
        columns = zip(self.encoding, chosen.T, strict=True)
        return np.array([cells.decode(column, generator) for cells, column in columns]).T

    def log_affinity(self, codes: Codes, columns: list[int]) -> Floats:
        """The pairs' pointwise mutual information, weighted to count as many pairs as a tree has."""
        starts = offsets(self.encoding)
        places = np.array([starts[c] + self.encoding[c].encode(codes[:, c]) for c in columns]).T
        total = np.zeros(len(codes))
        for position in range(1, len(columns)):
            total += self._information[places[:, position, None], places[:, :position]].sum(axis=1)
        return total * 2 / len(columns)

    @cached_property
    def _information(self) -> Floats:
        """log((n_ab + 1) / (n_a n_b / n + 1)) for each pair of cells."""
        from scipy.sparse import csr_array  # slow to import, and predictions do without

        places = self.cells + offsets(self.encoding)[:-1]
        starts = np.arange(len(places) + 1) * places.shape[1]
        shape = len(places), offsets(self.encoding)[-1]
        one_hot = csr_array((np.ones(places.size), places.ravel(), starts), shape=shape)
        together = (one_hot.T @ one_hot).toarray()
        return np.log((together + 1) / (np.outer(together.diagonal(), together.diagonal()) / len(places) + 1))
