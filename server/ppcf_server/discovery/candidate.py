"""A rule that may hold, the evidence on it, and the free rows from which it is proposed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.rules.expressions import Language, quoted
from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.rule import Mask
from ppcf_fed.data.schema import Codes, Number, Rows, Schema
from ppcf_fed.federation.tallies import Tally
from ppcf_fed.frozen import Floats

SLIPS = 0.002  # the share of rows that may break a rule by mistakes of entry
SLIPS_OF_CHANCE = 0.02  # but no more than this part of those that would break it by chance
REFUTING_SIGMAS, CONFIRMING_SIGMAS = 3.0, 2.5
LEEWAY = 0.7  # for noise that turns out larger than was expected
SETTLED_SIGMA = 0.007  # with no more noise, and breaches within it, a rule needs no further round
WIDEST_DOUBT = 0.03  # the largest share of real breaches that a confirmed rule's noise may hide


class Prior(NamedTuple):
    """How often chance must break a kind of rule, before no breach means impossible and not just rare."""

    sigmas: float
    share: float


# Few tables have a formula or a threshold that nearly holds, but many have two categories that seldom meet.
LIKELY, PLAUSIBLE, DOUBTFUL = Prior(8, 0.005), Prior(20, 0.01), Prior(40, 0.025)


@dataclass(frozen=True)
class Background:
    """What is known at no cost."""

    schema: Schema
    columns: list[int]  # those that a found rule may be about
    codes: Codes  # synthetic rows
    shuffled: Codes  # the same, with each column in an order of its own
    sigma: float  # the noise to expect in a share of breaches once all rounds are in

    @cached_property
    def rows(self) -> Rows:
        """The synthetic rows' values."""
        return self.schema.rows(self.codes)

    @cached_property
    def numbers(self) -> dict[int, Number]:
        """The numeric ones among `columns`."""
        return {c: spec for c in self.columns if isinstance(spec := self.schema.specs[c], Number)}

    def telling(self, prior: Prior) -> float:
        """The least share of shuffled rows that must break a rule for it to be worth a test."""
        return max(prior.sigmas * self.sigma, prior.share)

    @cached_property
    def free(self) -> list[int]:
        """Those of `columns` that the schema does not derive already."""
        return [column for column in self.columns if not self.schema.specs[column].derived]

    def name(self, column: int) -> str:
        """As an expression spells it."""
        return quoted(self.schema.names[column])

    def title(self, column: int) -> str:
        """As a sentence spells it."""
        return self.schema.title(self.schema.names[column])

    def by_chance(self, condition: str) -> Mask:
        """The shuffled rows that meet a condition."""
        return np.asarray(self.language.condition(condition).of(self._shuffled_rows) == 1)

    def shares(self, condition: str) -> tuple[float, float]:
        """The share of the synthetic rows that meet a condition, and that of the shuffled ones."""
        test = self.language.condition(condition)
        return float(np.mean(test.of(self.rows) == 1)), float(np.mean(test.of(self._shuffled_rows) == 1))

    @cached_property
    def language(self) -> Language:
        """Of the schema's columns."""
        return Language(self.schema.columns)

    @cached_property
    def _shuffled_rows(self) -> Rows:
        return self.schema.rows(self.shuffled)


class Reading(NamedTuple):
    """One tally's noisy answer."""

    shares: Floats  # of all patients, by slot
    sigma: float


@dataclass(frozen=True)
class Evidence:
    """Noisy readings of the share of real rows that break a rule, weighted by their precision."""

    by_chance: float  # the share of shuffled rows that break it
    prior: Prior
    total: float = 0.0
    precision: float = 1e-9

    def plus(self, share: float, sigma: float) -> "Evidence":
        """With one more reading."""
        return replace(self, total=self.total + share / sigma**2, precision=self.precision + 1 / sigma**2)

    @property
    def share(self) -> float:
        """The estimate, which noise can make negative."""
        return self.total / self.precision

    @property
    def sigma(self) -> float:
        """Its standard error."""
        return float(self.precision**-0.5)

    @property
    def refutes(self) -> bool:
        """Whether real rows clearly break the rule."""
        return self.share > self._slips + REFUTING_SIGMAS * self.sigma

    @property
    def confirms(self) -> bool:
        """Whether no breach shows, and many would have."""
        doubt = CONFIRMING_SIGMAS * self.sigma
        telling = self.by_chance >= LEEWAY * self.prior.sigmas * self.sigma
        return self.share <= max(self._slips, doubt) and doubt <= WIDEST_DOUBT and telling

    @property
    def _slips(self) -> float:
        return min(SLIPS, SLIPS_OF_CHANCE * self.by_chance)


class Candidate(ABC):
    """In each round it asks for some tallies, and learns from their readings."""

    # Where two rules say the same, the one that sorts first is kept.
    precedence: tuple[float, ...]

    @abstractmethod
    def tallies(self) -> list[Tally]:
        """What to count next."""

    @abstractmethod
    def survives(self, readings: list[Reading]) -> bool:
        """Takes one reading for each of the last `tallies`, and tells whether the rule may still hold."""

    @abstractmethod
    def verdict(self) -> Found | None:
        """The rule, if it is confirmed."""

    @property
    def settled(self) -> bool:
        """Whether further rounds are not worth their budget."""
        return False


class Fixed(Candidate):
    """A rule with nothing to learn but how many rows break it."""

    def __init__(self, found: Found, breach: str, evidence: Evidence, precedence: tuple[float, ...]) -> None:
        self.breach, self.evidence, self.precedence, self._found = breach, evidence, precedence, found

    def tallies(self) -> list[Tally]:
        return [self.breach]

    def survives(self, readings: list[Reading]) -> bool:
        self.evidence = self.evidence.plus(readings[0].shares[0], readings[0].sigma)
        return not self.evidence.refutes

    def verdict(self) -> Found | None:
        return self._found if self.evidence.confirms else None

    @property
    def settled(self) -> bool:
        return self.evidence.confirms and self.evidence.share <= self.evidence.sigma <= SETTLED_SIGMA


# Kinds of rule, by precedence.
FORMULA, LOOKUP, BANDS, ONE_HOT, ANY_OF, VALUES, ORDER, EXCLUSION = range(8)


def listing(words: list[str], last: str = "and") -> str:
    """As in "a, b and c"."""
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
