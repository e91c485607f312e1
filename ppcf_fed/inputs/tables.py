"""The one reader of tables: a CSV file or a pandas frame in, checked rows out.

Pandas pads a truncated row with blanks, and numbers records, not lines. So it splits only files that are
plainly regular, and the slower `csv` module splits the rest.
"""

import codecs
import csv
import io
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.errors import InputError, suggest
from ppcf_fed.inputs.cells import fold, parse_cells
from ppcf_fed.inputs.documents import decode, read_bytes
from ppcf_fed.schema import Column, Rows

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2_000_000_000
MAX_LINES_ABOVE_HEADER = 50
FAULTS_SHOWN_PER_COLUMN = 3
SEPARATORS = ",;\t|"
_RECORDS_AT_ONCE = 256  # few enough to stay in the processor's cache

# A column's distinct texts, each to be interpreted once, and which of them each row holds.
_Cells = tuple[list[str], NDArray[np.integer]]


class _Header(NamedTuple):
    names: list[str]
    line: int
    separator: str

    @property
    def width(self) -> int:
        """The number of fields, not counting trailing separators."""
        return max(position for position, name in enumerate(self.names, 1) if name.strip())


def read_table(path: Path, columns: Mapping[str, Column]) -> Rows:
    """The named columns of a file, in the order of `columns`. Empty rows are passed over."""
    source, content = str(path), read_bytes(path, MAX_BYTES)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes. Remove the unused columns.")
    decode(content, source, "'CSV UTF-8'")
    header = _find_header(content, columns, source)
    positions, faults = _locate(header.names, columns, f"{source}, line {header.line}")
    try:
        regular = len(content) > 500_000 and _split_regular(content, header, positions)
        cells, lines = regular or _split(content, header, positions, columns)
    except InputError as error:
        raise InputError(*faults, f"{source}, {error}") from None
    rows = np.empty((len(lines), len(columns)))
    faults += _fill(rows, cells, columns, lambda row: f"line {lines[row]}", source, header.separator)
    if faults:
        raise InputError(*faults)
    return rows


def read_frame(frame: "pd.DataFrame", columns: Mapping[str, Column]) -> Rows:
    """The named columns of a frame. Faults count rows from 0, whatever the index."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"patients: expected a pandas DataFrame, not {type(frame).__name__}.")
    positions, faults = _locate(list(map(str, frame.columns.tolist())), columns, "patients")
    # Taking a column out of a frame costs more than reading a few patients. Narrow floats must stay narrow.
    if len(frame) <= 50 and not any(kind.kind == "f" and kind.itemsize < 8 for kind in frame.dtypes.tolist()):
        values, every = frame.to_numpy(object), np.arange(len(frame))
        texts = np.where(pd.isna(values), "", values).T.tolist()
        cells: dict[str, _Cells] = {
            name: (list(map(str, texts[at])), every) for name, at in positions.items()
        }
    else:
        cells = {name: _as_texts(frame.iloc[:, position]) for name, position in positions.items()}
    return _patients(len(frame), cells, columns, faults)


def read_records(records: Sequence[Mapping[str, object]], columns: Mapping[str, Column]) -> Rows:
    """The named columns of patients as JSON gives them. A key that is absent or null is a blank."""
    texts: dict[str, list[str]] = {name: [] for name in columns}
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(f'patients, row {row}: expected columns with values, as in {{"age": 55}}.')
        if (keys := tuple(record)) not in layouts:
            positions, faults = _locate(list(map(str, keys)), columns, f"patients, row {row}", optional=True)
            if faults:
                raise InputError(*faults)
            layouts[keys] = {name: keys[position] for name, position in positions.items()}
        layout = layouts[keys]
        for name, column in texts.items():
            value = record[layout[name]] if name in layout else None
            column.append("" if value is None else str(value))
    every = np.arange(len(records))
    return _patients(len(records), {name: (column, every) for name, column in texts.items()}, columns, [])


def _patients(count: int, cells: dict[str, _Cells], columns: Mapping[str, Column], faults: list[str]) -> Rows:
    rows = np.empty((count, len(columns)))
    if faults := [*faults, *_fill(rows, cells, columns, lambda row: f"row {row}", "patients", None)]:
        raise InputError(*faults)
    return rows


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")


def _loosely(heading: str) -> str:
    return re.sub(r"[ _.-]+", " ", fold(heading))


def _find_header(content: bytes, columns: Mapping[str, Column], source: str) -> _Header:
    """Whichever line and separator show most of the columns."""
    wanted = set(map(_loosely, columns))
    best, found = None, 0
    for separator in SEPARATORS:
        records = csv.reader(_lines(content), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong separator, a quote may never close
            for record in islice(records, MAX_LINES_ABOVE_HEADER + 1):
                if (shown := len(wanted.intersection(map(_loosely, record)))) > found:
                    best, found = _Header(record, records.line_num, separator), shown
                if best and found == len(wanted):
                    return best
    if best is None:
        raise InputError(
            f"{source}: no header row. Start with a line that names {', '.join(islice(columns, 12))}"
            f"{', ...' if len(columns) > 12 else ''}, separated by commas."
        )
    return best


def _locate(
    header: Sequence[str], columns: Iterable[str], place: str, *, optional: bool = False
) -> tuple[dict[str, int], list[str]]:
    """Where each column is in the header, and a fault for each that is absent or repeated.

    An `optional` column may be absent, unless another name looks like a misspelling of it.
    """
    folded, taken = list(map(fold, header)), set(map(fold, columns))
    spare = {position: text for position, text in enumerate(header) if folded[position] not in taken}
    positions, faults = {}, []
    for name in columns:
        wanted = fold(name)
        found = [position for position, text in enumerate(folded) if text == wanted] or [
            position for position, text in spare.items() if _loosely(text) == _loosely(name)
        ]
        if len(found) == 1:
            positions[name] = found[0]
        elif found:
            faults.append(
                f"{place}: the column {name.strip()!r} appears {len(found)} times. Remove all but one."
            )
        elif not optional or get_close_matches(wanted, [folded[at][:200] for at in spare], cutoff=0.8):
            near = suggest(name, spare.values())
            remedy = f"Add it, or rename one to it. {near if near.endswith('?') else ''}".strip()
            faults.append(f"{place}: there is no column {name.strip()!r}. {remedy}")
    return positions, faults


def _split_regular(
    content: bytes, header: _Header, positions: Mapping[str, int]
) -> tuple[dict[str, _Cells], Sequence[int]] | None:
    """Each column's cells and each row's line, if every line is one whole row."""
    above = "".join(islice(_lines(content), header.line)).encode()
    body = content.removeprefix(codecs.BOM_UTF8)[len(above) :].rstrip(b"\r\n")
    separator, ending = header.separator.encode(), b"\r\n" if above.endswith(b"\r\n") else b"\n"
    # Only the punctuation, less the quotes that hold none.
    outline = body.translate(None, bytes(set(range(256)) - set(separator + b'\r\n"'))).replace(b'""', b"")
    size = outline.count(b"\n") + 1
    if header.width < 2 or outline != ending.join([separator * (header.width - 1)] * size):
        return None
    import pandas as pd

    frame = pd.read_csv(
        io.BytesIO(body),
        sep=header.separator,
        header=None,
        usecols=list(positions.values()),
        dtype=object,  # "category" is a little faster for few distinct texts, and far slower for many
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells: dict[str, _Cells] = {}
    empty = np.ones(len(frame), bool)
    for name, position in positions.items():
        which, distinct = pd.factorize(frame[position].to_numpy())
        cells[name] = distinct.tolist(), which.astype(np.int32)
        if empty.any():
            empty &= np.array([not text.strip() for text in distinct])[which]
    if len(empty) != size or empty.any():
        return None
    return cells, range(header.line + 1, header.line + 1 + size)


def _split(
    content: bytes, header: _Header, positions: Mapping[str, int], columns: Mapping[str, Column]
) -> tuple[dict[str, _Cells], Sequence[int]]:
    """Each column's cells, and the line on which each row starts."""
    last_is_required = any(
        at == header.width - 1 and not columns[name].missing for name, at in positions.items()
    )
    lines = array("i")
    records = _records(content, header, lines.append, may_be_uneven=last_is_required)
    distinct = {name: defaultdict[str, int](count().__next__) for name in positions}
    which = {name: array("i") for name in positions}
    while batch := list(islice(records, _RECORDS_AT_ONCE)):
        texts = list(zip(*batch, strict=False))
        for name, position in positions.items():
            which[name].fromlist(list(map(distinct[name].__getitem__, texts[position])))
    return {name: (list(distinct[name]), np.asarray(which[name])) for name in positions}, lines


def _records(
    content: bytes, header: _Header, note_line: Callable[[int], None], *, may_be_uneven: bool
) -> Iterator[list[str]]:
    """Each row that is not empty, checked to line up with the header."""
    (names, header_end, separator), width = header, header.width
    # Strict, or a quote left open would swallow rows. Spaces after a closing quote are harmless.
    content = re.sub(rb'" +(?=[%b\r\n]|\Z)' % separator.encode(), b'"', content)
    body = islice(_lines(content), header_end, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    first_of_length: dict[int, int] = {}
    start, length = header_end + 1, 0
    try:
        for record in reader:
            line, start = start, header_end + reader.line_num + 1
            if not (record and record[0].strip()) and not "".join(record).strip():
                continue
            if len(record) != length:
                first_of_length.setdefault(length := len(record), line)
            if length < width:
                raise InputError(
                    f"line {line}: has {length} of the header's {width} fields, and ends before "
                    f"column {names[length]!r}. Complete it, with a separator for each blank, or remove it."
                )
            if length > width and "".join(record[width:]).strip():
                may_be_uneven = False
                if "".join(record[len(names) :]).strip():
                    raise InputError(
                        f"line {line}: has {length} fields, but the header has {width}. "
                        f"Put quotes around any value that holds {separator!r}, or name the extra column."
                    )
            note_line(line)
            yield record
    except csv.Error as error:
        raise InputError(
            f"line {start}: a quote is left open or misplaced ({error}). "
            'Close it, and write a quote inside quotes as "".'
        ) from None
    # A spare separator may be trailing, or may have split a value and pushed a blank off the end.
    if len(first_of_length) > 1 and not may_be_uneven:
        most, fewest = max(first_of_length), min(first_of_length)
        raise InputError(
            f"line {first_of_length[most]}: has {most} fields, but line {first_of_length[fewest]} "
            f"has {fewest}. Put quotes around any value that holds {separator!r}, or remove the spare one."
        )


def _as_texts(cells: "pd.Series[Any]") -> _Cells:
    import pandas as pd

    if cells.dtype in (object, np.float16):  # lists cannot be hashed, True equals 1, and no index is float16
        cells = pd.Series(list(map(str, cells.to_numpy())), dtype=object).mask(cells.isna().to_numpy())
    which, distinct = pd.factorize(cells)
    # NumPy prints the float32 nearest to 0.1 as 0.1, where Python would print 0.10000000149.
    texts = [*map(str, np.asarray(distinct)), ""]
    return texts, which % len(texts)  # a blank is -1


def _fill(
    rows: Rows,
    cells: Mapping[str, _Cells],
    columns: Mapping[str, Column],
    place: Callable[[int], str],
    source: str,
    separator: str | None,
) -> Iterator[str]:
    """Write the values into `rows`, and yield the faults. A frame has no `separator`."""
    for index, (name, column) in enumerate(columns.items()):
        if name not in cells:
            continue
        texts, which = cells[name]
        values, problems = parse_cells(
            texts, column, decimal_comma=separator not in (None, ","), typed=separator is not None
        )
        rows[:, index] = values[which]
        if not problems:
            continue
        bad = np.flatnonzero(np.isin(which, list(problems)))
        for row in bad[:FAULTS_SHOWN_PER_COLUMN].tolist():
            yield f"{source}, {place(row)}, column {name.strip()!r}: {problems[which[row]]}"
        if (more := len(bad) - FAULTS_SHOWN_PER_COLUMN) > 0:
            yield f"{source}, column {name.strip()!r}: and {more:,} more {'faults' if more > 1 else 'fault'}."
