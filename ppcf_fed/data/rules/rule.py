"""One rule, ready to be applied to whole columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.rules import operations
from ppcf_fed.data.rules.expressions import Expression
from ppcf_fed.data.schema import Category, Column, Lookup, Number, Rows
from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats, Ints

Mask = NDArray[np.bool_]
YEAR = 365.25  # days
MOST_DATES = 4  # in one formula


@dataclass(frozen=True, eq=False)
class Rule:
    """Something that every row keeps to."""

    text: str
    columns: tuple[int, ...]  # those that it is about, with each derived one replaced by its sources
    found: bool  # in training; otherwise it was declared
    breaks: Callable[[Rows], Mask]


@dataclass(frozen=True, eq=False)
class Derivation:
    """How one column follows from others."""

    column: int
    spec: Column
    expression: Expression
    declared: bool  # otherwise a blank stays, and so does a value where the expression gives a blank
    tolerance: float = 0.0

    def codes(self, rows: Rows) -> Ints:
        """The nearest allowed values. Where there is none, the column's first."""
        exact = self.expression.of(rows)
        if not self.declared:
            own = rows[:, self.column]
            exact = np.where(np.isnan(exact + own), own, exact)
        return self.spec.codes(exact) if self.spec.missing else self.spec.codes(exact) % self.spec.levels

    def breaks(self, rows: Rows) -> Mask:
        exact, own = self.expression.of(rows), rows[:, self.column]
        off = np.abs(own - exact) > self.slack
        return np.asarray(off | (np.isnan(own) != np.isnan(exact)) if self.declared else off)

    @property
    def slack(self) -> float:
        """How far a value may be from the exact one."""
        return self.tolerance + (0.5001 / self.spec.scale if isinstance(self.spec, Number) else 0)


def is_false(condition: Expression, rows: Rows) -> Mask:
    return np.asarray(condition.of(rows) == 0)


def misses_dates(timed: Derivation, specs: list[Column], rows: Rows) -> Mask:
    """For a formula of days: rows whose value fits no days inside their years or ages."""
    dates = [column - len(specs) for column in timed.expression.columns if column >= len(specs)]
    if isinstance(timed.spec, Category):
        return np.zeros(len(rows), bool)
    with_days, results = np.c_[rows, rows], []
    for ends in product((0, 1), repeat=len(dates)):
        for column, end in zip(dates, ends, strict=True):
            with_days[:, len(specs) + column] = _day_at(specs[column], rows[:, column], end)
        results.append(timed.expression.of(with_days))
    own, lowest, highest = rows[:, timed.column], np.min(results, axis=0), np.max(results, axis=0)
    outside = (own < lowest - timed.slack) | (own > highest + timed.slack)
    return np.asarray(outside | (np.isnan(own) != np.isnan(lowest)))


def _day_at(spec: Column, values: Floats, end: int) -> Floats:
    """The first or last day of a year, or of birth for an age, with a day to spare for leap years."""
    assert isinstance(spec, Number)
    if spec.as_of is None:
        return (values + end) * YEAR + (2 * end - 1)
    today = spec.as_of.year * YEAR + spec.as_of.timetuple().tm_yday
    return today - (values + 1 - end) * YEAR + 2 * (2 * end - 1)


def looked_up(lookup: Lookup, result: Column, columns: Mapping[str, Column], *, whole: bool) -> Expression:
    """The value of `result` for each row's key. A key that is not listed gives a blank, unless `whole`."""
    key = key_of(lookup, columns)
    table = np.full(key.levels + 1, np.nan)
    keys = _values(list(lookup.values or {}), key, f"{lookup.column!r}")
    table[key.codes(keys)] = _values(list((lookup.values or {}).values()), result, "this column")
    if whole and (absent := np.flatnonzero(np.isnan(table[:-1]))).size:
        first = spelled(key, int(absent[0]))
        raise ValueError(f"there is no value for {first!r}. Add one, or give this column `missing: true`")
    source = Expression("number", column=list(columns).index(lookup.column))
    return Expression("number", partial(_entries, table, key), (source,), may_be_blank=key.missing)


def key_of(lookup: Lookup, columns: Mapping[str, Column]) -> Column:
    """The column in which a lookup looks."""
    if (key := columns.get(lookup.column)) is None:
        raise ValueError(f"{lookup.column!r} is not a column. {suggest(lookup.column, columns)}")
    if key.levels > Lookup.MOST_KEYS:
        raise ValueError(f"{lookup.column!r} can have over {Lookup.MOST_KEYS:,} values. List its `values`")
    return key


def spelled(spec: Column, code: int) -> str:
    """A code's value as a schema spells it."""
    if isinstance(spec, Category):
        return spec.categories[code]
    return f"{spec.values(np.array(code)):.15g}"


def _entries(table: Floats, key: Column, values: Floats) -> Floats:
    return operations.translate(table, key.codes(values).astype(float))


def _values(texts: list[str], spec: Column, whose: str) -> Floats:
    if isinstance(spec, Category):
        positions = {name: float(at) for at, name in enumerate(spec.categories)}
        for text in texts:
            if text not in positions:
                raise ValueError(f"{text!r} is not a category of {whose}. {suggest(text, positions)}")
        return np.array([positions[text] for text in texts])
    values = np.array(list(map(_number, texts)))
    for position in np.flatnonzero(~spec.holds(values)):
        raise ValueError(f"{texts[position]!r} is not a number that {whose} allows. Correct it, or the range")
    return values


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
