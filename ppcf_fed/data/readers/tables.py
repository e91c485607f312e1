"""The one reader of tables: a file, a pandas frame or JSON records in, checked rows out."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from ppcf_fed.data.documents import read_bytes
from ppcf_fed.data.readers.cells import MAX_FAULTS, Identifier, fold, is_stray_text, parse_cells
from ppcf_fed.data.readers.delimited import open_delimited
from ppcf_fed.data.readers.named import NamedFrame, Table
from ppcf_fed.data.readers.sheet import FAULTS_SHOWN, Body, Cells, HeaderSearch, Sheet, loosely, require_size
from ppcf_fed.data.schema import Column, Number, Rows
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Floats

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 1_000_000_000
MAX_KEYS = 1_000  # different ones, in all the records
OFTEN_CLIPPED = 0.2

Columns = Mapping[str, Column | Identifier]


def open_sheet(
    path: Table, wanted: Iterable[str], encoding: str = "utf-8", *, published: bool = False
) -> Sheet:
    """A file's table, found by the `wanted` columns. Its first bytes say its format; its name may not."""
    if isinstance(path, NamedFrame):
        return _open_frame(path)
    source, content = str(path), read_bytes(path, MAX_BYTES, "Remove the unused columns")
    search = HeaderSearch(source, wanted, published=published)
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        from ppcf_fed.data.readers.parquet import open_parquet

        return open_parquet(content, source)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from ppcf_fed.data.readers.excel import open_workbook

        return open_workbook(content, source, search)
    return open_delimited(content, source, search, encoding)


def _open_frame(table: NamedFrame) -> Sheet:
    """A named index, as `set_index("mrn")` leaves one, counts among the columns."""
    levels = [name for name in table.frame.index.names if name is not None and name not in table.frame]
    frame = table.frame.reset_index(levels) if levels else table.frame

    def read(positions: list[int], required: list[int]) -> Body:
        require_size(table.name, len(frame), len(positions))
        return Body({at: _as_texts(frame.iloc[:, at]) for at in positions}, len(frame), "row {}".format)

    return Sheet(table.name, list(map(str, frame.columns.tolist())), table.name, read)


def read_table(path: Table, columns: Columns, encoding: str = "utf-8", *, training: bool = False) -> Rows:
    """The named columns of a file, in the order of `columns`. Empty rows are passed over."""
    return read_sheet(open_sheet(path, columns, encoding), columns, training=training)


def read_sheet(sheet: Sheet, columns: Columns, *, training: bool = False) -> Rows:
    """As `read_table`, for a caller who chooses the columns by the header."""
    positions, faults = locate(sheet.names, columns, sheet.header_place)
    required = [at for name, at in positions.items() if not columns[name].missing]
    try:
        body = sheet.read(sorted(set(positions.values())), required)
    except InputError as error:
        raise InputError(*faults, str(error)) from None
    rows, cells = (
        np.empty((len(columns), body.size)).T,
        {name: body.cells[at] for name, at in positions.items()},
    )
    if faults := [
        *faults,
        *body.faults,
        *_fill(rows, cells, columns, body.place, sheet.source, sheet.separator, training),
    ]:
        raise InputError(*faults)
    return rows


def read_frame(frame: "pd.DataFrame", columns: Mapping[str, Column]) -> Rows:
    """The named columns of a frame. Faults count rows from 0, whatever the index."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"patients: expected a pandas DataFrame, not {type(frame).__name__}.")
    positions, faults = locate(list(map(str, frame.columns.tolist())), columns, "patients")
    # Taking a column out of a frame costs more than reading a few patients. Narrow floats must stay narrow.
    if len(frame) <= 50 and not any(kind.kind == "f" and kind.itemsize < 8 for kind in frame.dtypes.tolist()):
        values, every = frame.to_numpy(object), np.arange(len(frame))
        texts = np.where(pd.isna(values), "", values).T.tolist()
        cells = {name: Cells(list(map(str, texts[at])), every) for name, at in positions.items()}
    else:
        cells = {name: _as_texts(frame.iloc[:, position]) for name, position in positions.items()}
    return _patients(len(frame), cells, columns, faults)


def read_records(records: Sequence[Mapping[str, object]], columns: Mapping[str, Column]) -> Rows:
    """The named columns of patients as JSON gives them. A key that is absent or null is a blank."""
    names = {loosely(name): name for name in columns}

    @cache
    def meaning(key: str) -> tuple[str | None, bool]:
        """The column that a key names, or else the one that it may be a misspelling of."""
        if meaning.cache_info().currsize > MAX_KEYS:
            raise InputError(f"patients: over {MAX_KEYS:,} different keys. Give only the schema's columns.")
        if name := key if key in columns else names.get(loosely(key[:1000])):
            return name, True
        return next(
            (names[near] for near in get_close_matches(loosely(key[:200]), names, 1, 0.6)), None
        ), False

    distinct = {name: defaultdict[str, int](count().__next__) for name in columns}
    which: dict[str, list[int]] = {name: [] for name in columns}
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f'patients, row {row}: expected columns with values, as in {{"age": 55}}.')
        values, misspelt = {}, {}
        for key, value in record.items():
            name, exact = meaning(str(key))
            if exact and name in values:
                raise InputError(f"patients, row {row}: the column {name!r} appears 2 times. Remove one.")
            if exact:
                values[name] = value
            else:
                misspelt[name] = str(key)
        for name, positions in which.items():
            if name in misspelt and name not in values:
                raise InputError(
                    f"patients, row {row}: there is no column {name!r}. "
                    f"Rename {misspelt[name][:60]!r} to it, or give {name!r} as null."
                )
            positions.append(distinct[name]["" if (value := values.get(name)) is None else str(value)])
    cells = {name: Cells(list(distinct[name]), np.array(which[name], np.int64)) for name in columns}
    return _patients(len(records), cells, columns, [])


def _patients(size: int, cells: dict[str, Cells], columns: Mapping[str, Column], faults: list[str]) -> Rows:
    rows = np.empty((size, len(columns)))
    if faults := [*faults, *_fill(rows, cells, columns, lambda row: f"row {row}", "patients", None)]:
        raise InputError(*faults)
    return rows


def locate(header: Sequence[str], columns: Iterable[str], place: str) -> tuple[dict[str, int], list[str]]:
    """Where each column is in the header, and a fault for each that is absent or repeated."""
    folded, taken = list(map(fold, header)), set(map(fold, columns))
    spare = {position: text for position, text in enumerate(header) if folded[position] not in taken}
    positions, faults = {}, []
    for name in columns:
        wanted = fold(name)
        found = [position for position, text in enumerate(folded) if text == wanted] or [
            position for position, text in spare.items() if loosely(text) == loosely(name)
        ]
        if len(found) == 1:
            positions[name] = found[0]
        elif found:
            faults.append(
                f"{place}: the column {name.strip()!r} appears {len(found)} times. Remove all but one."
            )
        else:
            near = suggest(name, spare.values())
            remedy = f"Add it, or rename one to it. {near if near.endswith('?') else ''}".strip()
            faults.append(f"{place}: there is no column {name.strip()!r}. {remedy}")
    return positions, faults


def _as_texts(cells: "pd.Series[Any]") -> Cells:
    import pandas as pd

    if cells.dtype in (object, np.float16):  # lists cannot be hashed, True equals 1, and no index is float16
        cells = pd.Series(list(map(str, cells.to_numpy())), dtype=object).mask(cells.isna().to_numpy())
    which, distinct = pd.factorize(cells)
    # NumPy prints the float32 nearest to 0.1 as 0.1, where Python would print 0.10000000149.
    texts = [*map(str, np.asarray(distinct)), ""]
    return Cells(texts, which % len(texts))  # a blank is -1


def _fill(
    rows: Rows,
    cells: Mapping[str, Cells],
    columns: Columns,
    place: Callable[[int], str],
    source: str,
    separator: str | None,
    training: bool = False,
) -> Iterator[str]:
    """Write the values into `rows`, and yield the faults. Only typed text has a `separator`."""
    for index, (name, column) in enumerate(columns.items()):
        if name not in cells:
            continue
        texts, which, numbers = cells[name]
        values, problems = parse_cells(
            texts,
            column,
            decimal_comma=separator not in (None, ","),
            typed=separator is not None,
            numbers=numbers,
            training=training,
        )
        rows[:, index] = values[which]
        if training and isinstance(column, Number) and not problems:
            for loss in _losses(values, cells[name], column, place):
                logging.getLogger(__name__).warning(f"{source}, column {name!r}: {loss}")
        if not problems:
            continue
        bad = np.flatnonzero(np.isin(which, list(problems)))
        for row in bad[:FAULTS_SHOWN].tolist():
            yield f"{source}, {place(row)}, column {name.strip()!r}: {problems[which[row]]}"
        if (more := len(bad) - FAULTS_SHOWN) > 0:
            rest = f"{'over ' * (len(problems) >= MAX_FAULTS)}{more:,} more fault{'s' * (more > 1)}"
            yield f"{source}, column {name.strip()!r}: and {rest}."


def _losses(values: Floats, cells: Cells, column: Number, place: Callable[[int], str]) -> Iterator[str]:
    """What the schema let pass, though its author may not know how much."""
    (texts, which, _), (low, high) = cells, column.range
    if stray := [at for at in np.flatnonzero(np.isnan(values)).tolist() if is_stray_text(texts[at], column)]:
        rows = np.flatnonzero(np.isin(which, stray))
        first = f"{texts[which[rows[0]]][:60]!r} in {place(rows[0])}"
        yield f"text counts as blank in {len(rows):,} of the rows, such as {first}."
    outside = (values < low) | (values > high)
    if outside.any() and (share := outside[which].mean()) > OFTEN_CLIPPED:
        yield f"{share:.0%} is outside the range. Put in the known one."
