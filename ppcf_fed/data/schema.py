"""The public facts about a table.

In memory a table is `Rows`: one float a value, in the schema's column order. A category is its
position in the list, and a blank is NaN. A value's *code* is its position among all the values that
its column allows, with the blank last. The models see only `Codes`.
"""

import datetime
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator, Field, StringConstraints, Tag, field_validator, model_validator

from ppcf_fed.data.outcomes import Classes, Outcome, Quantity, TimeToEvent
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Floats, Frozen, Ints, added

if TYPE_CHECKING:
    from ppcf_fed.data.rules.book import Rulebook
    from ppcf_fed.data.rules.found import Found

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
    id_case: Literal["matters", "ignored"] | None = added(None)
    """Whether it took `a17` and `A17` for two patients or one, if it was told."""
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")] | None = added(None)
    """Drawn at random, so that a hospital's ledger can tell a second draft from an edited first one."""


class Schema(Frozen):
    """The public facts about a table: its columns, its outcome and its rules."""

    target: Name | None = None
    """The column that is predicted. Without one, the release has synthetic rows only."""
    positive: Name | None = None
    """The category whose risk is predicted."""
    wanted: Name | Annotated[tuple[Name | None, ...], Field(min_length=1, max_length=MAX_OUTCOMES)] | None = (
        None
    )
    """What explanations lead to: a class, a list of classes, or a number's [lowest, highest].

    By default, any class but `positive`. Unless it is `positive` itself, the risk is that of anything else.
    """
    time: Name | None = added(None)
    """The column of the time to the target's event, or to the end of follow-up for those without it."""
    horizon: float | None = added(None)
    """With a `time`, the risk is that of the event up to this time."""
    columns: Annotated[dict[Name, _AnyColumn], Field(min_length=2, max_length=MAX_COLUMNS)]
    """Each column, by its heading in the table."""
    rules: Annotated[tuple[ExpressionText, ...], Field(max_length=MAX_RULES)] = added(())
    """What is true of every patient, as in `diastolic < systolic`. No synthetic row breaks one."""
    draft: DraftCost | None = None
    """What `ppcf init` spent on drafting this schema. Leave it as it is."""

    @model_validator(mode="after")
    def _has_an_outcome(self) -> Self:
        require_distinct((name.casefold() for name in self.columns), "column")
        if self.target is not None:
            assert self.outcome  # which checks its own keys
        elif given := [k for k in ("positive", "wanted", "time", "horizon") if getattr(self, k) is not None]:
            raise ValueError(f"`{given[0]}` needs a `target`. Add one, or remove it for synthetic rows only")
        if not self.predictors:
            raise ValueError("there is no column to predict from. Add one")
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
        return self.rules_with(())

    def rules_with(self, found: "Sequence[Found]") -> "Rulebook":
        """The declared rules, and these found ones."""
        from ppcf_fed.data.rules.book import Rulebook  # which needs this module

        return Rulebook(self.columns, self.rules, found, self.outcome_columns)

    @cached_property
    def outcome(self) -> Outcome:
        """What is predicted. Whatever needs that is refused here if there is no target."""
        if self.target is None:
            raise InputError(
                "The schema has no `target`, so its release has synthetic rows only, and no model to predict "
                "or explain with. Use `sample`, or train again with a target."
            )
        spec = self._known("target", self.target)
        if (self.time is None) != (self.horizon is None):
            raise ValueError("a time to an event needs both `time` and `horizon`. Add the other")
        if isinstance(spec, Number):
            if self.time is not None:
                raise ValueError(f"with a `time`, give the target {self.target!r} categories, such as [0, 1]")
            return Quantity(self, spec)
        if not 2 <= spec.levels <= MAX_OUTCOMES:
            raise ValueError(f"give the target {self.target!r} 2 to {MAX_OUTCOMES} categories, and no blanks")
        if self.time is None or self.horizon is None:
            return Classes(self, spec)
        if not isinstance(clock := self._known("time", self.time), Number):
            raise ValueError(f"the time {self.time!r} must be a number. Give it a `range`")
        return TimeToEvent(self, spec, clock, self.horizon)

    def _known(self, key: str, name: str) -> Column:
        if name not in self.columns:
            raise ValueError(f"the {key} {name!r} is not a column. {suggest(name, self.columns)}")
        if self.columns[name].missing:
            raise ValueError(
                f"the {key} {name!r} may have no blanks. Leave such rows out with `skip_unknown_outcomes`"
            )
        return self.columns[name]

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

    @property
    def target_index(self) -> int:
        return self.outcome.column

    @cached_property
    def outcome_columns(self) -> list[int]:
        """The target and any time, if there is a target. They are unknown when the risk is predicted."""
        return [self.names.index(name) for name in (self.target, self.time) if name is not None]

    @cached_property
    def predictors(self) -> list[int]:
        return [index for index in range(len(self.columns)) if index not in self.outcome_columns]

    @cached_property
    def predictor_columns(self) -> dict[str, Column]:
        return {self.names[index]: self.specs[index] for index in self.predictors}

    @property
    def numeric(self) -> NDArray[np.bool_]:
        return np.array([isinstance(spec, Number) for spec in self.specs])

    @property
    def levels(self) -> Ints:
        """By column, which is also the code of its blank."""
        return np.array([spec.levels for spec in self.specs])

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.outcome.classes

    @property
    def positive_codes(self) -> list[int]:
        return self.outcome.positive_codes

    @property
    def positives(self) -> tuple[str, ...]:
        """The `outcomes` whose risk is predicted."""
        return tuple(self.outcomes[code] for code in self.positive_codes)

    @property
    def wanted_decision(self) -> int:
        return int(self.positive is not None and self.wanted in (self.positive, (self.positive,)))

    def title(self, name: str) -> str:
        """What to call a column in front of a reader."""
        return self.columns[name].label or name

    def with_target(self, predictors: Rows) -> Rows:
        """Whole rows for patients whose outcome is unknown. No model reads the stand-in."""
        rows = np.zeros((len(predictors), len(self.columns)))
        rows[:, self.predictors] = predictors
        return rows

    def codes(self, rows: Rows) -> Codes:
        return np.array([spec.codes(rows[:, index]) for index, spec in enumerate(self.specs)]).T

    def rows(self, codes: Codes) -> Rows:
        return np.array([spec.values(codes[:, index]) for index, spec in enumerate(self.specs)]).T

    def labels(self, codes: Codes) -> NDArray[np.bool_]:
        """Which rows are seen to have what the risk is of."""
        return self.outcome.labels(codes)
