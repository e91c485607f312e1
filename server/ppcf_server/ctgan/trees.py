"""Decision trees that foretell a column from those before it, grown on synthetic rows for free."""

import numpy as np
from scipy.special import xlogy

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.tables import Axis, Tree


class TreeGrower:
    """Best-first trees (Friedman, Hastie and Tibshirani 2000) over a fixed set of two-way splits."""

    def __init__(self, splits: list[Axis], rows: Codes) -> None:
        self._splits, self._columns = splits, np.array([split.column for split in splits])
        self._sides = np.array([split.place_rows(rows) for split in splits], np.float32).T.copy()

    def grow(
        self, chances: Floats, columns: list[int], leaves: int, least_share: float
    ) -> tuple[Tree | None, float]:
        """A tree over `columns` for rows with these chances of the classes, and its information in nats."""
        allowed = np.flatnonzero(np.isin(self._columns, columns))
        if not len(allowed):
            return None, 0.0
        sides, chances = self._sides[:, allowed], (chances / len(chances)).astype(np.float32)
        members: list[Ints] = [np.arange(len(chances))]
        totals, moved = [chances.sum(axis=0, dtype=float)], [(sides.T @ chances).astype(float)]
        gains = [_gains(totals[0], moved[0], least_share)]
        chosen, parents, information = [], [], 0.0
        while len(members) < leaves:
            leaf, split = np.unravel_index(np.argmax(gains), (len(gains), len(allowed)))
            if gains[leaf][split] < 1e-4:
                break
            information += gains[leaf][split]
            chosen.append(self._splits[allowed[split]])
            parents.append(leaf)
            moves = sides[members[leaf], split] > 0
            members.append(members[leaf][moves])
            members[leaf] = members[leaf][~moves]
            totals.append(moved[leaf][split])
            totals[leaf] = totals[leaf] - totals[-1]
            # Only the smaller half is counted, and the other is what is left.
            smaller = min(members[leaf], members[-1], key=len)
            counted = (sides[smaller].T @ chances[smaller]).astype(float)
            moved.append(counted if smaller is members[-1] else moved[leaf] - counted)
            moved[leaf] = moved[leaf] - moved[-1]
            gains.append(_gains(totals[-1], moved[-1], least_share))
            gains[leaf] = _gains(totals[leaf], moved[leaf], least_share)
        return (Tree(axes=chosen, parents=np.array(parents)) if chosen else None), float(information)


def _gains(total: Floats, moved: Floats, least_share: float) -> Floats:
    """The entropy that each split saves, or none if it would leave too few rows on a side."""
    stayed = total - moved
    enough = np.minimum(moved.sum(axis=1), stayed.sum(axis=1)) >= least_share
    return np.where(enough, _entropy(total) - _entropy(moved) - _entropy(stayed), 0)


def _entropy(masses: Floats) -> Floats:
    """n H = n log n - Σ n_i log n_i, along the last axis."""
    masses = np.maximum(masses, 0)
    totals = masses.sum(axis=-1)
    return np.asarray(xlogy(totals, totals) - xlogy(masses, masses).sum(axis=-1))
