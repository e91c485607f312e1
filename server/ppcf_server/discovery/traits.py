"""Rules among the plain traits of a row: a category, a blank or a zero."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np

from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.rule import Mask
from ppcf_fed.data.schema import MAX_EXPRESSION, Category, Number
from ppcf_server.discovery.candidate import (
    ANY_OF,
    DOUBTFUL,
    EXCLUSION,
    LIKELY,
    ONE_HOT,
    PLAUSIBLE,
    Background,
    Candidate,
    Evidence,
    Fixed,
    listing,
)

RAREST = 0.008  # trait that is looked at
LONGEST = MAX_EXPRESSION // 10  # so that nine traits fit in one rule
MOST_LISTED = 8  # categories in one trait
MOST_TRAITS, MOST_EXCLUSIONS, MOST_GROUPS, MOST_MEMBERS = 1_200, 80, 20, 40
FAINT = 0.4  # synthetic rows must break a rule less than this many times as often as chance would
WHOLE = 0.12  # how far from one the synthetic shares of a one-hot group may add up
OFTEN = 0.01
YES = {"yes", "y", "true", "1"}
# Public knowledge, which stands in for the evidence that a small table cannot give.
_SEX = re.compile(r"\b(sex|gender)\b")
_ONLY_IN = {
    ("m", "male", "man", "men"): re.compile(r"pregnan|gravid|menopaus|hysterect|ovar|uter[iu]|gestation"),
    ("f", "female", "woman", "women", "w"): re.compile(r"prostat|testic|vasect|erectile"),
}


@dataclass(frozen=True, eq=False)
class Trait:
    """Something that a row has or lacks, in an expression and in words."""

    column: int
    text: str
    words: str
    rows: Mask  # the synthetic ones that have it
    value: str | None = None  # the category, if it is just one
    of_blank: bool = False


def traits_of(background: Background, column: int) -> list[Trait]:
    """The traits of one column that are neither very rare nor nearly universal."""
    spec, codes = background.schema.specs[column], background.codes[:, column]
    name, title, filled = background.name(column), background.title(column), codes < spec.levels
    traits = []
    if isinstance(spec, Category):
        counts = np.bincount(codes, minlength=spec.levels)[: spec.levels]
        common = np.flatnonzero(counts >= RAREST * len(codes))
        for code in common:
            value = spec.categories[code]
            traits.append(Trait(column, f"{name} == {value!r}", f"{title} is {value}", codes == code, value))
            # The others are listed, since no count says anything of a rare category.
            others = [spec.categories[other] for other in common if other != code]
            if 1 < len(others) <= MOST_LISTED:
                rows = np.isin(codes, common) & (codes != code)
                traits.append(
                    Trait(column, f"{name} in {others!r}", f"{title} is {listing(others, 'or')}", rows)
                )
    elif (zero := background.rows[:, column] == 0).mean() > 0.03:
        other = (f"{name} == 1", f"{title} is 1") if _is_flag(spec) else (f"{name} != 0", f"{title} is not 0")
        traits.append(Trait(column, f"{name} == 0", f"{title} is 0", zero, "0"))
        traits.append(Trait(column, *other, filled & ~zero, "1" if _is_flag(spec) else None))
    if spec.missing:
        traits.append(Trait(column, f"blank({name})", f"{title} is blank", ~filled, of_blank=True))
        traits.append(Trait(column, f"not blank({name})", f"{title} is filled in", filled, of_blank=True))
    short = [trait for trait in traits if len(trait.text) <= LONGEST]
    return [trait for trait in short if RAREST <= trait.rows.mean() <= 1 - RAREST]


def propose_among_traits(background: Background) -> Iterator[Candidate]:
    """Traits that never go together, one-hot groups, and flags that mark any of several traits."""
    traits = [trait for column in background.columns for trait in traits_of(background, column)]
    traits = sorted(traits, key=lambda trait: abs(trait.rows.mean() - 0.5))[:MOST_TRAITS]
    if traits:
        table = _Traits(background, sorted(traits, key=lambda trait: trait.column))
        yield from (*table.exclusions(), *table.of_one_sex(), *table.one_hot_groups(), *table.any_ofs())


class _Exclusion(Fixed):
    """Many exclusions of two columns may each be broken too seldom to show, and all together often."""

    family: list[Fixed]  # those of the same two columns

    def verdict(self) -> Found | None:
        unrefuted = [other.evidence for other in self.family if not other.evidence.refutes]
        doubt = 2 * np.linalg.norm([evidence.sigma for evidence in unrefuted])
        together = sum(evidence.share for evidence in unrefuted)
        return None if len(unrefuted) > 1 and together > max(doubt, OFTEN) else super().verdict()


class _Traits:
    def __init__(self, background: Background, traits: list[Trait]) -> None:
        self._background, self._traits = background, traits
        self._columns = np.array([trait.column for trait in traits])
        self._has = np.array([trait.rows for trait in traits], np.float32)
        self._shares = self._has.mean(axis=1)
        self._by_chance = np.outer(self._shares, self._shares)
        self._lift = self._has @ self._has.T / self._has.shape[1] / self._by_chance
        specs = background.schema.specs
        self._flags = [
            at for at, t in enumerate(traits) if t.value is not None and specs[t.column].levels == 2
        ]

    def exclusions(self) -> Iterator[Candidate]:
        blank = np.array([trait.of_blank for trait in self._traits])
        of_blank = np.logical_or.outer(blank, blank)
        least = np.where(of_blank, self._background.telling(PLAUSIBLE), self._background.telling(DOUBTFUL))
        telling = (self._by_chance >= least) & np.less.outer(self._columns, self._columns)
        pairs = np.argwhere(telling & (self._lift < FAINT))
        promise = (self._by_chance * (1 - self._lift) ** 8)[*pairs.T]
        families: dict[tuple[int, int], list[Fixed]] = {}
        for first, second in pairs[np.argsort(-promise, kind="stable")[:MOST_EXCLUSIONS]]:
            prior = PLAUSIBLE if of_blank[first, second] else DOUBTFUL
            family = families.setdefault((self._columns[first], self._columns[second]), [])
            family.append(
                self._exclusion(first, second, Evidence(self._by_chance[first, second], prior), family)
            )
            yield family[-1]

    def of_one_sex(self) -> Iterator[Candidate]:
        titles = [re.sub(r"[\W_]", " ", self._background.title(t.column).casefold()) for t in self._traits]
        sexes = [at for at, title in enumerate(titles) if _SEX.search(title)]
        present = [at for at, trait in enumerate(self._traits) if (trait.value or "").casefold() in YES]
        for sex, state, (spellings, absent) in product(sexes, present, _ONLY_IN.items()):
            if (self._traits[sex].value or "").casefold() in spellings and absent.search(titles[state]):
                yield self._exclusion(sex, state, Evidence(1.0, LIKELY), [])

    def _exclusion(self, first: int, second: int, evidence: Evidence, family: list[Fixed]) -> Fixed:
        one, other = self._traits[first], self._traits[second]
        breach = f"{one.text} and {other.text}"
        found = Found(words=f"It is never so that {one.words} and {other.words}.", rule=f"not ({breach})")
        exclusion = _Exclusion(found, breach, evidence, (EXCLUSION, -self._by_chance[first, second]))
        exclusion.family = family
        return exclusion

    def one_hot_groups(self) -> Iterator[Candidate]:
        tested = []
        for group in dict.fromkeys(self._groups()):
            members = [self._traits[at] for at in group]
            total = " + ".join(f"({member.text})" for member in members)
            if len(total) > MAX_EXPRESSION - LONGEST:
                continue
            for sign, how_many in (("==", "Exactly"), ("<=", "At most")):
                breach = f"not {total} {sign} 1"
                synthetic, by_chance = self._background.shares(breach)
                fits = sign == "<=" or abs(self._shares[list(group)].sum() - 1) < WHOLE
                if fits and by_chance >= self._background.telling(PLAUSIBLE) and synthetic < 0.9 * by_chance:
                    words = f"{how_many} one of these holds: {listing([m.words for m in members])}."
                    found = Found(words=words, rule=f"{total} {sign} 1")
                    rank = (ONE_HOT, sign == "<=", -len(group))
                    tested.append(
                        (synthetic / by_chance, Fixed(found, breach, Evidence(by_chance, PLAUSIBLE), rank))
                    )
        yield from (candidate for _, candidate in sorted(tested, key=lambda pair: pair[0])[:MOST_GROUPS])

    def _groups(self) -> Iterator[tuple[int, ...]]:
        """Flags that are named alike, that stand side by side and add up to one, or that shun each other."""
        flags = [at for at in self._flags if (self._traits[at].value or "").casefold() in YES]
        names = {at: self._background.schema.names[self._columns[at]] for at in flags}
        groups = [list(alike) for _, alike in groupby(flags, lambda at: re.split(r"[\W_]", names[at])[0])]
        for start, seed in enumerate(flags):
            totals = np.cumsum(self._shares[flags[start:]])
            groups += [flags[start : start + end + 1] for end in np.flatnonzero(abs(totals - 1) < WHOLE)]
            clique = [seed]
            for other in sorted(flags, key=lambda at: self._lift[seed, at]):
                weights = self._shares[clique]
                if other != seed and np.average(self._lift[other, clique], weights=weights) < 0.6:
                    clique.append(other)
            groups.append(sorted(clique))
        return (tuple(group) for group in groups if 3 <= len(group) <= MOST_MEMBERS)

    def any_ofs(self) -> Iterator[Candidate]:
        """Each step adds the trait that best covers the flagged rows which are left."""
        for flag in self._flags:
            signs, chosen = 2 * self._has[flag] - 1, list[int]()
            usable = (self._columns != self._columns[flag]) & (self._lift[flag] * self._shares[flag] > 0.6)
            while usable.any() and len(chosen) < 8:
                options = np.flatnonzero(usable)
                gains = self._has[options] @ signs
                if gains.max() < RAREST * len(signs):
                    break
                chosen.append(options[gains.argmax()])
                signs = signs * (1 - self._has[chosen[-1]])
                if len(set(self._columns[chosen])) > 1:
                    yield from self._any_of(self._traits[flag], [self._traits[at] for at in chosen])

    def _any_of(self, flag: Trait, causes: list[Trait]) -> Iterator[Candidate]:
        background, either = self._background, " or ".join(cause.text for cause in causes)
        breach, spec = f"({flag.text}) != ({either})", background.schema.specs[flag.column]
        synthetic, by_chance = background.shares(breach)
        if by_chance >= background.telling(PLAUSIBLE) and synthetic < FAINT * by_chance:
            values = list(map(repr, spec.categories)) if isinstance(spec, Category) else ["0", "1"]
            then, otherwise = values if values[0] in (flag.value, repr(flag.value)) else values[::-1]
            found = Found(
                words=f"{flag.words} exactly when {listing([cause.words for cause in causes], 'or')}.",
                column=background.schema.names[flag.column],
                formula=f"{then} if {either} else {otherwise}",
            )
            yield Fixed(found, breach, Evidence(by_chance, PLAUSIBLE), (ANY_OF, -len(causes), -flag.column))


def _is_flag(spec: Number) -> bool:
    return spec.levels == 2 and spec.values(np.arange(2)).tolist() == [0, 1]
