"""A table's derived columns. They are worked out row by row, whether the file has them or not."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.readers.cells import Identifier, fold
from ppcf_fed.data.readers.dates import readings
from ppcf_fed.data.readers.sheet import Cells
from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.rules.rule import Derivation, Mask
from ppcf_fed.data.schema import Column, Number, Rows
from ppcf_fed.frozen import Floats

UNDATED = (
    "cannot be worked out, as a date has no day or could mean two. "
    "Write dates like 1980-12-31, or give their columns a `date_order`."
)


class WorkedOut(NamedTuple):
    """One derived column, with the rows that need a word."""

    name: str
    replaced: Mask  # the file had another value
    unfit: Mask  # the column does not allow the result, and holds the nearest value
    undated: Mask  # the dates do not give it, and nor does the file


def derived_names(columns: Mapping[str, Column | Identifier]) -> list[str]:
    """The columns that a table may leave out."""
    return [name for name, column in columns.items() if not isinstance(column, Identifier) and column.derived]


def work_out(
    rows: Rows, columns: Mapping[str, Column | Identifier], cells: Mapping[str, Cells]
) -> Iterator[WorkedOut]:
    """Writes each derived column into `rows`. `cells` has the texts of the columns that the file has."""
    specs = {name: column for name, column in columns.items() if not isinstance(column, Identifier)}
    book, places = Rulebook(specs), [list(columns).index(name) for name in specs]
    # Inputs are rounded and clipped first, so that an explanation gets the same result from their codes.
    inputs = np.full((2 * len(specs), len(rows)), np.nan).T
    for column in {column for step in book.steps for column in step.expression.columns}:
        name, spec = book.names[column % len(specs)], book.specs[column % len(specs)]
        inputs[:, column % len(specs)] = spec.values(spec.codes(rows[:, places[column % len(specs)]]))
        if column >= len(specs) and name in cells and isinstance(spec, Number):
            inputs[:, column] = _days(cells[name], spec)
    for step in book.steps:
        spec, own = step.spec, rows[:, places[step.column]].copy()
        undated, result = _undated(step, inputs), spec.values(step.codes(inputs))
        trusted = (undated | bool(spec.lookup and spec.lookup.learned)) & ~np.isnan(own)
        inputs[:, step.column] = np.where(trusted, spec.values(spec.codes(own)), result)
        rows[:, places[step.column]] = np.where(trusted, own, result)
        # A file's decimals may come from inputs that were rounded afterwards.
        has_decimals = isinstance(spec, Number) and spec.places > 0
        leeway = (3 * step.slack + 0.01 * np.abs(result)) if has_decimals else step.slack
        replaced = ~trusted & ~np.isnan(own) & ~(np.abs(own - result) <= leeway)
        unfit = step.breaks(inputs) & ~trusted & ~undated
        yield WorkedOut(book.names[step.column], replaced, unfit, undated & ~trusted)


def _days(cells: Cells, column: Number) -> Floats:
    """Each row's day, counted from a fixed one. A blank where its text means no day, or two."""
    meanings = (set(readings(fold(text), column.date_order)) for text in cells.texts)
    return np.array([days.pop().toordinal() if len(days) == 1 else np.nan for days in meanings])[cells.which]


def _undated(step: Derivation, inputs: Rows) -> Mask:
    width = inputs.shape[1] // 2
    days = [column for column in step.expression.columns if column >= width]
    years = [column - width for column in days]
    return np.asarray((np.isnan(inputs[:, days]) & ~np.isnan(inputs[:, years])).any(axis=1))
