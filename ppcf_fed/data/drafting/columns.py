"""The questions that each column is asked, and the keys that follow from the noisy replies."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.drafting import clinical, facts, headings, numbers
from ppcf_fed.data.drafting.facts import CLEAR, FAINT, SURE, Keys, LeftOutError
from ppcf_fed.data.drafting.kinds import KINDS, Kind
from ppcf_fed.data.drafting.survey import AS_TEXT, Noisy, Shape, Survey
from ppcf_fed.data.readers.cells import unit_key

KINDS_SHARE, VALUES_SHARE = 0.18, 0.7  # of a column's budget. The rest is the target's
SHORT_RANGE = 20  # steps
UNSEEN_TAIL = 0.015  # noise in a bin, as a share of the patients, at which a range may miss much
OLDEST = 110  # years
LEAST_COVERED = 0.1  # the share of patients whose categories must be found
MOST_CANDIDATES, MOST_LISTED = 10_001, 40  # values in a range that are each counted, and that are written out


class Drafted(NamedTuple):
    """A column's keys and, if it holds numbers, their median and how they were read."""

    keys: Keys
    median: float | None = None
    shape: Shape = AS_TEXT


@dataclass
class Interview:
    """Asks every column two questions, and those that need it a few more, which share one reserve."""

    survey: Survey
    patients: float
    each: float  # a column's budget
    reserve: float
    most_categories: int
    many_return: bool = False

    def ask_who_returns(self, cost: float) -> None:
        """Those who return most are too few to show in a column's counts, but they have many rows."""
        reply = self.survey.returning(self.further(cost))
        self.many_return = bool(reply.counts[0] > CLEAR * reply.sigma)

    def column(self, name: str) -> Drafted:
        """Raises a `LeftOutError` with the reason if the column cannot be used."""
        reply = self.survey.kinds(name, KINDS_SHARE * self.each)
        filled = self.patients - reply.counts[Kind.BLANK]
        if _holds_codes(name, reply):
            return Drafted(self._codes(name, reply, filled))
        unit = "" if headings.is_code(name) else self._unit(name, reply)
        kinds = _merged(reply, unit)
        shape = AS_TEXT if headings.is_code(name) else self._shape(name, kinds, unit)
        values = self.survey.values(name, VALUES_SHARE * self.each, shape)
        texts = facts.common_texts(values, self.most_categories)
        try:
            if shape.edges is not None:
                return self._numbers(name, shape, kinds, values, texts)
            if not texts or sum(texts.values()) < LEAST_COVERED * filled:
                raise LeftOutError(_why_no_categories(reply, values, filled))
        except LeftOutError:
            if filled < min(self.patients / 4, 2 * SURE * values.sigma + CLEAR * reply.sigma):
                raise LeftOutError("nearly always blank") from None
            raise
        return Drafted(facts.categories(list(texts)))

    def further(self, wanted: float) -> float:
        """The cost that a further question may have. Half of the reserve stays for the next."""
        cost = min(wanted, VALUES_SHARE * self.each, max(self.reserve / 2, 1e-12))
        self.reserve -= cost
        return cost

    def glance(self, parts: int) -> float:
        """The cost of a further question whose noise is one of so many parts of the patients."""
        return self.further((parts / self.patients) ** 2)

    def affords(self, parts: int) -> bool:
        """Whether such a question would get at most twice the noise that it asks for. Else it is waste."""
        return (parts / 2 / self.patients) ** 2 <= min(VALUES_SHARE * self.each, self.reserve / 2)

    def risk_rises(self, name: str, column: Drafted, target: str, outcome: str) -> bool | None:
        """Whether those above the median have the outcome more often, if that is clear."""
        if column.median is None or not self.affords(150):
            return None
        reply = self.survey.against_outcome(
            name, column.shape, column.median, target, outcome, self.glance(150)
        )
        lower, upper = reply.counts.reshape(2, 2)
        # The table's determinant has the sign of the log odds ratio. Its gradient is the counts rearranged.
        determinant = lower[0] * upper[1] - lower[1] * upper[0]
        clear = abs(determinant) > 2 * reply.sigma * np.linalg.norm(reply.counts)
        return bool(determinant > 0) if clear else None

    def _unit(self, name: str, reply: Noisy) -> str:
        """The unit of nearly all cells that have one, if they are not a few among words."""
        with_unit = _clear(reply.counts[KINDS:], reply.sigma)
        if not with_unit or with_unit < 2 * reply.counts[Kind.TEXT : Kind.BOUND].max():
            return ""
        units = self.survey.units(name, self.further((25 / with_unit) ** 2))
        commonest = max(units.texts, key=units.texts.__getitem__, default="")
        count = sum(n for unit, n in units.texts.items() if unit_key(unit) == unit_key(commonest))
        covers = count > 0.9 * with_unit - 2 * math.hypot(units.sigma, reply.sigma)
        return commonest if covers and commonest.isprintable() else ""

    def _shape(self, name: str, kinds: Noisy, unit: str) -> Shape:
        counts = kinds.counts
        commonest = 1 + int(counts[1:].argmax())
        if commonest == Kind.DATE:
            return Shape(numbers.DECADES, dates=True)
        if commonest < Kind.DOUBTFUL and counts[Kind.DOUBTFUL :].max() < SURE * kinds.sigma:
            return AS_TEXT
        places, mark = numbers.places(kinds), None
        if commonest == Kind.DOUBTFUL or counts[Kind.DOUBTFUL] > CLEAR * kinds.sigma:
            mark = self._decimal_mark(name)
            places = places if mark == self.survey.decimal_mark else max(places, 3)
        return Shape(numbers.edges(places), places, unit=unit, decimal_mark=mark)

    def _decimal_mark(self, name: str) -> str:
        """For a column with many numbers such as 1,234, whose mark is not the file's usual decimal mark."""
        marks, usual = (
            self.survey.marks(name, self.further(KINDS_SHARE * self.each)),
            self.survey.decimal_mark,
        )
        shown = dict(zip([".", ",", usual * 2], marks.counts.tolist(), strict=True))
        likeliest = max(shown, key=shown.__getitem__)
        if shown[likeliest] > CLEAR * marks.sigma:
            return likeliest[0]
        if usual == ".":  # a decimal comma hardly ever has three digits after it in every cell
            return usual
        raise LeftOutError("its numbers, such as 1.234, may be thousands or decimals")

    def _numbers(
        self, name: str, shape: Shape, kinds: Noisy, values: Noisy, texts: dict[str, float]
    ) -> Drafted:
        assert shape.edges is not None
        words = facts.words(texts)
        singles = [] if shape.places or shape.unit else numbers.singles(values, shape.edges)
        if singles and (len(singles) <= 2 or words):
            return Drafted(facts.categories([*(f"{value + 0:g}" for value in singles), *texts]))
        others = kinds.counts[Kind.TEXT] - sum(values.texts.values())
        if others > CLEAR * math.hypot(kinds.sigma, values.sigma * math.sqrt(len(values.texts))):
            raise LeftOutError(
                f"its {'dates' if shape.dates else 'numbers'} are mixed with other units or text"
            )
        ordinary = shape.dates or headings.is_age(name)
        extent = numbers.extent(values, shape.edges, shape.places, may_have_tail=not ordinary)
        places = min(shape.places, max(0, 6 - math.ceil(math.log10(extent.high - extent.low))))
        if not shape.dates and kinds.counts[Kind.ZERO] > 2 * FAINT * kinds.sigma:
            extent = extent._replace(low=min(extent.low, 0))  # a heap at 0 may stand apart from the rest
        if self.many_return and not shape.places and extent.low == 0 and extent.high <= SHORT_RANGE / 2:
            extent = numbers.with_faded_tail(extent, values, shape.edges)  # such as earlier admissions
        if headings.is_in_years(name) and extent.median < OLDEST > extent.low:
            extent = extent._replace(high=min(extent.high, OLDEST))
        keys: Keys = {"range": [extent.low, extent.high]}
        keys |= {"date": "year"} if shape.dates else {"decimals": places}
        listed = [] if ordinary or clinical.is_measure(name) else self._listed(name, shape, extent)
        optional = {
            "unit": shape.unit,
            "decimal_mark": shape.decimal_mark,
            "values": listed,
            "outside": "blank"
            if listed and headings.may_be_code(name)
            else "clip",  # no code is near another
            "plausible": not shape.dates and _plausible(name, extent, values.sigma, whole=not places),
            "text": "blank",
            "blanks": words,
        }
        return Drafted(keys | {key: value for key, value in optional.items() if value}, extent.median, shape)

    def _listed(self, name: str, shape: Shape, extent: numbers.Extent) -> list[float]:
        """The column's only values, such as doses, if it has just a few."""
        scale, glance = 10**shape.places, (40 / extent.patients) ** 2
        # In a short range, such as 1 to 9, a value that seems absent is more likely rare.
        shortest = 2 if headings.is_dose(name) or headings.may_be_code(name) else SHORT_RANGE
        steps = (extent.high - extent.low) * scale
        if not shortest < steps < MOST_CANDIDATES or glance > KINDS_SHARE * self.each:
            return []
        if not numbers.are_uneven(self.survey.residues(name, self.further(glance), shape)):
            return []
        candidates = np.arange(round(extent.low * scale), round(extent.high * scale) + 1) / scale
        cost = self.further((400 / extent.patients) ** 2 / 4)  # enough to see a value that 2% have
        listed = numbers.frequent(self.survey.exactly(name, cost, shape, candidates), candidates)
        if not 2 <= len(listed) <= min(MOST_LISTED, round(np.ptp(listed) * scale) if len(listed) else 0):
            return []
        # Asked again, so that all other values are one count, with the noise of one.
        counts = self.survey.exactly(name, self.further(cost / 4), shape, listed)
        return listed.tolist() if numbers.are_all(counts, listed, shape.places) else []

    def _codes(self, name: str, kinds: Noisy, filled: float) -> Keys:
        """The common codes, and the rest under the longest prefix that enough patients share."""
        reply = self.survey.codes(name, VALUES_SHARE * self.each)
        found = dict(list(facts.printable(reply).items())[: self.most_categories // 2])
        prefixes: dict[str, float] = {}
        for length in 3, 2, 1:
            if filled - sum(found.values()) - sum(prefixes.values()) < 2 * SURE * reply.sigma:
                break
            cost = self.further(VALUES_SHARE * self.each / 2)
            prefixes |= facts.printable(self.survey.prefixes(name, cost, length, found, list(prefixes)))
        groups = {prefix: f"{prefix}*" for prefix in sorted(list(prefixes)[: self.most_categories // 2])}
        if not found and not groups:
            raise LeftOutError(_why_no_categories(kinds, reply, filled))
        keys = facts.categories(list(dict.fromkeys([*found, *groups.values()])))
        plain = not groups and all(code.isdecimal() and code == str(int(code)) for code in found)
        return keys if plain else keys | {"prefixes": groups}


def _plausible(name: str, extent: numbers.Extent, sigma: float, *, whole: bool) -> list[float] | None:
    """Where the default, which doubles the range, would refuse true values or let slips pass."""
    if headings.is_in_years(name) and OLDEST / 2 < extent.high <= OLDEST:
        return [extent.low // 5, OLDEST + 15]
    if extent.low >= 0 and extent.high >= 50 and (extent.long_tailed or extent.median < extent.high / 20):
        return [0, extent.high * (100 if extent.high >= 1000 else 10)]
    small_count = whole and extent.low == 0 and extent.high <= SHORT_RANGE  # the default gives those room
    if extent.low < 0 or small_count or sigma < UNSEEN_TAIL * extent.patients:
        return None
    # Above 0 where a share might be given for a percentage.
    return [float(f"{extent.low / 5:.2g}") if 10 <= extent.high <= 200 else 0, 4 * extent.high]


def _holds_codes(name: str, kinds: Noisy) -> bool:
    counts = kinds.counts
    coded, numeric = counts[Kind.CODE], _clear(counts[Kind.DOUBTFUL : KINDS], kinds.sigma)
    if coded + numeric < max(counts[Kind.TEXT], counts[Kind.DATE], CLEAR * kinds.sigma):
        return False
    return headings.is_classification(name) or (coded > SURE * kinds.sigma and not headings.is_place(name))


def _merged(kinds: Noisy, unit: str) -> Noisy:
    """One count for each `Kind`. Codes are text, and so are numbers with a unit if the column has none."""
    counts, with_unit = kinds.counts[:KINDS].copy(), kinds.counts[KINDS:]
    counts[Kind.TEXT] += _clear(np.r_[counts[Kind.CODE], [] if unit else with_unit], kinds.sigma)
    counts[Kind.CODE] = 0
    if not unit:
        return replace(kinds, counts=counts)
    counts[Kind.BOUND :] += with_unit
    return replace(kinds, counts=counts, sigma=math.sqrt(2) * kinds.sigma)


def _clear(counts: np.ndarray, sigma: float) -> float:
    """The sum of the counts that are not mere noise."""
    return float(counts[counts > CLEAR * sigma].sum())


def _why_no_categories(kinds: Noisy, values: Noisy, filled: float) -> str:
    if _clear(kinds.counts[KINDS:], kinds.sigma) > filled / 2:
        return "its numbers have several units. Convert them to one"
    needed = float(f"{6 * values.sigma:.1g}")
    return f"too few of its texts are shared by the {needed:,.0f} or so patients that it takes to show one"
