"""The only code of a draft that sees the cells. What it returns is differentially private.

A patient has one row here, and adds one to a single count of each question. What a cell counts towards
depends on that row and on earlier results, never on another patient's cell.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ppcf_fed.data.drafting.kinds import KINDS, Kind, Reading, read, shown_mark
from ppcf_fed.data.readers.cells import fold, spelling, thousands_mark, unit_key
from ppcf_fed.data.readers.dates import readings
from ppcf_fed.data.readers.ids import distinct_codes
from ppcf_fed.data.readers.patients import row_hashes
from ppcf_fed.data.readers.sheet import Cells
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.privacy import noise

FEWEST = 2  # patients; a text that fewer have is not even counted
RESIDUES = 11  # a prime, so that round numbers spread over them
# Shares of a column's δ: for its own texts, and for each further list (one of units, three of prefixes).
MAIN_LIST, FURTHER_LIST = 1 / 2, 1 / 8


@dataclass(frozen=True)
class Noisy:
    """The reply to one question."""

    counts: Floats
    texts: dict[str, float]  # only those that passed the threshold
    sigma: float


@dataclass(frozen=True)
class Shape:
    """How earlier replies say that a column is to be read. With no `edges`, as texts."""

    edges: Floats | None = None
    places: int = 0
    dates: bool = False
    unit: str = ""
    decimal_mark: str | None = None  # only if numbers such as 1,234 are common


AS_TEXT = Shape()


@dataclass(frozen=True)
class _Column:
    """Each distinct text, with how many patients have it and how it reads."""

    texts: list[str]
    patients: Ints
    readings: list[Reading]

    @cached_property
    def kinds(self) -> Ints:
        return np.array([reading.kind for reading in self.readings], np.int64)

    def numbers(self, shape: Shape) -> Floats:
        """Each text's number or year, or NaN where the shape takes it for text."""
        return np.array([_number(reading, shape) for reading in self.readings], float)

    def filled(self, among: Iterable[bool] | None = None) -> Iterator[tuple[str, int]]:
        """The texts that are not blank, with their patients."""
        chosen = (self.kinds != Kind.BLANK) & (True if among is None else np.asarray(among))
        return ((self.texts[at], int(self.patients[at])) for at in np.flatnonzero(chosen).tolist())


class Survey:
    """Each question names its cost in Gaussian DP: one over its noise multiplier squared."""

    def __init__(self, cells: dict[str, Cells], decimal_mark: str, delta: float) -> None:
        self._cells, self.decimal_mark = cells, decimal_mark
        self._rows: Ints = np.arange(len(next(iter(cells.values())).which))
        self._columns: dict[str, _Column] = {}
        self._random = noise.secure_generator()
        self._delta_each = delta / len(cells)
        self._delta_shares = dict.fromkeys(cells, 0.0)
        self._returning = 0
        self.cost = 0.0

    def distinct_codes(self, name: str, cost: float) -> Noisy:
        """How many different ids the cells would be that look like one."""
        return self._noisy(np.array([distinct_codes(self._cells[name])]), {}, cost)

    def keep_one_row_each(self, ids: Floats, visits: str) -> None:
        """From here on, count one row of each patient. Under `all` their own id picks it.

        A row with no id is nobody's.
        """
        order = np.argsort(ids, kind="stable")[: np.count_nonzero(~np.isnan(ids))]
        patients, starts, counts = np.unique(ids[order], return_index=True, return_counts=True)
        lots = (row_hashes(patients[:, None].astype(np.uint64), 0) >> 1).astype(np.int64)
        places = {"first": np.zeros_like(counts), "last": counts - 1, "all": lots % counts}
        self._rows = order[starts + places[visits]]
        self._returning = int(np.count_nonzero(counts > 1))

    def patients(self, cost: float) -> float:
        """How many patients there are."""
        return float(self._noisy(np.array([len(self._rows)]), {}, cost).counts[0])

    def returning(self, cost: float) -> Noisy:
        """How many patients have several rows."""
        return self._noisy(np.array([self._returning]), {}, cost)

    def kinds(self, name: str, cost: float) -> Noisy:
        """The cells of each `Kind`, and after them those of each kind of number that have a unit."""
        column = self._column(name)
        shift = KINDS - Kind.BOUND
        bins = column.kinds + shift * np.array([bool(reading.unit) for reading in column.readings], np.int64)
        return self._noisy(np.bincount(bins, column.patients, KINDS + shift), {}, cost)

    def units(self, name: str, cost: float) -> Noisy:
        """The common units."""
        column = self._column(name)
        pairs = zip(column.readings, column.patients.tolist(), strict=True)
        return self._listed(name, FURTHER_LIST, ((r.unit, n) for r, n in pairs if r.unit), cost)

    def marks(self, name: str, cost: float) -> Noisy:
        """The numbers that show the point as their decimal mark, the comma, or three digits and neither."""
        column = self._column(name)
        shown = np.array([shown_mark(reading) for reading in column.readings], object)
        return self._noisy(
            np.array([column.patients[shown == m].sum() for m in (".", ",", "whole")]), {}, cost
        )

    def values(self, name: str, cost: float, shape: Shape = AS_TEXT) -> Noisy:
        """The numbers, or dates' years, up to each edge from the one before; and the common other texts."""
        column = self._column(name)
        numbers = column.numbers(shape)
        counts = np.zeros(0) if shape.edges is None else _binned(numbers, column.patients, shape.edges)
        # Spellings are counted apart: the commonest one would be a fact read without noise.
        texts = ((re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", t), n) for t, n in column.filled(np.isnan(numbers)))
        return self._listed(name, MAIN_LIST, texts, cost, counts)

    def codes(self, name: str, cost: float) -> Noisy:
        """The common texts as they are written, since 250.0 and 250 are two codes."""
        return self._listed(name, MAIN_LIST, self._column(name).filled(), cost)

    def prefixes(
        self, name: str, cost: float, length: int, codes: Collection[str], longer: Sequence[str]
    ) -> Noisy:
        """The common starts of the codes that are not found yet, whole or by a `longer` prefix."""
        rest = ((f"{text.upper()}.", n) for text, n in self._column(name).filled() if text not in codes)
        starts = ((code[:length], n) for code, n in rest if not code.startswith(tuple(longer)))
        return self._listed(name, FURTHER_LIST, starts, cost)

    def residues(self, name: str, cost: float, shape: Shape) -> Noisy:
        """The numbers but 0, by their digits modulo `RESIDUES`. Only a few values fill these unevenly."""
        column = self._column(name)
        steps = np.rint(np.nan_to_num(column.numbers(shape)) * 10**shape.places)
        residues = (steps[steps != 0] % RESIDUES).astype(np.int64)
        return self._noisy(np.bincount(residues, column.patients[steps != 0], RESIDUES), {}, cost)

    def exactly(self, name: str, cost: float, shape: Shape, candidates: Floats) -> Noisy:
        """The patients with each of some ascending numbers, and last those with any other number."""
        column = self._column(name)
        numbers = column.numbers(shape).round(shape.places)
        bins = np.where(np.isin(numbers, candidates), np.searchsorted(candidates, numbers), len(candidates))
        known = ~np.isnan(numbers)
        return self._noisy(np.bincount(bins[known], column.patients[known], len(candidates) + 1), {}, cost)

    def date_orders(self, name: str, cost: float) -> Noisy:
        """The dates that can only be read with the day first, and those only with the month first."""
        column = self._column(name)
        day, month = (~np.isnan(_days(column, order)) for order in ("day-first", "month-first"))
        return self._noisy(
            np.array([column.patients[only].sum() for only in (day & ~month, month & ~day)]), {}, cost
        )

    def days(self, orders: dict[str, str | None], edges: Floats, cost: float) -> Noisy:
        """The days from a patient's date in one column to that in another, each read in its order."""
        start, end = (
            self._by_patient(name, _days(self._column(name), order)) for name, order in orders.items()
        )
        return self._noisy(_binned(end - start, np.ones(len(start), np.int64), edges), {}, cost)

    def bmi_factors(self, shapes: dict[str, Shape], factors: list[float], cost: float) -> Noisy:
        """The indices that weight and height give by each factor, and last those that they do not give."""
        index, weight, height = (self._by_patient(n, self._column(n).numbers(s)) for n, s in shapes.items())
        with np.errstate(all="ignore"):
            fits = np.abs(np.outer(weight / height**2 / index, factors) - 1) < 0.03
        first = np.c_[fits, np.ones(len(fits), bool)].argmax(axis=1)
        return self._noisy(np.bincount(first[~np.isnan(index)], minlength=len(factors) + 1), {}, cost)

    def against_outcome(
        self, name: str, shape: Shape, split: float, target: str, outcome: str, cost: float
    ) -> Noisy:
        """Those up to the split without and with the outcome, and then those above it."""
        numbers = self._by_patient(name, self._column(name).numbers(shape))
        has_it = np.array([spelling(text) == spelling(outcome) for text in self._column(target).texts], float)
        bins = 2 * (numbers > split) + self._by_patient(target, has_it).astype(np.int64)
        return self._noisy(np.bincount(bins[~np.isnan(numbers)], minlength=4), {}, cost)

    def draw_id(self) -> str:
        """A name for this draft, from a stream of its own, so that it shows nothing of the noise."""
        return noise.secure_generator().bytes(8).hex()

    def _by_patient(self, name: str, by_text: Floats) -> Floats:
        return by_text[self._cells[name].which[self._rows]]

    def _listed(
        self,
        name: str,
        share: float,
        texts: Iterable[tuple[str, int]],
        cost: float,
        counts: Floats | None = None,
    ) -> Noisy:
        """With the texts that pass a threshold, as `FEWEST` patients do with that `share` of δ."""
        self._delta_shares[name] += share
        assert self._delta_shares[name] <= 1, "δ does not cover this threshold"
        patients = Counter[str]()
        for text, count in texts:
            patients[text] += count
        counted = {text: count for text, count in sorted(patients.items()) if count >= FEWEST}
        sigmas = -NormalDist().inv_cdf(share * self._delta_each)
        return self._noisy(np.zeros(0) if counts is None else counts, counted, cost, sigmas)

    def _noisy(
        self, counts: Floats | Ints, texts: dict[str, int], cost: float, sigmas: float = math.inf
    ) -> Noisy:
        self.cost += cost
        sigma, exact = cost**-0.5, np.r_[counts, list(texts.values())].astype(np.int64) * noise.GRID
        variance = noise.share_variance(sigma, noise.GRID, members=1, colluding=0)
        noisy = (exact + noise.discrete_gaussian(self._random, variance, len(exact))) / noise.GRID
        threshold = FEWEST + sigmas * sigma
        common = {t: n for t, n in zip(texts, noisy[len(counts) :].tolist(), strict=True) if n > threshold}
        return Noisy(noisy[: len(counts)], common, sigma)

    def _column(self, name: str) -> _Column:
        if name not in self._columns:
            raw, which, _ = self._cells[name]
            texts = [" ".join(text.split()) for text in raw]
            patients = np.bincount(which[self._rows], minlength=len(texts))
            self._columns[name] = _Column(texts, patients, [read(text, self.decimal_mark) for text in texts])
        return self._columns[name]


def _number(reading: Reading, shape: Shape) -> float:
    if shape.edges is None or shape.dates != (reading.kind == Kind.DATE):
        return math.nan
    if reading.unit and unit_key(reading.unit) != unit_key(shape.unit):
        return math.nan
    grouped = shape.decimal_mark and thousands_mark(reading.digits) not in (None, shape.decimal_mark)
    number = round(1000 * reading.number) if grouped else reading.number
    return round(number + reading.side / 10**shape.places, shape.places) if reading.side else number


def _days(column: _Column, order: str | None) -> Floats:
    meanings = (set(readings(fold(text[:40]), order)) for text in column.texts)
    return np.array([days.pop().toordinal() if len(days) == 1 else np.nan for days in meanings], float)


def _binned(numbers: Floats, patients: Ints, edges: Floats) -> Floats:
    known = ~np.isnan(numbers)
    bins = np.searchsorted(edges[1:-1], numbers[known])
    return np.bincount(bins, patients[known], len(edges) - 1).astype(float)
