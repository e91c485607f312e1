"""A column that follows from one other by a table, such as a code's name, and learning that table."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import entr, softmax

from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.rule import spelled
from ppcf_fed.data.schema import MAX_DIGITS, Category, Lookup
from ppcf_fed.federation.tallies import Digit, Slots, Tally
from ppcf_fed.frozen import Floats, Ints
from ppcf_server.discovery.candidate import LIKELY, LOOKUP, SLIPS, Background, Candidate, Evidence, Reading

MOST_CANDIDATES = 8
MOST_NUMBERS = 30  # values of a number that is a key
BANDS = 24  # in which a wide number is compared with a key
# Of a column's entropy, by its key, in the synthetic rows. With less noise, more may be tried.
LEAST_EXPLAINED = {0.001: 0.12, 0.003: 0.3}
PAIRED = 0.5  # added to that where a wide number has about as many common values as the key has
WIDEST, BASE = 250, 61  # a column of more codes is learned by digits; a prime, as round values are common
# A key's real share of the rows may be these times its synthetic one, with these chances.
FACTORS, FACTOR_CHANCES = np.array([0.05, 0.4, 1, 1.5]), np.array([0.1, 0.2, 0.5, 0.2])
SURE = 0.999
MOST_WRONG = 0.01  # the expected share of rows whose key gets a wrong value
SECOND_SIGMAS = 4.5  # at which a second value for a key is not noise


def propose_lookups(background: Background) -> Iterator[Candidate]:
    """For each column, the key that tells most of it (Theil's uncertainty coefficient)."""
    specs = background.schema.specs
    cells = {
        column: _cells(background.codes[:, column], specs[column].levels) for column in background.columns
    }
    entropies = {column: _entropy(cells[column]) for column in cells}
    keys = [c for c in cells if specs[c].levels <= (MOST_NUMBERS, math.inf)[isinstance(specs[c], Category)]]
    best: dict[int, tuple[float, int]] = {}
    for column in background.free:
        piles = _piles(background.codes[:, column]) if specs[column].levels > WIDEST else 0
        for key in keys:
            # A function has no more entropy than its argument. Of two equals, the later one follows.
            room = entropies[key] * (1.08 if key < column else 0.92) - entropies[column]
            circular = column in (key, *background.schema.rulebook.follows.get(key, ()))
            if not circular and room >= 0 and entropies[column] > 0.02:
                joint = _entropy(cells[key] * (cells[column].max() + 1) + cells[column])
                explained = 1 - (joint - entropies[key]) / entropies[column]
                # A generator can miss how two long lists go together, and still show that they are as long.
                explained += PAIRED * (max(8, 0.5 * specs[key].levels) <= piles <= 1.2 * specs[key].levels)
                best[column] = max(best.get(column, (0.0, key)), (explained, key))
    for column, (explained, key) in sorted(best.items(), key=lambda item: -item[1][0])[:MOST_CANDIDATES]:
        if explained >= np.interp(background.sigma, list(LEAST_EXPLAINED), list(LEAST_EXPLAINED.values())):
            yield LearnedLookup(background, column, key)


def _piles(codes: Ints) -> int:
    """The number of common values, if they hold much of the column."""
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    common = shares[shares >= 0.01]
    return len(common) if common.sum() > 0.4 else 0


def _cells(codes: Ints, levels: int) -> Ints:
    values, cells = np.unique(codes, return_inverse=True)
    if levels <= Lookup.MOST_KEYS and len(values) <= 10 * BANDS:
        return cells
    return np.unique(np.quantile(codes, np.arange(1, BANDS) / BANDS)).searchsorted(codes)


def _entropy(cells: Ints) -> float:
    """With the correction of Miller and Madow, without which a long list would seem to explain anything."""
    counts = np.bincount(cells)
    return float(entr(counts / len(cells)).sum() + (np.count_nonzero(counts) - 1) / (2 * len(cells)))


class LearnedLookup(Candidate):
    """Keys whose value is in doubt are counted by value. For the others, only breaches are counted.

    So the rows of settled keys soon cost nothing. A `declared` lookup is never refuted.
    """

    def __init__(self, background: Background, column: int, key: int, *, declared: bool = False) -> None:
        self.precedence = (LOOKUP, column)
        self.column, self._key, self._background, self._declared = column, key, background, declared
        self._spec, self._key_spec = background.schema.specs[column], background.schema.specs[key]
        size, keys = self._spec.levels + self._spec.missing, self._key_spec.levels
        self._side = Digit(column=key, base=keys + 1)
        base = size if size <= WIDEST else BASE
        units = [BASE**place for place in range(MAX_DIGITS) if not place or base * BASE ** (place - 1) < size]
        self._digits = [Digit(column=column, unit=unit, base=base) for unit in units]
        self._one_to_one = len(self._digits) == 1 and self._spec.levels == keys == size > 2
        own = self._side.of(background.codes)
        self._shares = np.maximum(np.bincount(own, minlength=keys + 1)[:keys], 0.5) / len(own)
        self._priors = [self._prior(own, digit) for digit in self._digits]
        # By digit, key and value: the sum of the readings over their variances, and of the precisions.
        self._totals, self._precisions = ([np.zeros_like(prior) for prior in self._priors] for _ in range(2))
        self._chances = self._posterior()
        self._settled = [np.zeros(keys, bool) for _ in self._digits]
        mass = np.unique(background.codes[:, column], return_counts=True)[1] / len(own)
        self._evidence = Evidence(float(1 - mass @ mass), LIKELY)

    def _prior(self, keys: Ints, digit: Digit) -> Floats:
        counts = np.zeros((self._side.base, digit.base))
        np.add.at(counts, (keys, digit.of(self._background.codes)), 1)
        overall = (counts.sum(axis=0) + 1) / (counts.sum() + digit.base)
        given = (counts + 3 * overall) / (counts.sum(axis=1, keepdims=True) + 3)
        return np.asarray(np.log(0.9 * given + 0.1 * overall)[:-1])

    def tallies(self) -> list[Tally]:
        tallies: list[Tally] = []
        for digit, chances, settled in zip(self._digits, self._chances, self._settled, strict=True):
            slots = np.full((self._side.base, digit.base), -1)
            slots[:-1][settled] = 0
            slots[np.flatnonzero(settled), chances[settled].argmax(axis=1)] = -1
            slots[:-1][~settled] = 1 + np.arange((~settled).sum() * digit.base).reshape(-1, digit.base)
            tallies.append(Slots(sides=(self._side, digit), slots=slots))
        return tallies

    def survives(self, readings: list[Reading]) -> bool:
        if self._shares[self._settled[0]].sum() > 0.5 * self._shares.sum():
            self._evidence = self._evidence.plus(readings[0].shares[0], readings[0].sigma)
        seconds = 0.0
        for at, (shares, sigma) in enumerate(readings):
            table, unsettled = shares[1:].reshape(-1, self._digits[at].base), ~self._settled[at]
            self._totals[at][unsettled] += table / sigma**2
            self._precisions[at][unsettled] += 1 / sigma**2
            others = np.sort(table, axis=1)[:, :-1]
            seconds = max(seconds, others[others > SECOND_SIGMAS * sigma].sum())
        self._chances = self._posterior()
        for settled, chances in zip(self._settled, self._chances, strict=True):
            settled |= chances.max(axis=1) > SURE
        return self._declared or not (seconds > SLIPS or self._evidence.refutes)

    def _posterior(self) -> list[Floats]:
        """By digit: for each key, the chance that all of its rows have each of the digit's values."""
        shares, chances = np.outer(FACTORS, self._shares)[:, :, None], []
        for prior, totals, precisions in zip(self._priors, self._totals, self._precisions, strict=True):
            log_ratios = shares * totals - shares**2 * precisions / 2  # against a cell's being empty
            joint = softmax(prior + log_ratios + np.log(FACTOR_CHANCES)[:, None, None], axis=(0, 2))
            chances.append(joint.sum(axis=0))
        guesses = chances[0].argmax(axis=1)
        if self._one_to_one and len(set(guesses)) > 0.7 * len(guesses):
            for _ in range(
                30
            ):  # Sinkhorn's scaling, so that a value which one key has is unlikely for another
                chances[0] = chances[0] / np.maximum(chances[0].sum(axis=0), 0.01)
                chances[0] = chances[0] / chances[0].sum(axis=1, keepdims=True)
        return chances

    def verdict(self) -> Found | None:
        if self._declared or not self._evidence.confirms:
            return None
        doubts = 1 - np.prod([chances.max(axis=1) for chances in self._chances], axis=0)
        surest = np.argsort(doubts, kind="stable")
        known = surest[(np.cumsum((doubts * self._shares)[surest]) <= MOST_WRONG) & (doubts[surest] < 0.5)]
        values = self.values(np.sort(known))
        if len(set(values.values())) < 2:
            return None
        title, key = map(self._background.title, (self.column, self._key))
        partly = f", for {len(values)} of its {len(doubts)} values" * (len(values) < len(doubts))
        names = self._background.schema.names
        lookup = Lookup(column=names[self._key], values=values)
        return Found(words=f"{title} follows from {key}{partly}.", column=names[self.column], lookup=lookup)

    def values(self, keys: Ints | None = None) -> dict[str, str]:
        """The likeliest value for these keys, or for all. A key whose value is a blank is left out."""
        digits = zip(self._digits, self._chances, strict=True)
        codes = np.sum([digit.unit * chances.argmax(axis=1) for digit, chances in digits], axis=0)
        codes = np.minimum(codes, self._spec.levels - 1 + self._spec.missing)
        return {
            spelled(self._key_spec, key): spelled(self._spec, codes[key])
            for key in (range(len(codes)) if keys is None else keys)
            if codes[key] < self._spec.levels
        }
