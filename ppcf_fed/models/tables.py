"""Marginals: small tables of counts, in which every row falls in exactly one cell.

A side of a table sorts rows into groups: by one column (`Axis`), by the leaves of a decision tree (`Tree`)
or by a sum of points (`Score`). The last two are how a learned discriminator reaches a hospital.
"""

import math
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Frozen, Ints

MAX_SPLITS = 255
MAX_TERMS = 200
MAX_POINTS = 2**32  # so that no sum of points overflows


class Axis(Frozen):
    """One column as a side: the codes from `starts[i]` up to the next start count in `groups[i]`."""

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
        """An axis with one group from each start."""
        return cls(column=column, starts=starts, groups=np.arange(len(starts)), by_last_digit=by_last_digit)

    @cached_property
    def size(self) -> int:
        """The number of groups."""
        return (int(self.groups.max()) + 1) * (10 if self.by_last_digit else 1)

    @property
    def axes(self) -> tuple["Axis", ...]:
        """Itself, as a tree or a score gives the axes that it reads."""
        return (self,)

    def place(self, codes: Ints) -> Ints:
        """The group of each of the column's codes."""
        groups = self.groups[np.searchsorted(self.starts, codes, side="right") - 1]
        return groups * 10 + codes % 10 if self.by_last_digit else groups

    def place_rows(self, codes: Codes) -> Ints:
        """The group of each row."""
        return self.place(codes[:, self.column])


class Tree(Frozen):
    """A decision tree whose groups are its leaves. All rows start in leaf 0.

    Split i moves to leaf i + 1 the rows of leaf `parents[i]` that `axes[i]` does not put in group 0.
    """

    axes: Annotated[tuple[Axis, ...], Field(min_length=1, max_length=MAX_SPLITS)]
    parents: Ints
    centred: ClassVar[bool] = False

    @model_validator(mode="after")
    def _splits_its_own_leaves(self) -> Self:
        if self.parents.shape != (len(self.axes),):
            raise ValueError("each split needs one leaf")
        if (self.parents < 0).any() or (self.parents > np.arange(len(self.axes))).any():
            raise ValueError("a split must be of a leaf that exists")
        return self

    @property
    def size(self) -> int:
        """The number of leaves."""
        return len(self.axes) + 1

    def place_rows(self, codes: Codes) -> Ints:
        """The leaf of each row. Every split is tried on every row, so the work is the same for any values."""
        leaves = np.zeros(len(codes), np.int64)
        for split, (axis, parent) in enumerate(zip(self.axes, self.parents, strict=True)):
            moves = (leaves == parent) & (axis.place_rows(codes) != 0)
            leaves += moves * (split + 1 - parent)
        return leaves


class Score(Frozen):
    """Bands of a sum of points. Each of `axes` gives a row as many points as the number of its group."""

    axes: Annotated[tuple[Axis, ...], Field(min_length=1, max_length=MAX_TERMS)]
    cuts: Ints  # the lowest sum of each band but the first
    centred: ClassVar[bool] = False

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.cuts.ndim != 1 or (self.cuts[1:] <= self.cuts[:-1]).any():
            raise ValueError("the cuts must rise")
        if max(axis.size for axis in self.axes) > MAX_POINTS:
            raise ValueError("a column gives too many points")
        return self

    @property
    def size(self) -> int:
        """The number of bands."""
        return len(self.cuts) + 1

    def points(self, codes: Codes) -> Ints:
        """The sum for each row."""
        return np.sum([axis.place_rows(codes) for axis in self.axes], axis=0)

    def place_rows(self, codes: Codes) -> Ints:
        """The band of each row."""
        return np.searchsorted(self.cuts, self.points(codes), side="right")


Side = Axis | Tree | Score
Table = tuple[Side, ...]


def shape(table: Table) -> tuple[int, ...]:
    """The number of groups along each side."""
    return tuple(side.size for side in table)


def row_length(table: Table) -> float:
    """The L2 norm of one row's part in the table: √∏(1 - 1/k) over the centred sides, each of k groups."""
    return math.sqrt(math.prod(1 - 1 / side.size for side in table if side.centred))


def denominator(table: Table) -> int:
    """What `count` multiplies a centred table by, to keep it whole."""
    return math.prod(side.size for side in table if side.centred)


def count(tables: list[Table], codes: Codes) -> list[Ints]:
    """Each table's cells, flattened. Before any centring, a row falls in exactly one cell of each."""
    codes = np.asfortranarray(codes)
    sides = {id(side): side for table in tables for side in table}
    places = {key: side.place_rows(codes) for key, side in sides.items()}
    counts = []
    for table in tables:
        sizes, flat = shape(table), places[id(table[0])]
        for side in table[1:]:
            flat = flat * side.size + places[id(side)]
        cells = np.bincount(flat, minlength=math.prod(sizes)).reshape(sizes)
        for position, side in enumerate(table):
            if side.centred:
                cells = cells * sizes[position] - cells.sum(axis=position, keepdims=True)
        counts.append(cells.ravel())
    return counts
