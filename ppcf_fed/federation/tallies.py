"""The query by which rules are found: how many patients meet each of many conditions.

One patient may meet many. A patient who meets m of them counts 1/√m in each, so the query's sensitivity is
that of a single count. Nobody breaks a true rule, so any number of those are checked for the price of one.
"""

import math
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ppcf_fed.data.rules.expressions import Expression, Language
from ppcf_fed.data.schema import MAX_DIGITS, Codes, ExpressionText, Schema
from ppcf_fed.frozen import Frozen, Ints
from ppcf_fed.privacy.noise import GRID

MAX_TALLIES = 1_000
MAX_CHARACTERS = 200_000  # of all conditions
MAX_CELLS = 2_000_000  # of all tables


class Digit(Frozen):
    """One digit of a column's code, by which even a very wide column makes a small side of a table."""

    column: Annotated[int, Field(ge=0)]
    unit: Annotated[int, Field(ge=1, le=4 * 10**MAX_DIGITS)] = 1
    base: Annotated[int, Field(ge=1, le=MAX_CELLS)]

    def of(self, codes: Codes) -> Ints:
        """The digit of each row."""
        return codes[:, self.column] // self.unit % self.base


class Slots(Frozen):
    """A table whose cells are each counted in a slot, or at -1 in none."""

    sides: Annotated[tuple[Digit, ...], Field(min_length=1, max_length=2)]
    slots: Ints

    @model_validator(mode="after")
    def _places_every_cell(self) -> Self:
        if self.slots.shape != tuple(side.base for side in self.sides):
            raise ValueError("each cell needs one slot")
        if self.slots.min() < -1 or self.slots.max() > self.slots.size:
            raise ValueError("a slot is out of range")
        return self

    @cached_property
    def size(self) -> int:
        """The number of slots."""
        return max(int(self.slots.max()) + 1, 1)

    def of(self, codes: Codes) -> Ints:
        """The slot of each row."""
        return self.slots[tuple(side.of(codes) for side in self.sides)]


Tally = ExpressionText | Slots  # a condition has one slot, for the rows of which it is true


class Tallies(Frozen):
    """Each tally's slots, end to end, in steps of 1 / GRID."""

    kind: Literal["tallies"] = "tallies"
    tallies: Annotated[list[Tally], Field(min_length=1, max_length=MAX_TALLIES)]

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if self.characters > MAX_CHARACTERS or sum(table.slots.size for table in self._tables) > MAX_CELLS:
            raise ValueError("the tallies are too large")
        return self

    @property
    def _tables(self) -> list[Slots]:
        return [tally for tally in self.tallies if isinstance(tally, Slots)]

    @property
    def characters(self) -> int:
        """The length of all conditions, which bounds the work on a row."""
        return sum(len(tally) for tally in self.tallies if isinstance(tally, str))

    @property
    def powers(self) -> int:
        """How many the conditions take at most. Nothing else that is so short is so slow."""
        return sum(tally.count("**") for tally in self.tallies if isinstance(tally, str))

    @property
    def sizes(self) -> list[int]:
        """Each tally's number of slots."""
        return [1 if isinstance(tally, str) else tally.size for tally in self.tallies]

    @property
    def columns(self) -> set[int]:
        """Those of the tables. `read` checks those of the conditions."""
        return {0} | {side.column for table in self._tables for side in table.sides}

    @property
    def sensitivity(self) -> float:
        """In L2. A row's m entries are each at most GRID / √m."""
        return GRID

    def read(self, schema: Schema) -> list[Expression | Slots]:
        """The tallies, ready for `slots_of`. A `ValueError` if a condition does not fit the schema."""
        language = Language(schema.columns)
        return [language.condition(tally) if isinstance(tally, str) else tally for tally in self.tallies]


def slots_of(tallies: list[Expression | Slots], codes: Codes, schema: Schema) -> Ints:
    """By tally and row, the slot in which the row counts, or -1."""
    rows = schema.rows(codes)
    return np.array([t.of(codes) if isinstance(t, Slots) else (t.of(rows) == 1) - 1 for t in tallies])


def tallied(slots: Ints, sizes: list[int]) -> Ints:
    """The query's exact vector. Rows that count nowhere go to a spare slot, so all take the same work."""
    steps = np.array([math.isqrt(GRID**2 // max(met, 1)) for met in range(len(slots) + 1)], float)
    weights = steps[(slots >= 0).sum(axis=0)]
    parts = [np.bincount(own + 1, weights, size + 1)[1:] for own, size in zip(slots, sizes, strict=True)]
    return np.concatenate(parts).astype(np.int64)
