"""Categories that mark bands of a number, such as a flag for a threshold, and blanks that do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.rule import Mask, spelled
from ppcf_fed.data.schema import Category, Number
from ppcf_fed.federation.tallies import Tally
from ppcf_fed.frozen import Floats, Ints
from ppcf_server.discovery.candidate import BANDS, LIKELY, Background, Candidate, Evidence, Reading, listing

MOST_BANDS, MOST_CANDIDATES = 8, 20
FAINT = 0.65  # synthetic rows must be on the wrong side less than this many times as often as by chance
WINDOW = 0.1  # the share of rows on either side of the first guess within which a threshold is sought
MISJUDGED = 0.35  # the relative error of the synthetic share of rows between two thresholds
NEXT_TO = 0.005  # the share of rows between two thresholds that a count of one also tests the other
ROUND = np.array([digit * 10**power for power in range(12) for digit in (1, 5)])


def propose_bands(background: Background) -> Iterator[Candidate]:
    """For each column of a few categories, or with blanks: the numbers by which it sorts best."""
    numbers = [column for column, spec in background.numbers.items() if spec.levels > 2]
    if not numbers:
        return
    values = background.codes[:, numbers]
    filled = values < background.schema.levels[numbers]
    ranks = np.argsort(np.argsort(values, axis=0, kind="stable"), axis=0) / np.maximum(filled.sum(axis=0), 1)
    tested = []
    for column, groups, of_blank in _groupings(background):
        members = np.equal.outer(np.arange(2 if of_blank else background.schema.levels[column]), groups) * 1.0
        sizes = members @ filled
        middles = members @ (ranks * filled) / np.maximum(sizes, 1)
        spread = (sizes * (middles - 0.5) ** 2).sum(axis=0) * np.not_equal(numbers, column)
        for at in np.argsort(-spread, kind="stable")[:2]:
            order = np.argsort(middles[:, at], kind="stable")
            if spread[at] > 0 and sizes[:, at].min() > 0.003 * len(groups):
                bands = _Bands(background, column, numbers[at], groups, order.tolist(), of_blank)
                if bands.by_chance >= background.telling(LIKELY) and bands.faintness < FAINT:
                    tested.append(bands)
    yield from sorted(tested, key=lambda bands: bands.faintness)[:MOST_CANDIDATES]


def _groupings(background: Background) -> Iterator[tuple[int, Ints, bool]]:
    for column in background.free:
        spec, codes = background.schema.specs[column], background.codes[:, column]
        if 2 <= spec.levels <= MOST_BANDS:
            yield column, codes, False
        if spec.missing:
            yield column, (codes == spec.levels) * 1, True


@dataclass
class _Threshold:
    """The code of a number from which rows have a trait.

    At a guess that is too low, some rows above it lack the trait, and none below it has the trait. At one
    that is too high, it is the other way round. So two counts both test the rule and correct the guess.
    """

    trait: str
    choices: Ints
    below: Floats  # the share of all rows below each choice
    log_chances: Floats
    rounds: list[tuple[int, Reading, Reading]] = field(default_factory=list)

    @property
    def best(self) -> int:
        return int(self.log_chances.argmax())

    def learn(self, early: Reading, late: Reading) -> None:
        """From the rows that have the trait below the guess, and those that lack it above."""
        self.rounds.append((self.best, early, late))
        gaps = self.below[self.best] - self.below
        for reading, expected in ((early, gaps.clip(min=0)), (late, -gaps.clip(max=0))):
            variance = reading.sigma**2 + (MISJUDGED * expected) ** 2
            self.log_chances -= ((reading.shares[0] - expected) ** 2 / variance + np.log(variance)) / 2

    def overlap(self, by_chance: float) -> Evidence:
        """The lesser count of each round, which a true rule leaves empty whatever the guess."""
        evidence = Evidence(by_chance, LIKELY)
        for _, early, late in self.rounds:
            evidence = evidence.plus(*min((early.shares[0], early.sigma), (late.shares[0], late.sigma)))
        return evidence

    def evidence(self, by_chance: float) -> Evidence:
        """The breaches of the rounds whose guess was the best one, or next to it."""
        evidence = Evidence(by_chance, LIKELY)
        for guess, early, late in self.rounds:
            if (gap := abs(self.below[guess] - self.below[self.best])) <= NEXT_TO:
                evidence = evidence.plus(
                    early.shares[0] + late.shares[0] - gap, math.hypot(early.sigma, late.sigma)
                )
        return evidence


def _threshold(trait: str, spec: Number, codes: Ints, has: Mask, weight: float, sigma: float) -> _Threshold:
    """Before any count: near the quantile that the trait's share gives, and round, as people choose."""
    lacking, ordered = 1 - has.mean(), np.sort(codes)
    low, high = np.quantile(ordered, np.clip([lacking - WINDOW, lacking + WINDOW], 0, 1), method="nearest")
    choices = np.unique(ordered[(ordered >= low) & (ordered <= high)])
    for step in ROUND[(high - low) / ROUND < 200] if not spec.listed else ():
        multiples = np.arange(-(-(low + spec.first) // step) * step, high + spec.first + 1, step)
        choices = np.union1d(choices, multiples - spec.first)
    choices = np.unique(np.r_[choices, choices + 1].clip(1, spec.levels - 1))
    below = ordered.searchsorted(choices) / len(codes)
    roundness = np.maximum(_roundness(spec, choices), _roundness(spec, choices - 1) / 2)
    misfit = ((below - lacking) / (0.015 + 4 * sigma)) ** 2 / 2
    return _Threshold(trait, choices, below * weight, np.log(roundness) - misfit)


def _roundness(spec: Number, codes: Ints) -> Floats:
    """The largest round number of steps that divides each value."""
    steps = np.rint(spec.values(codes) * spec.scale).astype(np.int64)
    divisors = ROUND[max(spec.levels / 5, 1) >= ROUND]
    return np.asarray(((steps[:, None] % divisors == 0) * divisors).max(axis=1), float)


class _Bands(Candidate):
    def __init__(
        self, background: Background, column: int, number: int, groups: Ints, order: list[int], of_blank: bool
    ) -> None:
        self._background, self._column, self._number = background, column, number
        self._order, self._of_blank, self._spec = order, of_blank, background.numbers[number]
        known = (groups < len(order)) & (background.codes[:, number] < self._spec.levels)
        codes, places = background.codes[known, number], np.argsort(order)[groups[known]]
        self._thresholds, wrong, self.by_chance = [], 0.0, 0.0
        for place in range(1, len(order)):
            has, trait = places >= place, self._trait(order[place:])
            self._thresholds.append(_threshold(trait, self._spec, codes, has, known.mean(), background.sigma))
            above = codes >= self._cuts[-1]
            wrong += np.mean(has != above) * known.mean()
            self.by_chance += (has.mean() + above.mean() - 2 * has.mean() * above.mean()) * known.mean()
        self.faintness = wrong / max(self.by_chance, 1e-9)
        self.precedence = (BANDS, self.faintness)

    def tallies(self) -> list[Tally]:
        tallies: list[Tally] = []
        for threshold, cut in zip(self._thresholds, self._cuts, strict=True):
            above = f"{self._background.name(self._number)} >= {spelled(self._spec, cut)}"
            tallies += [f"{threshold.trait} and not {above}", f"not {threshold.trait} and {above}"]
        return tallies

    def survives(self, readings: list[Reading]) -> bool:
        for threshold, early, late in zip(self._thresholds, readings[::2], readings[1::2], strict=True):
            threshold.learn(early, late)
        return not any(threshold.overlap(self.by_chance).refutes for threshold in self._thresholds)

    def verdict(self) -> Found | None:
        confirmed = all(threshold.evidence(self.by_chance).confirms for threshold in self._thresholds)
        if not confirmed or (np.diff(self._cuts) <= 0).any():
            return None
        background = self._background
        number, title = background.name(self._number), background.title(self._column)
        signs, words = zip(*map(self._under, self._cuts), strict=True)
        if self._of_blank:
            state = "blank" if self._order[0] else "filled in"
            return Found(
                words=f"{title} is {state} exactly when {background.title(self._number)} is {words[0]}.",
                rule=f"({self._trait(self._order[:1])}) == ({number} {signs[0]})",
            )
        spec = background.schema.specs[self._column]
        bands = [
            f"{spelled(spec, code)} if that is {under}"
            for code, under in zip(self._order, words, strict=False)
        ]
        steps = [
            f"{self._value(code)} if {number} {sign}" for code, sign in zip(self._order, signs, strict=False)
        ]
        last = f"otherwise {spelled(spec, self._order[-1])}"
        return Found(
            words=f"{title} follows from {background.title(self._number)}: {listing([*bands, last])}.",
            column=background.schema.names[self._column],
            formula=" else ".join([*steps, self._value(self._order[-1])]),
        )

    @property
    def _cuts(self) -> list[int]:
        return [int(threshold.choices[threshold.best]) for threshold in self._thresholds]

    def _under(self, cut: int) -> tuple[str, str]:
        """The values below a code, by the rounder of the two ways to say it."""
        own, previous = _roundness(self._spec, np.array([cut, cut - 1]))
        if previous > own:
            return f"<= {spelled(self._spec, cut - 1)}", f"at most {spelled(self._spec, cut - 1)}"
        return f"< {spelled(self._spec, cut)}", f"under {spelled(self._spec, cut)}"

    def _value(self, code: int) -> str:
        spec = self._background.schema.specs[self._column]
        return repr(spec.categories[code]) if isinstance(spec, Category) else spelled(spec, code)

    def _trait(self, groups: list[int]) -> str:
        name = self._background.name(self._column)
        if self._of_blank:
            return f"blank({name})" if groups == [1] else f"not blank({name})"
        return f"{name} in [{', '.join(map(self._value, groups))}]"
