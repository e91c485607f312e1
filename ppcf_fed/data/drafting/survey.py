"""The only code of a draft that sees the cells. What it returns is differentially private.

A patient has one row here, and adds one to a single count of each column. What a cell counts towards
depends on that cell and on earlier results, never on another cell.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist

import numpy as np

from ppcf_fed.data.readers.cells import BLANKS, Identifier, any_number, fold, parse_cells, thousands_mark
from ppcf_fed.data.readers.dates import readings
from ppcf_fed.data.readers.sheet import Cells
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.privacy import noise

MAX_PLACES = 6
FEWEST = 2  # patients; a text that fewer have is not even counted
_CODE = re.compile(r"\d{5,}|(?=.*[a-z])(?=.*\d)[\w-]{3,}", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


class Kind(IntEnum):
    BLANK = 0
    TEXT = 1
    DATE = 2
    DOUBTFUL = 3  # such as 1,234, where the file's separator suggests the other decimal mark
    ZERO = 4
    WHOLE = 5  # followed by numbers of 1 to `MAX_PLACES` decimals


@dataclass(frozen=True)
class Noisy:
    counts: Floats
    texts: dict[str, float]  # only those that passed the threshold
    sigma: float


@dataclass(frozen=True)
class _Column:
    """Each distinct text, with how many patients have it, its kind, and its number or year."""

    texts: list[str]
    patients: Ints
    kinds: Ints
    values: Floats


class Survey:
    """Each question names its cost in Gaussian DP: one over its noise multiplier squared."""

    def __init__(self, cells: dict[str, Cells], decimal_mark: str, delta: float) -> None:
        self._cells, self._decimal_mark = cells, decimal_mark
        self._rows: Ints = np.arange(len(next(iter(cells.values())).which))
        self._columns: dict[str, _Column] = {}
        self._random = noise.secure_generator()
        self._sigmas = -NormalDist().inv_cdf(delta / len(cells))
        self._thresholded: set[str] = set()
        self.cost = 0.0

    def distinct_codes(self, name: str, cost: float) -> Noisy:
        """How many different ids the cells would be that look like one. One patient adds at most one."""
        codes = [t for t in map(fold, self._cells[name].texts) if _CODE.fullmatch(t) and not readings(t)]
        ids = parse_cells(codes, Identifier(), decimal_comma=False)[0]
        return self._noisy(np.array([len(np.unique(ids))]), {}, cost)

    def keep_one_row_each(self, patient_id: str) -> None:
        texts, which, _ = self._cells[patient_id]
        ids = parse_cells(texts, Identifier(), decimal_comma=False)[0][which]
        firsts = np.unique(ids, return_index=True)[1]
        self._rows = firsts[~np.isnan(ids[firsts])]

    def patients(self, cost: float) -> float:
        return float(self._noisy(np.array([len(self._rows)]), {}, cost).counts[0])

    def kinds(self, name: str, cost: float) -> Noisy:
        column = self._column(name)
        return self._noisy(np.bincount(column.kinds, column.patients, Kind.WHOLE + MAX_PLACES + 1), {}, cost)

    def values(self, name: str, cost: float, edges: Floats | None = None, *, dates: bool = False) -> Noisy:
        """The numbers, or dates' years, up to each edge from the one before; and the common other texts."""
        assert name not in self._thresholded, "δ covers one threshold for each column"
        self._thresholded.add(name)
        column = self._column(name)
        counts: Floats | Ints = np.zeros(0)
        binned = column.kinds == Kind.DATE if dates else (column.kinds >= Kind.DOUBTFUL) & (edges is not None)
        if edges is not None:
            bins = np.searchsorted(edges[1:-1], column.values[binned])
            counts = np.bincount(bins, column.patients[binned], len(edges) - 1)
        texts = Counter[str]()
        for at in np.flatnonzero(~binned & (column.kinds != Kind.BLANK)).tolist():
            # Spellings are counted apart: the commonest one would be a fact read without noise.
            texts[re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", column.texts[at])] += int(column.patients[at])
        return self._noisy(counts, {text: n for text, n in sorted(texts.items()) if n >= FEWEST}, cost)

    def draw_id(self) -> str:
        """A name for this draft, from a stream of its own, so that it shows nothing of the noise."""
        return noise.secure_generator().bytes(8).hex()

    def _noisy(self, counts: Floats | Ints, texts: dict[str, int], cost: float) -> Noisy:
        self.cost += cost
        sigma, exact = cost**-0.5, np.r_[counts, list(texts.values())].astype(np.int64) * noise.GRID
        variance = noise.share_variance(sigma, noise.GRID, members=1, colluding=0)
        noisy = (exact + noise.discrete_gaussian(self._random, variance, len(exact))) / noise.GRID
        threshold = FEWEST + self._sigmas * sigma
        common = {t: n for t, n in zip(texts, noisy[len(counts) :].tolist(), strict=True) if n > threshold}
        return Noisy(noisy[: len(counts)], common, sigma)

    def _column(self, name: str) -> _Column:
        if name not in self._columns:
            raw, which, _ = self._cells[name]
            texts = [" ".join(text.split()) for text in raw]
            kinds, values = np.array([_read(text, self._decimal_mark) for text in texts]).reshape(-1, 2).T
            places = sum(values.round(places) != values for places in range(MAX_PLACES))
            kinds = np.where(kinds == Kind.WHOLE, np.where(values == 0, Kind.ZERO, kinds + places), kinds)
            patients = np.bincount(which[self._rows], minlength=len(texts))
            self._columns[name] = _Column(texts, patients, kinds.astype(np.int64), values)
        return self._columns[name]


def _read(text: str, decimal_mark: str) -> tuple[int, float]:
    if len(text) <= 40 and _DIGIT.search(text):
        number = any_number(text)
        if (math.isnan(number) or 19e6 < number < 21e6) and (days := readings(fold(text))):
            return Kind.DATE, days[0].year
        if not math.isnan(number):
            return Kind.WHOLE if thousands_mark(text) in (None, decimal_mark) else Kind.DOUBTFUL, number
    # Among words, "None" and "-" may well be answers.
    blank = len(text) < 8 and (folded := fold(text)) in BLANKS and folded not in ("none", "-")
    return Kind.BLANK if blank else Kind.TEXT, math.nan
