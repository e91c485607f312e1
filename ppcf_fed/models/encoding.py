"""How one column's values are spread, and the cells in which the generator sees them."""

from functools import cached_property
from typing import Self

import numpy as np

from ppcf_fed.frozen import Floats, Frozen, Ints


class Density(Frozen):
    """A distribution over codes: a `mass` between each pair of `edges`.

    Between two edges, codes are weighted by their last digit, because people write down round numbers.
    """

    edges: Ints
    mass: Floats
    digits: Floats

    @classmethod
    def even(cls, size: int) -> Self:
        return cls(edges=np.array([0, size]), mass=np.ones(1), digits=np.ones(10))

    @cached_property
    def _digit_sums(self) -> Floats:
        return np.r_[0, np.cumsum(self.digits)]

    @cached_property
    def _cumulative(self) -> Floats:
        return np.r_[0, np.cumsum(self.mass)]

    def stretch(self, codes: Ints) -> Floats:
        """Positions on a line where each code is as wide as its last digit's weight."""
        return codes // 10 * self._digit_sums[-1] + self._digit_sums[codes % 10]

    def below(self, codes: Ints) -> Floats:
        return np.interp(self.stretch(codes), self.stretch(self.edges), self._cumulative)

    def between(self, edges: Ints) -> Floats:
        return np.diff(self.below(edges))

    def quantile(self, shares: Floats) -> Ints:
        stretched = np.interp(shares, self._cumulative, self.stretch(self.edges))
        tens, rest = np.divmod(stretched, self._digit_sums[-1])
        codes = tens.astype(np.int64) * 10 + np.searchsorted(self._digit_sums, rest, side="right") - 1
        return np.asarray(np.clip(codes, 0, self.edges[-1] - 1))

    def filled_quantile(self, shares: Floats, levels: int) -> Ints:
        """Codes at these ranks among the column's `levels` values, leaving out the blank."""
        filled = max(self.below(np.array([levels]))[0], 1e-9)
        return np.minimum(self.quantile(shares * filled), levels - 1)

    def reweighted(self, edges: Ints, mass: Floats) -> "Density":
        """The same shape between each pair of `edges`, with a new mass."""
        finer = np.union1d(self.edges, edges)
        parts = np.maximum(self.between(finer), 1e-12)
        parent = np.searchsorted(edges, finer[:-1], side="right") - 1
        parts *= (mass / np.bincount(parent, parts))[parent]
        return Density(edges=finer, mass=parts / parts.sum(), digits=self.digits)


class Cells(Frozen):
    """A column's cells: one for each category, or for each band of numbers, spike and blank."""

    edges: Ints
    density: Density

    @property
    def size(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def mass(self) -> Floats:
        return np.maximum(self.density.between(self.edges), 1e-12)

    @cached_property
    def are_values(self) -> bool:
        """Whether each cell is one code, as a category's is."""
        return bool(np.array_equal(self.edges, np.arange(len(self.edges))))

    def with_mass(self, mass: Floats) -> "Cells":
        return Cells(edges=self.edges, density=self.density.reweighted(self.edges, np.maximum(mass, 1e-9)))

    def encode(self, codes: Ints) -> Ints:
        return self.edges[1:-1].searchsorted(codes, side="right")

    def decode(self, cells: Ints, generator: np.random.Generator) -> Ints:
        """A code from each of these cells, drawn by the density."""
        return self.at(cells, generator.random(len(cells)))

    def at(self, cells: Ints, depths: Floats) -> Ints:
        """In each of these cells, the code that has this share of the cell's mass below it."""
        if self.are_values:
            return cells
        shares = self.density.below(self.edges)[cells] + depths * self.mass[cells]
        return np.clip(self.density.quantile(shares), self.edges[cells], self.edges[cells + 1] - 1)

    def shares_below(self, code: int) -> Floats:
        """The share of each cell's mass that lies below a code."""
        inside = (self.density.below(np.array([code])) - self.density.below(self.edges[:-1])) / self.mass
        return np.where(self.edges[1:] <= code, 1.0, inside.clip(0, 1))


Encoding = tuple[Cells, ...]


def offsets(encoding: Encoding) -> Ints:
    """Where each column's cells start when all are laid side by side, and where the last one's end."""
    return np.cumsum([0, *(cells.size for cells in encoding)])
