"""From a table's cells to rows, with the faults of each row and notes on what the schema let pass."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.readers.cells import (
    MAX_FAULTS,
    Identifier,
    is_blank,
    quantity,
    slip_for,
    unit_key,
)
from ppcf_fed.data.readers.derived import UNDATED, WorkedOut, derived_names, work_out
from ppcf_fed.data.readers.mapping import Mapped, MappedSheet
from ppcf_fed.data.readers.sheet import FAULTS_SHOWN, Body, Cells, Sheet
from ppcf_fed.data.schema import Category, Column, Number, Rows
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints

OFTEN_CLIPPED = 0.2
_MOST_SLIPS = 200  # undeclared texts of a column that are compared with its categories
_TOTAL = re.compile(r"\s*((grand |sub-? ?)?totals?|sum|mean|median|average)\s*:?\s*", re.IGNORECASE)

Columns = Mapping[str, Column | Identifier]
Mask = NDArray[np.bool_]


class Screened(NamedTuple):
    """A table's good rows in order, and the fault of each other row by its number from 0."""

    rows: Rows
    faults: dict[int, str]

    @property
    def numbers(self) -> Ints:
        """The number of each good row."""
        return np.delete(np.arange(len(self.rows) + len(self.faults)), list(self.faults))

    def spread(self, values: NDArray[np.generic], filler: object) -> NDArray[Any]:
        """The good rows' values, with `filler` in the place of each bad row."""
        places = np.array(list(self.faults), np.int64) - np.arange(len(self.faults))
        return np.insert(
            values.astype(np.result_type(values, np.array(filler))), places, np.array(filler), axis=0
        )


class Parsed(NamedTuple):
    """One column. `values` and `problems` go by the position among its distinct texts."""

    name: str
    column: Column | Identifier
    cells: Cells
    values: Floats
    problems: dict[int, str]

    def rows_with(self, positions: list[int]) -> Mask:
        marked = np.zeros(len(self.values), bool)
        marked[positions] = True
        return marked[self.cells.which]

    def passes(self, rows: Ints, among: Mask, test: Callable[[str, Column], bool]) -> Mask:
        """Which of the rows hold a text that is `among` the marked ones and passes the test."""
        assert not isinstance(self.column, Identifier)
        which = self.cells.which[rows]
        marked = np.unique(which[among[which]]).tolist()
        return np.isin(which, [at for at in marked if test(self.cells.texts[at], self.column)])

    @property
    def undeclared(self) -> Mask:
        """Which texts have no value, or only that of `other`."""
        if isinstance(self.column, Category) and self.column.other is not None:
            return np.isnan(self.values) | (self.values == self.column.categories.index(self.column.other))
        return np.isnan(self.values)


class Reading:
    """A table's `rows`, and which are `bad`. What a row's cells mean depends on that row alone."""

    def __init__(
        self,
        sheet: Sheet,
        body: Body,
        columns: Columns,
        positions: dict[str, int],
        *,
        training: bool,
        lenient: bool,
    ) -> None:
        self._sheet, self._body, self._training = sheet, body, training
        self.rows = np.empty((len(columns), body.size)).T
        self.parsed: list[Parsed] = []
        derived = derived_names(columns)
        mapping = sheet.mapping if isinstance(sheet, MappedSheet) else {}
        unrecorded = [name for name, entry in mapping.items() if not entry.recorded]
        self.absent = [name for name in columns if name not in (*positions, *derived, *unrecorded)]
        ids = [index for index, column in enumerate(columns.values()) if isinstance(column, Identifier)]
        self._ids = self.rows[:, ids[0]] if ids else None
        for index, (name, column) in enumerate(columns.items()):
            if name not in positions:
                self.rows[:, index] = np.nan
                continue
            cells = body.cells[positions[name]]
            values, problems = mapping.get(name, Mapped()).parse(
                cells,
                column,
                decimal_comma=sheet.separator not in (None, ","),
                typed=sheet.separator is not None,
                training=training,
                lenient=lenient,
            )
            self.rows[:, index] = values[cells.which]
            if name not in derived:
                self.parsed.append(Parsed(name.strip(), column, cells, values, problems))
        # A row that is wrong as a whole has one fault, and none for its cells.
        self._strangers = {row: fault for row, fault in self._no_patients() if row not in body.broken}
        texts = {name: body.cells[at] for name, at in positions.items()}
        self._worked_out = list(work_out(self.rows, columns, texts)) if derived else []
        for result in (result for result in self._worked_out if result.undated.any()):
            undated = Cells(["", ""], result.undated.astype(np.int64))
            self.parsed.append(Parsed(result.name, Identifier(), undated, np.ones(2), {1: UNDATED}))
        self._whole = np.zeros(body.size, bool)
        self._whole[[*body.broken, *self._strangers]] = True
        self.bad = self._whole.copy()
        for parsed in self.parsed:
            if parsed.problems and not (lenient and parsed.column.missing):
                self.bad |= parsed.rows_with(list(parsed.problems))
        self.summary = list(self._first_faults())

    @cached_property
    def weights(self) -> Floats:
        """Each row's part of its patient, so that one with many visits has no more say in a check."""
        if self._ids is None:
            return np.ones(len(self.rows))
        _, patient, visits = np.unique(self._ids, return_inverse=True, return_counts=True, equal_nan=False)
        return 1 / visits[patient]

    def misfits(self) -> tuple[Mask, list[str]]:
        """Which rows a lenient reading left out or changed, and a note on each column that it clipped."""
        changed, notes = self.bad.copy(), []
        for parsed in self.parsed:
            changed |= parsed.rows_with(list(parsed.problems))
            if isinstance(column := parsed.column, Number) and column.outside == "error":
                clipped = ((parsed.values < column.range[0]) | (parsed.values > column.range[1]))[
                    parsed.cells.which
                ]
                changed |= clipped
                if len(rows := np.flatnonzero(clipped)):
                    notes.append(
                        f"{self._sheet.source}, column {parsed.name!r}: {len(rows):,} of the values are "
                        f"outside the range and count as its end, as in {self._body.place(rows[0])}."
                    )
        return changed, notes

    def faults(self) -> dict[int, str]:
        """All that is wrong with each bad row, a line for each fault."""
        found = {row: [fault] for row, fault in {**self._body.broken, **self._strangers}.items()}
        for parsed in self.parsed:
            for row in self._faulty_rows(parsed).tolist():
                found.setdefault(row, []).append(self._fault(parsed, row))
        return {row: "\n".join(found[row]) for row in sorted(found)}

    @property
    def notes(self) -> Iterator[str]:
        """What the schema let pass, though whoever wrote the table may not know it."""
        for name in self.absent:
            yield f"{self._sheet.header_place}: there is no column {name!r}, so it is blank in every row."
        for parsed in self.parsed:
            for note in self._losses(parsed) if isinstance(parsed.column, Number) else self._slips(parsed):
                yield f"{self._sheet.source}, column {parsed.name!r}: {note}"
        for result in self._worked_out:
            yield from self._disagreements(result)

    def _disagreements(self, result: WorkedOut) -> Iterator[str]:
        for which, what in (
            (result.replaced, "the schema gives another value than the table, and replaces it"),
            (result.unfit, "the schema gives no value that the column allows, so the nearest counts"),
        ):
            if len(rows := np.flatnonzero(which & ~self.bad)):
                place = f"{self._sheet.source}, column {result.name!r}"
                yield f"{place}: in {len(rows):,} of the rows, such as {self._body.place(rows[0])}, {what}."

    def _faulty_rows(self, parsed: Parsed) -> Ints:
        if not parsed.problems:
            return np.zeros(0, np.int64)
        return np.flatnonzero(parsed.rows_with(list(parsed.problems)) & ~self._whole)

    def _fault(self, parsed: Parsed, row: int) -> str:
        place = f"{self._sheet.source}, {self._body.place(row)}, column {parsed.name!r}"
        return f"{place}: {parsed.problems[parsed.cells.which[row]]}"

    def _first_faults(self) -> Iterator[str]:
        yield from self._body.faults
        yield from list(self._strangers.values())[:FAULTS_SHOWN]
        for parsed in self.parsed:
            rows = self._faulty_rows(parsed)
            yield from (self._fault(parsed, row) for row in rows[:FAULTS_SHOWN].tolist())
            if (more := len(rows) - FAULTS_SHOWN) > 0:
                rest = (
                    f"{'over ' * (len(parsed.problems) == MAX_FAULTS)}{more:,} more fault{'s' * (more > 1)}"
                )
                yield f"{self._sheet.source}, column {parsed.name!r}: and {rest}."

    def _losses(self, parsed: Parsed) -> Iterator[str]:
        _, column, (texts, which, _), values, problems = parsed
        assert isinstance(column, Number)
        if "blank" in (column.text, column.outside):
            blanked = (at for at in np.flatnonzero(np.isnan(values)).tolist() if at not in problems)
            stray = [at for at in blanked if not is_blank(texts[at], column)]
            if stray and len(rows := np.flatnonzero(parsed.rows_with(stray) & ~self.bad)):
                first = f"{texts[which[rows[0]]][:60]!r} in {self._body.place(rows[0])}"
                what = "text" if column.outside != "blank" else "what it cannot hold"
                yield f"{what} counts as blank in {len(rows):,} of the rows, such as {first}."
        if self._training and (outside := (values < column.range[0]) | (values > column.range[1])).any():
            share = outside[which].mean()
            if share > OFTEN_CLIPPED:
                yield f"{share:.0%} is outside the range. Put in the known one."

    def _slips(self, parsed: Parsed) -> Iterator[str]:
        _, column, (texts, _, _), values, _ = parsed
        if self._training or not isinstance(column, Category) or column.other is None:
            return
        for at in np.flatnonzero(parsed.undeclared & ~np.isnan(values))[:_MOST_SLIPS].tolist():
            meant = slip_for(texts[at], column.categories)
            if meant in (None, column.other):
                continue
            if len(rows := np.flatnonzero(parsed.rows_with([at]) & ~self.bad)):
                first = f"{texts[at][:60]!r} in {self._body.place(rows[0])}"
                yield f"{first} counts as {column.other!r}. If it means {meant!r}, write that."

    def _no_patients(self) -> Iterator[tuple[int, str]]:
        """Rows of labels or of totals. Neither holds a declared category, and both lack some value."""
        columns = [parsed for parsed in self.parsed if not isinstance(parsed.column, Identifier)]
        numbers = [parsed for parsed in columns if isinstance(parsed.column, Number)]
        rows: Ints = np.arange(self._body.size)
        for parsed in columns:
            if isinstance(parsed.column, Category):
                rows = rows[parsed.undeclared[parsed.cells.which[rows]]]
        lacking = np.zeros(len(rows), bool)
        for parsed in columns:
            if (unread := np.isnan(parsed.values)).any():
                lacking |= unread[parsed.cells.which[rows]]
        if not len(rows := rows[lacking]):
            return
        totals = np.any([parsed.passes(rows, parsed.undeclared, _is_total) for parsed in columns], axis=0)
        if 0 not in self._body.cells and not self._training:  # the word may stand among the patients' ids
            with suppress(InputError):
                texts, which, _ = self._sheet.read([0], None).cells[0]
                totals |= np.array([bool(_TOTAL.fullmatch(texts[at])) for at in which[rows].tolist()])
        labels = sum(parsed.passes(rows, parsed.undeclared, _is_words) for parsed in columns) >= 2
        labels &= sum(parsed.passes(rows, np.isnan(parsed.values), _is_words) for parsed in columns) >= 1
        for parsed in numbers:
            labels |= parsed.passes(rows, parsed.undeclared, _is_unit)
        for parsed in numbers:
            labels &= parsed.passes(rows, parsed.undeclared, lambda text, _: not quantity(text))
        for at in np.flatnonzero(labels | totals).tolist():
            place = f"{self._sheet.source}, {self._body.place(rows[at])}"
            kind = "totals" if totals[at] else "labels"
            yield int(rows[at]), f"{place}: looks like a row of {kind}, not a patient. Remove it."


def _is_total(text: str, column: Column) -> bool:
    return bool(_TOTAL.fullmatch(text))


def _is_unit(text: str, column: Column) -> bool:
    return isinstance(column, Number) and column.unit is not None and unit_key(text) == unit_key(column.unit)


def _is_words(text: str, column: Column) -> bool:
    return any(map(str.isalpha, text)) and not is_blank(text, column) and not quantity(text)
