"""The public facts about a table.

In memory a table is `Rows`: one float a value, in the schema's column order. A category is its
position in the list, and a blank is NaN. A value's *code* is its position among all the values that
its column allows, with the blank last. The models see only `Codes`.
"""

import datetime
import math
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Discriminator, Field, StringConstraints, Tag, model_validator

from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats, Frozen, Ints

MAX_COLUMNS = 200
MAX_CATEGORIES = 2_000
MAX_CATEGORIES_IN_ALL = 5_000
MAX_OUTCOMES = 100
MAX_DIGITS = 15  # a float holds every integer of this many digits

Rows = NDArray[np.float64]
Codes = NDArray[np.int64]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}*$")
]


def require_distinct(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the {what} {repeated[0]!r} is listed twice. Remove one")


class _Column(Frozen):
    label: Name | None = None
    missing: bool = False
    mutable: bool = True
    direction: Literal["up", "down"] | None = None


class Number(_Column):
    range: tuple[float, float]
    unit: Name | None = None
    decimals: Annotated[int, Field(ge=0, le=12)] | None = None
    max_change: Annotated[float, Field(ge=0)] | None = None
    advisable: tuple[float, float] | None = None  # where an explanation may move a value to
    # A clipped value stays the patient's own in `Rows`. Only its code is at the end of the range.
    outside: Literal["error", "clip", "blank"] = "error"
    text: Literal["error", "blank"] = "error"  # a cell such as "12 kg" in a table to train or test on
    blanks: Annotated[tuple[Name, ...], Field(max_length=100)] = ()  # further spellings of a blank
    date: Literal["age", "year"] | None = None  # what a date is read as
    as_of: datetime.date | None = None  # the day on which ages are taken
    date_order: Literal["day-first", "month-first"] | None = None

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
        if any(low > high for low, high in filter(None, [self.range, self.advisable])):
            raise ValueError("a range runs backwards. Write it as [lowest, highest]")
        if (largest := max(map(abs, self.range))) >= 10**MAX_DIGITS or largest * self.scale >= 10**MAX_DIGITS:
            raise ValueError(f"values would need over {MAX_DIGITS} digits. Narrow the range or cut decimals")
        if self.levels < 1:
            raise ValueError(f"no value with {self.places} decimals lies in the range. Raise decimals")
        if self.advisable_codes[0] > self.advisable_codes[1]:
            raise ValueError("`advisable` holds no value of the range. Move it inside")
        return self

    @cached_property
    def places(self) -> int:
        """`decimals`, or by default enough for a hundred steps across the range."""
        if self.decimals is not None:
            return self.decimals
        return min(12, max(0, math.ceil(2 - math.log10(self.range[1] - self.range[0] or 1))))

    @cached_property
    def scale(self) -> int:
        return int(10**self.places)

    @cached_property
    def first(self) -> int:
        return math.ceil(Decimal(repr(self.range[0])) * self.scale)

    @cached_property
    def levels(self) -> int:
        return math.floor(Decimal(repr(self.range[1])) * self.scale) - self.first + 1

    @cached_property
    def advisable_codes(self) -> tuple[int, int]:
        low, high = (Decimal(repr(end)) * self.scale - self.first for end in self.advisable or self.range)
        return max(0, math.ceil(low)), min(self.levels - 1, math.floor(high))

    def codes(self, values: Floats) -> Ints:
        steps = np.clip(np.rint(values * self.scale) - self.first, 0, self.levels - 1)
        return np.where(np.isnan(values), self.levels, steps).astype(np.int64)

    def values(self, codes: Ints) -> Floats:
        return np.where(codes == self.levels, np.nan, (codes + self.first) / self.scale)


class Category(_Column):
    categories: Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_CATEGORIES)]
    transitions: dict[Name, tuple[Name, ...]] | None = None
    other: Name | None = None  # the category of every undeclared text; no explanation leads to it

    @model_validator(mode="after")
    def _names_its_own_categories(self) -> Self:
        require_distinct(self.categories, "category")
        known = set(self.categories)
        if self.other is not None and self.other not in known:
            raise ValueError(f"`other` names {self.other!r}, which is not a category. Add it to them")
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
        numeric = "categories" not in column and ("range" in column or "decimals" in column)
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
    delta: Annotated[float, Field(gt=0, le=0.01)]  # the chance that one patient's own category was shown
    patient_id: Name | None = None  # the column by which it counted; otherwise each row was counted


class Schema(Frozen):
    target: Name
    positive: Name
    wanted: Name | None = None
    columns: Annotated[dict[Name, _AnyColumn], Field(min_length=2, max_length=MAX_COLUMNS)]
    draft: DraftCost | None = None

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

    def with_target(self, predictors: Rows) -> Rows:
        """Whole rows for patients whose outcome is unknown. No model reads the stand-in."""
        return np.insert(predictors, self.target_index, 0, axis=1)

    def codes(self, rows: Rows) -> Codes:
        return np.array([spec.codes(rows[:, index]) for index, spec in enumerate(self.specs)]).T

    def rows(self, codes: Codes) -> Rows:
        return np.array([spec.values(codes[:, index]) for index, spec in enumerate(self.specs)]).T

    def labels(self, codes: Codes) -> NDArray[np.bool_]:
        """Which rows have the positive outcome."""
        return np.asarray(codes[:, self.target_index] == self.outcomes.index(self.positive))
