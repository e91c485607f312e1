"""The public facts about a table.

In memory a table is `Rows`: one float a value, in the schema's column order. A category is its
position in the list, and a blank is NaN. A value's *code* is its position among all the values that
its column allows, with the blank last. The models see only `Codes`.
"""

import datetime
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator, Field, StringConstraints, Tag, field_validator, model_validator

from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats, Frozen, Ints, added

if TYPE_CHECKING:
    from ppcf_fed.data.rules.book import Rulebook

MAX_COLUMNS = 200
MAX_CATEGORIES = 2_000
MAX_CATEGORIES_IN_ALL = 5_000
MAX_OUTCOMES = 100
MAX_VALUES = 200
MAX_RULES = 200
MAX_EXPRESSION = 4_000  # characters
MAX_DIGITS = 15  # a float holds every integer of this many digits

Rows = NDArray[np.float64]
Codes = NDArray[np.int64]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}*$")
]
ExpressionText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_EXPRESSION)
]


def require_distinct(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the {what} {repeated[0]!r} is listed twice. Remove one")


class Lookup(Frozen):
    """A column's value for each value of another."""

    MOST_KEYS: ClassVar[int] = MAX_CATEGORIES

    column: Name
    """The column whose value decides this one."""
    values: Annotated[dict[Name, Name], Field(max_length=MAX_CATEGORIES)] | None = None
    """This column's value for each of the other's. Without them, training learns them privately."""
    learned: bool = added(False)
    """Marks `values` that training learned. They may be wrong for a rare key, so a file's value counts."""


class _Column(Frozen):
    label: Name | None = None
    """What explanations, reports and the page call the column."""
    missing: bool = False
    """Whether a cell may be blank."""
    mutable: bool = True
    """Whether an explanation may change the value."""
    direction: Literal["up", "down"] | None = None
    """The only way in which an explanation may move the value: along the numbers, or along the list."""
    risk: Literal["rises", "falls"] | None = added(None)
    """How the risk is known to move along the numbers, or along the list. The classifier keeps to it."""
    formula: ExpressionText | None = added(None)
    """How the value follows from other columns, as in `weight / (height / 100) ** 2`."""
    lookup: Lookup | None = added(None)
    """How the value follows from one other column, by a table."""

    @model_validator(mode="after")
    def _follows_in_one_way(self) -> Self:
        if self.formula and self.lookup:
            raise ValueError("a column cannot have both a `formula` and a `lookup`. Remove one")
        return self

    @property
    def derived(self) -> bool:
        """Whether the schema says how to work the value out, so that a table may leave it out."""
        return bool(self.formula or (self.lookup and self.lookup.values is not None))


class Number(_Column):
    """A numeric column. Its codes count the steps of its last decimal, or its listed `values`, upwards."""

    range: tuple[float, float]
    """The lowest and the highest value, from public knowledge."""
    unit: Name | None = None
    """The unit, as it is shown after a value."""
    decimals: Annotated[int, Field(ge=0, le=12)] | None = None
    """How many decimals a value has. By default, enough for a hundred steps across the range."""
    listed: Annotated[tuple[float, ...], Field(min_length=1, max_length=MAX_VALUES)] | None = added(
        None, alias="values"
    )
    """The only values that exist, such as the doses of a drug. No row and no answer holds another."""
    max_change: Annotated[float, Field(ge=0)] | None = None
    """The furthest that an explanation may move the value."""
    advisable: tuple[float, float] | None = None
    """The lowest and the highest value that an explanation may propose."""
    # A clipped value stays the patient's own in `Rows`. Only its code is at the end of the range.
    outside: Literal["error", "clip", "blank"] = "error"
    """What becomes of a value outside `range` or `values`: an error, the nearest allowed value or a blank."""
    plausible: tuple[float, float] | None = added(None)
    """With `outside: clip`, the values that a patient can have. One beyond them gets no score."""
    text: Literal["error", "blank"] = "error"
    """What becomes of a cell that holds no number."""
    blanks: Annotated[tuple[Name, ...], Field(max_length=100)] = ()
    """Further spellings of a blank, such as 999."""
    decimal_mark: Literal[".", ","] | None = added(None)
    """The decimal mark in a cell such as 1,234. The other mark then stands between thousands."""
    date: Literal["age", "year"] | None = None
    """What a date is read as."""
    as_of: datetime.date | None = None
    """The day on which ages are taken."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to read a date such as 03/04/2020."""

    @field_validator("listed")
    @classmethod
    def _ascending(cls, listed: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return listed and tuple(sorted(set(listed)))

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("date"):
            keys = {"mutable": False, "decimals": 0} | keys
        if isinstance(keys, dict) and (
            "blank" in (keys.get("outside"), keys.get("text")) or keys.get("blanks")
        ):
            keys = {"missing": True} | keys
        return keys

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        if ("blank" in (self.outside, self.text) or self.blanks) and not self.missing:
            raise ValueError("`blank` and `blanks` make blanks. Remove `missing: false`")
        if self.date == "age" and not self.as_of:
            raise ValueError("an age needs the day on which it is taken. Add it, as in `as_of: 2024-12-31`")
        if (self.as_of and self.date != "age") or (self.date_order and not self.date):
            raise ValueError("`as_of` needs `date: age`, and `date_order` needs a `date`. Add that")
        if self.date and self.mutable:
            raise ValueError("nobody can change a date. Remove `mutable: true`")
        return self

    @model_validator(mode="after")
    def _holds_values(self) -> Self:
        if any(low > high for low, high in filter(None, [self.range, self.advisable, self.plausible])):
            raise ValueError("a range runs backwards. Write it as [lowest, highest]")
        if (largest := max(map(abs, self.range))) >= 10**MAX_DIGITS or largest * self.scale >= 10**MAX_DIGITS:
            raise ValueError(f"values would need over {MAX_DIGITS} digits. Narrow the range or cut decimals")
        for value in self.listed or ():
            if not self.range[0] <= value <= self.range[1]:
                raise ValueError(f"{value:.15g} in `values` is outside the range. Remove it, or widen that")
            if _decimals(value) > self.places:
                raise ValueError(f"{value:.15g} in `values` has over {self.places} decimals. Raise decimals")
        if self.levels < 1:
            raise ValueError(f"no value with {self.places} decimals lies in the range. Raise decimals")
        if self.advisable_codes[0] > self.advisable_codes[1]:
            raise ValueError("`advisable` holds no value of the range. Move it inside")
        return self

    @cached_property
    def places(self) -> int:
        """`decimals`, or by default enough for the listed values or for a hundred steps across the range."""
        if self.decimals is not None:
            return self.decimals
        if self.listed:
            return min(12, max(map(_decimals, self.listed)))
        return min(12, max(0, math.ceil(2 - math.log10(self.range[1] - self.range[0] or 1))))

    @cached_property
    def scale(self) -> int:
        """The steps of the last decimal in one unit."""
        return int(10**self.places)

    @cached_property
    def first(self) -> int:
        """The lowest step in the range. Codes count from it only in a column with no listed values."""
        return math.ceil(Decimal(repr(self.range[0])) * self.scale)

    @cached_property
    def levels(self) -> int:
        if self.listed:
            return len(self.listed)
        return math.floor(Decimal(repr(self.range[1])) * self.scale) - self.first + 1

    @cached_property
    def advisable_codes(self) -> tuple[int, int]:
        return self.codes_within(*(self.advisable or self.range))

    def codes_within(self, low: float, high: float) -> tuple[int, int]:
        """The first and last code whose value is from `low` to `high`. They cross if there is none."""
        if self.listed:
            return bisect_left(self.listed, low), bisect_right(self.listed, high) - 1
        least, most = (Decimal(repr(float(end))) * self.scale - self.first for end in (low, high))
        return math.ceil(least.max(0).min(self.levels)), math.floor(most.min(self.levels - 1).max(-1))

    def positions(self, values: Floats) -> Floats:
        """Where values lie along the codes: between two if need be, or beyond the first or the last."""
        if not self.listed:
            return values * self.scale - self.first
        beyond = values - np.clip(values, self.listed[0], self.listed[-1])
        return np.asarray(np.interp(values, self.listed, np.arange(self.levels)) + beyond * self.scale)

    def holds(self, values: Floats) -> NDArray[np.bool_]:
        """Which values are inside the range and, once rounded, among any listed values."""
        inside = (values >= self.range[0]) & (values <= self.range[1])
        return inside & np.isin(values.round(self.places), self.listed) if self.listed else inside

    def codes(self, values: Floats) -> Ints:
        """The code of the nearest allowed value."""
        steps = np.rint(self.positions(values)) if self.listed else np.rint(values * self.scale) - self.first
        return np.where(np.isnan(values), self.levels, np.clip(steps, 0, self.levels - 1)).astype(np.int64)

    def values(self, codes: Ints) -> Floats:
        if self.listed:
            return np.array([*self.listed, np.nan])[codes]
        return np.where(codes == self.levels, np.nan, (codes + self.first) / self.scale)


def _decimals(value: float) -> int:
    return max(0, -int(Decimal(repr(value)).normalize().as_tuple().exponent))


class Category(_Column):
    """A column of texts from a list. A text's code is its position in the list."""

    categories: Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_CATEGORIES)]
    """Every category, from public knowledge."""
    transitions: dict[Name, tuple[Name, ...]] | None = None
    """For each category, those to which an explanation may change it."""
    other: Name | None = None
    """The category of every undeclared text. No explanation leads to it."""
    prefixes: Annotated[dict[Name, Name], Field(max_length=MAX_CATEGORIES)] | None = added(None)
    """Marks a column of codes, which are compared as text. An undeclared code takes the category of its
    longest prefix here, and failing that is `other`."""

    @model_validator(mode="after")
    def _names_its_own_categories(self) -> Self:
        require_distinct(self.categories, "category")
        known = set(self.categories)
        if self.other is not None and self.other not in known:
            raise ValueError(f"`other` names {self.other!r}, which is not a category. Add it to them")
        for name in (self.prefixes or {}).values():
            if name not in known:
                raise ValueError(f"{name!r} in prefixes is not a category. {suggest(name, self.categories)}")
        for start, ends in (self.transitions or {}).items():
            for name in (start, *ends):
                if name not in known:
                    raise ValueError(
                        f"{name!r} in transitions is not a category. {suggest(name, self.categories)}"
                    )
        return self

    @property
    def levels(self) -> int:
        return len(self.categories)

    def codes(self, values: Floats) -> Ints:
        return np.where(np.isnan(values), self.levels, values).astype(np.int64)

    def values(self, codes: Ints) -> Floats:
        return np.where(codes == self.levels, np.nan, codes)


Column = Number | Category


def _kind(column: Any) -> str | None:
    if isinstance(column, dict):
        numeric = "categories" not in column and not {"range", "decimals", "values"}.isdisjoint(column)
        return "<number>" if numeric else "<category>"
    return f"<{type(column).__name__.lower()}>" if isinstance(column, Column) else None


_AnyColumn = Annotated[
    Annotated[Number, Tag("<number>")] | Annotated[Category, Tag("<category>")],
    Discriminator(
        _kind,
        custom_error_type="column",
        custom_error_message="Write a column as {range: [lowest, highest]} or {categories: [...]}",
    ),
]


class DraftCost(Frozen):
    """What `ppcf init` spent on finding a schema's facts. It goes wherever the schema goes."""

    noise_multiplier: Annotated[float, Field(ge=0.001, le=1e9)]
    """The noise of the draft's counts, relative to what one patient can move them by."""
    delta: Annotated[float, Field(gt=0, le=0.01)]
    """The chance that one patient's own category was shown."""
    patient_id: Name | None = None
    """The column by which the draft counted patients. Without one, it counted rows."""
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")] | None = added(None)
    """Drawn at random, so that a hospital's ledger can tell a second draft from an edited first one."""


class Schema(Frozen):
    """The public facts about a table: its columns, its outcome and its rules."""

    target: Name
    """The column that the classifier predicts."""
    positive: Name
    """The outcome whose risk is predicted."""
    wanted: Name | None = None
    """The outcome that explanations lead to. By default, any but `positive`.

    If the target has three or more classes and this is not `positive`, the risk is that of any other class.
    """
    columns: Annotated[dict[Name, _AnyColumn], Field(min_length=2, max_length=MAX_COLUMNS)]
    """Each column, by its heading in the table."""
    rules: Annotated[tuple[ExpressionText, ...], Field(max_length=MAX_RULES)] = added(())
    """What is true of every patient, as in `diastolic < systolic`. No synthetic row breaks one."""
    draft: DraftCost | None = None
    """What `ppcf init` spent on drafting this schema. Leave it as it is."""

    @model_validator(mode="after")
    def _has_an_outcome(self) -> Self:
        require_distinct((name.casefold() for name in self.columns), "column")
        outcome = self.columns.get(self.target)
        if outcome is None:
            raise ValueError(
                f"the target {self.target!r} is not a column. {suggest(self.target, self.columns)}"
            )
        if not isinstance(outcome, Category) or outcome.missing or not 2 <= outcome.levels <= MAX_OUTCOMES:
            raise ValueError(f"give the target {self.target!r} 2 to {MAX_OUTCOMES} categories, and no blanks")
        for key, name in (("positive", self.positive), ("wanted", self.wanted)):
            if name is not None and name not in outcome.categories:
                raise ValueError(
                    f"{key} {name!r} is not a category of the target. {suggest(name, outcome.categories)}"
                )
        if sum(c.levels for c in self.specs if isinstance(c, Category)) > MAX_CATEGORIES_IN_ALL:
            raise ValueError(f"there are over {MAX_CATEGORIES_IN_ALL:,} categories in all. Merge rare ones")
        return self

    @model_validator(mode="after")
    def _has_sound_rules(self) -> Self:
        if (self.rules or any(spec.formula or spec.lookup for spec in self.specs)) and self.rulebook:
            from ppcf_fed.data.rules.mending import require_consistent

            require_consistent(self.rulebook)
        return self

    @cached_property
    def rulebook(self) -> "Rulebook":
        """The declared formulas, lookups and rules. A release's `rules` adds those that were found."""
        from ppcf_fed.data.rules.book import Rulebook  # which needs this module

        return Rulebook(self.columns, self.rules, target=self.target)

    @cached_property
    def free_first(self) -> list[int]:
        """The columns, with those that the rules work out from codes last. A synthesizer sees the others."""
        return sorted(range(len(self.columns)), key=self.rulebook.declared.__contains__)

    @cached_property
    def names(self) -> list[str]:
        return list(self.columns)

    @cached_property
    def specs(self) -> list[Column]:
        return list(self.columns.values())

    @cached_property
    def target_index(self) -> int:
        return self.names.index(self.target)

    @cached_property
    def predictors(self) -> list[int]:
        return [index for index in range(len(self.columns)) if index != self.target_index]

    @cached_property
    def predictor_columns(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if name != self.target}

    @property
    def numeric(self) -> NDArray[np.bool_]:
        return np.array([isinstance(spec, Number) for spec in self.specs])

    @property
    def levels(self) -> Ints:
        """By column, which is also the code of its blank."""
        return np.array([spec.levels for spec in self.specs])

    @property
    def outcomes(self) -> tuple[str, ...]:
        outcome = self.columns[self.target]
        assert isinstance(outcome, Category)
        return outcome.categories

    @property
    def wanted_decision(self) -> int:
        return int(self.wanted == self.positive)

    @cached_property
    def positives(self) -> tuple[str, ...]:
        """The outcomes whose risk is predicted: `positive`, or all but another class that is `wanted`."""
        if self.wanted in (None, self.positive):
            return (self.positive,)
        return tuple(outcome for outcome in self.outcomes if outcome != self.wanted)

    @cached_property
    def positive_codes(self) -> list[int]:
        return [self.outcomes.index(outcome) for outcome in self.positives]

    @property
    def risk_of(self) -> str:
        """What the risk is of, in words that follow "the risk of"."""
        title = self.title(self.target)
        if len(self.positives) > 1:
            return f"{title} not being {self.wanted}"
        return title if self.positive.casefold() in ("yes", "1", "true") else f"{title} being {self.positive}"

    def title(self, name: str) -> str:
        """What to call a column in front of a reader."""
        return self.columns[name].label or name

    def with_target(self, predictors: Rows) -> Rows:
        """Whole rows for patients whose outcome is unknown. No model reads the stand-in."""
        return np.insert(predictors, self.target_index, 0, axis=1)

    def codes(self, rows: Rows) -> Codes:
        return np.array([spec.codes(rows[:, index]) for index, spec in enumerate(self.specs)]).T

    def rows(self, codes: Codes) -> Rows:
        return np.array([spec.values(codes[:, index]) for index, spec in enumerate(self.specs)]).T

    def labels(self, codes: Codes) -> NDArray[np.bool_]:
        """Which rows have one of the `positives`."""
        return np.asarray(np.equal.outer(codes[:, self.target_index], self.positive_codes).any(axis=1))
