"""Numbers that take only a few values, or only the multiples of one."""

from collections.abc import Iterator

import numpy as np

from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.rule import spelled
from ppcf_fed.federation.tallies import Digit, Slots, Tally
from ppcf_fed.frozen import Ints
from ppcf_server.discovery.candidate import (
    LIKELY,
    VALUES,
    Background,
    Candidate,
    Evidence,
    Fixed,
    Reading,
    listing,
)

MOST_VALUES = 40
MOST_CODES = 20_000  # of a column in which further values are looked for
COVERED = 0.6  # the share of the synthetic rows that the commonest values must hold
CERTAIN = 0.08  # the share of the synthetic rows from which a value needs no count
# At which a further value is not noise: one that synthetic rows pile up on, and any other.
PILE_SIGMAS, NEW_SIGMAS = 2.5, 4.0
STEPS = (1_000, 500, 250, 100, 50, 25, 20, 10, 5, 2)  # of the last decimal


def propose_values(background: Background) -> Iterator[Candidate]:
    """Where the synthetic rows pile up on values that have gaps between them."""
    for column, spec in background.numbers.items():
        codes = background.codes[:, column]
        values, counts = np.unique(codes[codes < spec.levels], return_counts=True)
        if spec.listed or spec.derived or counts.sum() < background.telling(LIKELY) * len(codes):
            continue
        common = counts >= max(0.01 * counts.sum(), 6 * background.sigma * len(codes))
        piles = values[common]
        if len(piles) < 2 or counts[common].sum() < COVERED * counts.sum():
            continue
        span, step = np.ptp(piles) + 1, next((s for s in STEPS if not ((piles + spec.first) % s).any()), 1)
        if len(piles) > 0.6 * span / step and len(piles) > 4:
            # Evenly spaced values go on beyond the common ones, so a list would cut the tails off.
            yield from [_multiples(background, column, step / spec.scale)] if step > 1 else ()
        elif len(piles) <= min(MOST_VALUES, span / 2):
            yield _Values(background, column, piles, values[counts >= CERTAIN * len(codes)])


def _multiples(background: Background, column: int, step: float) -> Candidate:
    name = background.name(column)
    rule = f"round({name} / {step:g}) * {step:g} == {name}"
    found = Found(words=f"{background.title(column)} is always a multiple of {step:g}.", rule=rule)
    return Fixed(found, f"not {rule}", Evidence(0.5, LIKELY), (VALUES,))


class _Values(Candidate):
    """Rows with any other value are counted as breaches, and by value, in case they show one more."""

    def __init__(self, background: Background, column: int, piles: Ints, certain: Ints) -> None:
        self.precedence = (VALUES,)
        self._background, self._column, self._spec = background, column, background.numbers[column]
        self._piles, self._codes = piles, piles if self._spec.levels > MOST_CODES else certain
        self._totals, self._precision = np.zeros(min(self._spec.levels, MOST_CODES)), 0.0
        self._rounds: list[tuple[Reading, Ints]] = []

    @property
    def _rule(self) -> str:
        return f"{self._background.name(self._column)} in [{', '.join(self._texts)}]"

    @property
    def _texts(self) -> list[str]:
        return [spelled(self._spec, code) for code in self._codes]

    def tallies(self) -> list[Tally]:
        if self._spec.levels > MOST_CODES:
            return [f"not {self._rule}"]
        slots = np.arange(self._spec.levels + 1)
        slots[[*self._codes, -1]] = -1
        return [f"not {self._rule}", Slots(sides=(Digit(column=self._column, base=len(slots)),), slots=slots)]

    def survives(self, readings: list[Reading]) -> bool:
        self._rounds.append((readings[0], self._codes))
        for shares, sigma in readings[1:]:
            unlisted = np.setdiff1d(np.arange(len(shares)), self._codes)
            self._totals[unlisted] += shares[unlisted] / sigma**2
            self._precision += 1 / sigma**2
            sigmas = np.where(np.isin(np.arange(len(self._totals)), self._piles), PILE_SIGMAS, NEW_SIGMAS)
            self._codes = np.union1d(
                self._codes, np.flatnonzero(self._totals > sigmas * self._precision**0.5)
            )
        # A few values that are too rare to show yet may still do so.
        unexplained = self._evidence.share - 2 * NEW_SIGMAS * self._evidence.sigma
        return len(self._codes) <= MOST_VALUES and unexplained < 0.002

    @property
    def _evidence(self) -> Evidence:
        """The breaches of the rounds since the last value was added."""
        evidence = Evidence(0.5, LIKELY)
        for (shares, sigma), listed in self._rounds:
            if len(listed) == len(self._codes):
                evidence = evidence.plus(shares[0], sigma)
        return evidence

    def verdict(self) -> Found | None:
        if (
            not self._evidence.confirms
            or not 2 <= len(self._codes) <= (np.ptp(np.r_[self._codes, self._piles]) + 1) / 2
        ):
            return None
        return Found(
            words=f"{self._background.title(self._column)} is {listing(self._texts, 'or')}.", rule=self._rule
        )
