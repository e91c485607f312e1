"""Small tables of counts over a few columns."""

import math
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Frozen, Ints


class Axis(Frozen):
    """One side of a table: the codes from `starts[i]` up to the next start count in `groups[i]`."""

    column: Annotated[int, Field(ge=0)]
    starts: Ints
    groups: Ints
    by_last_digit: bool = False  # each group is split in ten
    centred: bool = False  # each count has the mean along this axis taken off

    @model_validator(mode="after")
    def _places_every_code(self) -> Self:
        if self.starts.ndim != 1 or self.starts.shape != self.groups.shape or not len(self.starts):
            raise ValueError("each start needs one group")
        if self.starts[0] != 0 or (self.starts[1:] <= self.starts[:-1]).any() or self.groups.min() < 0:
            raise ValueError("starts must rise from 0, and groups cannot be negative")
        return self

    @classmethod
    def cut_at(cls, column: int, starts: Ints, *, by_last_digit: bool = False) -> Self:
        return cls(column=column, starts=starts, groups=np.arange(len(starts)), by_last_digit=by_last_digit)

    @cached_property
    def size(self) -> int:
        return (int(self.groups.max()) + 1) * (10 if self.by_last_digit else 1)

    def place(self, codes: Ints) -> Ints:
        groups = self.groups[np.searchsorted(self.starts, codes, side="right") - 1]
        return groups * 10 + codes % 10 if self.by_last_digit else groups


Table = tuple[Axis, ...]


def shape(table: Table) -> tuple[int, ...]:
    return tuple(axis.size for axis in table)


def row_length(table: Table) -> float:
    """The L2 norm of one row's part in the table. Centring shortens it, and so cuts the noise."""
    return math.sqrt(math.prod(1 - 1 / axis.size for axis in table if axis.centred))


def denominator(table: Table) -> int:
    """What `count` multiplies a centred table by, to keep it whole."""
    return math.prod(axis.size for axis in table if axis.centred)


def count(tables: list[Table], codes: Codes) -> list[Ints]:
    """Each table's cells, flattened. Before any centring, a row falls in exactly one cell of each."""
    axes = {id(axis): axis for table in tables for axis in table}
    places = {key: (axis.place(codes[:, axis.column]), axis.size) for key, axis in axes.items()}
    counts = []
    for table in tables:
        sides, sizes = zip(*(places[id(axis)] for axis in table), strict=True)
        cells = np.bincount(np.ravel_multi_index(sides, sizes), minlength=math.prod(sizes)).reshape(sizes)
        for side, axis in enumerate(table):
            if axis.centred:
                cells = cells * sizes[side] - cells.sum(axis=side, keepdims=True)
        counts.append(cells.ravel())
    return counts
