"""Synthetic rows that keep every rule, from any generator.

Dropping the rows that break a rule would shift the marginals. So they are replaced from a reserve, in which
each row's chance is raked until the marginals are the generator's again: logit calibration, as in Deville
and Särndal, "Calibration estimators in survey sampling" (1992).
"""

from typing import Protocol

import numpy as np

from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.rules.mending import made_up, mend
from ppcf_fed.data.schema import Category, Codes, Column
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints

BATCH = (2_000, 25_000)  # the fewest and the most rows that are raked together
RESERVE = (0.5, 6.0)  # the least and the most, in batches
SPARE = 10  # rows in the reserve for each one that must be replaced
LEAST_KEPT = 0.3  # below this share, rows are mended before any is dropped
SWEEPS = 15
BANDS = 20  # of a number's marginal
HEAD_START = 7.0  # of the first draw, in log-odds: it is stratified, so it should change little


class Sampler(Protocol):
    """Any generator of rows."""

    def sample(self, count: int, generator: np.random.Generator, /) -> Codes:
        """So many rows, in no order."""


def draw_keeping(book: Rulebook, source: Sampler, count: int, random: np.random.Generator) -> Codes:
    """`count` rows like those of `source`, with the derived columns worked out and no rule broken."""
    if not book or not count:
        return source.sample(count, random)
    batches = []
    while count > 0:
        batches.append(_batch(book, source, int(np.clip(count, *BATCH)), random)[:count])
        count -= len(batches[-1])
    return np.concatenate(batches)


def _batch(book: Rulebook, source: Sampler, size: int, random: np.random.Generator) -> Codes:
    drawn = source.sample(size, random)
    first = book.derive(drawn)
    share = book.kept(first).mean()
    # A function of one column has no freedom to match a marginal of its own.
    raked = [c for c in range(drawn.shape[1]) if c not in book.declared and len(book.follows.get(c, ())) != 1]
    if share == 1 and (first[:, raked] == drawn[:, raked]).all():
        return first
    reserve = np.clip(SPARE * (1 - share) / max(share, LEAST_KEPT), *RESERVE)
    spares = book.derive(source.sample(int(reserve * size), random))
    pool = mend(book, np.r_[first, spares], first, LEAST_KEPT, random)
    kept = np.flatnonzero(book.kept(pool))
    if len(kept) < size / 100:  # the generator hardly knows the values that a rule needs
        pool = mend(book, pool, made_up(book, size, random), LEAST_KEPT, random)
        kept = np.flatnonzero(book.kept(pool))
    if not len(kept):
        worst = book.rules[book.broken(pool).sum(axis=0).argmax()].text
        raise InputError(f"No synthetic patient can be made to keep the rule {worst!r}. Loosen it.")
    pool = pool[kept]
    if len(kept) > size:
        cells = [_cells(book.specs[c], drawn[:, c], pool[:, c]) for c in raked]
        chances = rake(np.where(kept < size, HEAD_START, 0.0), cells, size)
        pool = pool[np.diff(np.floor(random.random() + np.cumsum(chances)), prepend=0) > 0]
    return random.permutation(pool)


def rake(log_odds: Floats, marginals: list[tuple[Ints, Floats]], size: int) -> Floats:
    """Each row's chance, such that `size` rows are expected, with the wanted share in each cell.

    A marginal is each row's cell and each cell's share. Cells that no row is in are left out.
    """
    log_odds = log_odds.copy()
    everyone = np.zeros(len(log_odds), np.int64), np.ones(1)
    for cells, shares in [everyone] * SWEEPS + marginals * SWEEPS + [everyone] * SWEEPS:
        chances = 1 / (1 + np.exp(-log_odds))
        expected, slopes = (np.bincount(cells, part, len(shares)) for part in (chances, chances - chances**2))
        wanted = size * shares / max(shares[expected > 0].sum(), 1e-12)
        log_odds += np.clip((wanted - expected) / (slopes + 1), -1, 1)[cells]  # a damped Newton step
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def _cells(spec: Column, drawn: Ints, pool: Ints) -> tuple[Ints, Floats]:
    """The cell of each code in the pool, and the share of the drawn codes in each."""
    if isinstance(spec, Category):
        cuts = np.arange(1, spec.levels + 1)
    else:
        values = np.unique(np.quantile(pool, np.linspace(0, 1, BANDS + 1), method="nearest"))
        # Halfway to the next value that the pool has, so a value that rules forbid counts as its neighbour.
        present = np.unique(pool)
        above = present[np.minimum(present.searchsorted(values, side="right"), len(present) - 1)]
        cuts = np.union1d((values + above) // 2 + 1, [spec.levels])
    shares = np.bincount(cuts.searchsorted(drawn, side="right"), minlength=len(cuts) + 1) / len(drawn)
    return cuts.searchsorted(pool, side="right"), shares
