"""The one reader of tables: a CSV file or a pandas frame in, checked rows out."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ppcf_fed.errors import InputError, suggest
from ppcf_fed.inputs.cells import fold, parse_cells
from ppcf_fed.schema import Column, Rows

MAX_BYTES = 2_000_000_000
MAX_LINES_ABOVE_HEADER = 50
FAULTS_SHOWN_PER_COLUMN = 3
SEPARATORS = ",;\t|"


def read_csv(path: Path, columns: Mapping[str, Column]) -> Rows:
    """The named columns of a file, in the order of `columns`. Empty rows are passed over."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes. Remove the unused columns.")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
        if b"\0" in content:
            raise UnicodeError
        above, separator = _find_header(content, columns, str(path))
        # Read as categories, each distinct text is interpreted once.
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            header=None,
            skiprows=above,
            dtype="category",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
            encoding="utf-8-sig",
        )
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path}: not a CSV file in the UTF-8 encoding. Save it as 'CSV UTF-8'.") from None
    except (pd.errors.ParserError, csv.Error) as error:
        detail = str(error).split("C error: ")[-1].strip()
        raise InputError(f"{path}: {detail}. Check the quotes and separators there.") from None
    header, body = cells.iloc[0].tolist(), cells.iloc[1:]
    body = body[~_empty_rows(body)]
    lines = body.index + above + 1
    return _parse(body, header, columns, str(path), lambda row: f"line {lines[row]}", separator != ",")


def read_frame(frame: pd.DataFrame, columns: Mapping[str, Column]) -> Rows:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"patients: expected a pandas DataFrame, not {type(frame).__name__}.")
    return _parse(frame, list(map(str, frame.columns)), columns, "patients", lambda row: f"row {row}", False)


def _find_header(content: bytes, columns: Mapping[str, Column], source: str) -> tuple[int, str]:
    """The number of records above the header, and the separator: whichever shows most of the columns."""
    wanted = set(map(_heading, columns))
    start = content[:1_000_000].decode("utf-8-sig", errors="replace")
    best, found = (0, ","), 0
    for separator in SEPARATORS:
        records = csv.reader(io.StringIO(start, newline=None), delimiter=separator, skipinitialspace=True)
        for above, record in enumerate(islice(records, MAX_LINES_ABOVE_HEADER)):
            if (count := len(wanted.intersection(map(_heading, record)))) > found:
                best, found = (above, separator), count
            if found == len(wanted):
                return best
    if not found:
        content.decode()  # another encoding is the likelier cause
        raise InputError(f"{source}: no header row. Add one that names {', '.join(islice(columns, 12))}.")
    return best


def _heading(text: str) -> str:
    return fold(text).removeprefix("'")


def _empty_rows(body: pd.DataFrame) -> "pd.Series[bool]":
    empty = pd.Series(True, body.index)
    for _, cells in body.items():
        empty &= cells.isin([text for text in cells.cat.categories if not text.strip()])
        if not empty.any():
            break
    return empty


def _parse(
    body: pd.DataFrame,
    header: Sequence[str],
    columns: Mapping[str, Column],
    source: str,
    place: Callable[[int], str],
    decimal_comma: bool,
) -> Rows:
    rows = np.empty((len(body), len(columns)))
    headings = list(map(_heading, header))
    faults = []
    for index, (name, column) in enumerate(zip(map(str.strip, columns), columns.values(), strict=True)):
        if (count := headings.count(_heading(name))) != 1:
            spare = [text for text in header if _heading(text) not in map(_heading, columns)]
            near = suggest(name, spare)
            remedy = f"Add it, or rename one to it. {near if near.endswith('?') else ''}".strip()
            faults.append(
                f"{source}: the column {name!r} appears {count} times. Remove all but one."
                if count
                else f"{source}: there is no column {name!r}. {remedy}"
            )
            continue
        which, distinct = pd.factorize(body.iloc[:, headings.index(_heading(name))], use_na_sentinel=False)
        texts = np.where(pd.isna(distinct), "", distinct.astype(object).map(str)).tolist()
        values, problems = parse_cells(texts, column, decimal_comma=decimal_comma)
        rows[:, index] = values[which]
        bad = np.flatnonzero(np.isin(which, list(problems))).tolist()
        for row in bad[:FAULTS_SHOWN_PER_COLUMN]:
            faults.append(f"{source}, {place(row)}, column {name!r}: {problems[which[row]]}")
        if len(bad) > FAULTS_SHOWN_PER_COLUMN:
            faults.append(
                f"{source}, column {name!r}: and {len(bad) - FAULTS_SHOWN_PER_COLUMN:,} more faults."
            )
    if faults:
        raise InputError(*faults)
    return rows
