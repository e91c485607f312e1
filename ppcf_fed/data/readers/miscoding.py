"""Columns that the schema lets pass cell by cell, but whose bulk is in other codes or another unit.

Each sign is a number of patients, which one patient moves by at most one. A real hospital compares it with a
secret threshold, so that whether it joins tells next to nothing about any one of them.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.readers.cells import NUMBER_BLANKS, fold, is_blank, is_pair, plausible
from ppcf_fed.data.readers.mapping import declared
from ppcf_fed.data.readers.reading import Mask, Parsed
from ppcf_fed.data.readers.units import conversions
from ppcf_fed.data.schema import Category, Number
from ppcf_fed.frozen import Floats

MOST_CODES = 20  # of a column that is taken for other codes, and not for free text


class Sign(NamedTuple):
    """`strays` patients of `among` speak for a miscoding, and `against` for the column as it is."""

    column: str
    words: str
    strays: float
    against: float
    among: float | None  # None where a few patients matter, however large the table

    def exceeds(self, share: float, fewest: float) -> bool:
        """Whether the margin is over this share of the patients, who count as `fewest` at the least."""
        if self.among is None:
            return min(self.strays, fewest / 2) - self.against > share * fewest
        return self.strays - self.against > share * max(self.among, fewest)


def signs(parsed: Parsed, weights: Floats, *, is_outcome: bool) -> Iterator[Sign]:
    """`weights` has each row's part of its patient."""
    patients = np.bincount(parsed.cells.which, weights, len(parsed.values)).astype(float)
    if isinstance(parsed.column, Number):
        yield from _of_numbers(parsed, parsed.column, patients)
    elif isinstance(parsed.column, Category):
        yield from _of_codes(parsed, parsed.column, patients, is_outcome=is_outcome)


def stray_numbers(name: str, column: Number, values: Floats) -> Mask:
    """Values that would be usual in another unit, though each may be a patient's true one."""
    low, high = column.range
    strays = (values < low) | (values > high)
    if column.levels > 100 and not column.listed:  # so small that rounding leaves nothing of them
        strays |= (abs(values) < 2.5 / column.scale) & (values != values.round(column.places))
    if units := conversions(name, column):
        own, *others = ((values >= least) & (values <= most) for _, (least, most) in units)
        strays |= ~own & np.any(others, axis=0)
    return strays


def _of_numbers(parsed: Parsed, column: Number, patients: Floats) -> Iterator[Sign]:
    texts, values = parsed.cells.texts, parsed.values
    unread = np.flatnonzero(np.isnan(values)).tolist()
    lost = patients[[at for at in unread if not is_blank(texts[at], column)]]
    # One text that many share, such as 0 or "declined", is the export's blank.
    lost, read = lost.sum() - lost.max(initial=0), patients[~np.isnan(values)].sum()
    least, most = plausible(column)
    wild = patients[(values < least) | (values > most)].sum()
    strays = patients[stray_numbers(parsed.name, column, values)].sum()
    span = f"{column.range[0]:g} to {column.range[1]:g} {column.unit or ''}".strip()
    words = f"looks like another unit, or holds a code for a blank. The schema has {span}."
    yield Sign(parsed.name, words, strays + lost, read - strays, read + lost)
    yield Sign(parsed.name, words, wild, 0, read + lost)


def _of_codes(parsed: Parsed, column: Category, patients: Floats, *, is_outcome: bool) -> Iterator[Sign]:
    texts, other = parsed.cells.texts, column.other
    listed, meant = [name for name in declared(column) if name != other], NUMBER_BLANKS | {fold(other or "")}
    undeclared = defaultdict[str, float](float)
    for at in np.flatnonzero(parsed.undeclared).tolist():
        if fold(texts[at]) not in meant:
            undeclared[texts[at].strip()] += patients[at]
    if not (commonest := nlargest(min(len(listed), MOST_CODES), undeclared, key=undeclared.__getitem__)):
        return
    known = ~parsed.undeclared
    counts = np.bincount(parsed.values[known].astype(int), patients[known], column.levels)
    counts = np.sort(counts[list(map(column.categories.index, listed))])
    shown = ", ".join(repr(text[:60]) for text in commonest[:4])
    fate = f"would count as {other!r}" if other in declared(column) else "have none of its categories"
    words = f"looks like other codes. Patients with {shown} {fate}."
    if is_outcome or is_pair(listed):
        rarer = counts[:-1].sum() if len(counts) > 1 else counts[0]
    else:  # one undeclared text that all patients share may be true of the hospital, as its country is
        commonest, rarer = commonest[1:], counts.sum()
    strays = sum(map(undeclared.__getitem__, commonest))
    yield Sign(parsed.name, words, strays, rarer, None)
    yield Sign(parsed.name, words, strays, counts.sum(), sum(undeclared.values()) + counts.sum())
