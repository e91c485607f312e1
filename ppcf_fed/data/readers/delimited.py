"""CSV and TSV.

Arrow splits large files that are plainly regular. It is slow to import, lets a quote stay open, and does not
count lines, so the `csv` module splits the rest.
"""

import codecs
import csv
import io
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.documents import as_utf8
from ppcf_fed.data.readers.sheet import FAULTS_SHOWN, Body, Cells, HeaderSearch, Sheet, require_size
from ppcf_fed.errors import InputError

SEPARATORS = ",;\t|"
MAX_LINE = 5_000_000  # bytes; the header must end within as many
_LARGE = 500_000  # bytes
_RECORDS_AT_ONCE = 256  # few enough to stay in the processor's cache
_OTHER_ENCODING = (
    "Save it as 'CSV UTF-8', or name its encoding (often cp1252, or utf-16) "
    "as `data.encoding` in the scenario, or with --encoding"
)


class _Header(NamedTuple):
    names: list[str]
    line: int
    separator: str

    @property
    def width(self) -> int:
        """The number of fields, not counting trailing separators."""
        return max(position for position, name in enumerate(self.names, 1) if name.strip())


def open_delimited(content: bytes, source: str, search: HeaderSearch, encoding: str) -> Sheet:
    content = as_utf8(content, source, _OTHER_ENCODING, encoding).removeprefix(codecs.BOM_UTF8)
    for start in range(0, len(content) - MAX_LINE, MAX_LINE):
        if all(content.find(ending, start, start + MAX_LINE) < 0 for ending in (b"\n", b"\r")):
            raise InputError(f"{source}: a line has over {MAX_LINE:,} bytes. Put each row on its own line.")
    header = _find_header(content[:MAX_LINE].decode(errors="ignore").encode(), search)
    read = partial(_split, content, source, header)
    return Sheet(source, header.names, f"{source}, line {header.line}", read, header.separator)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _find_header(content: bytes, search: HeaderSearch) -> _Header:
    """The first line, under any separator, that shows most of the columns."""
    best, found = None, (0, 0)
    for separator in SEPARATORS:
        records = csv.reader(_lines(content), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # under the wrong separator, a quote may never close
            for shown, record in search.candidates(records):
                if (merit := (shown, -records.line_num)) > found:
                    best, found = _Header(record, records.line_num, separator), merit
                if found >= (search.enough, -records.line_num):
                    break
    if best is None:
        raise search.failure()
    return best


def _split(content: bytes, source: str, header: _Header, positions: list[int], required: list[int]) -> Body:
    ends = content.count(b"\n") or content.count(b"\r")
    require_size(source, ends - header.line, len(positions))
    if len(content) > _LARGE and (body := _split_regular(content, header, positions, ends)):
        return body
    lines, faults = array("i"), list[str]()
    records = _records(content, header, lines.append, faults, may_be_uneven=header.width - 1 in required)
    distinct = {at: defaultdict[str, int](count().__next__) for at in positions}
    which = {at: array("i") for at in positions}
    while batch := list(islice(records, _RECORDS_AT_ONCE)):
        texts = list(zip(*batch, strict=False))
        for at in distinct:
            which[at].fromlist(list(map(distinct[at].__getitem__, texts[at])))
    cells = {at: Cells(list(distinct[at]), np.asarray(which[at])) for at in positions}
    return Body(cells, len(lines), lambda row: f"line {lines[row]}", [f"{source}, {f}" for f in faults])


def _split_regular(content: bytes, header: _Header, positions: list[int], ends: int) -> Body | None:
    """The cells, if every line is one whole row that is not empty, and the quotes are in pairs."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from ppcf_fed.data.readers.arrow import arrow_cells

    start = len("".join(islice(_lines(content), header.line)).encode())
    tail = content[len(content) - 1000 + len(content[-1000:].rstrip(b"\r\n")) :]
    size = ends - header.line + 1 - len(tail.splitlines())
    quotes = content.count(b'"', start) if b'"' in content else 0
    if not positions or quotes % 2 or (quotes and (b' "' in content or b'" ' in content)):
        return None
    names = {at: str(at) for at in positions}
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(memoryview(content)[start : len(content) - len(tail)]),
            arrow_csv.ReadOptions(column_names=list(map(str, range(header.width))), use_threads=False),
            arrow_csv.ParseOptions(delimiter=header.separator),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                include_columns=list(names.values()),
                column_types=dict.fromkeys(names.values(), pa.string()),
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != size:
        return None
    cells, empty = {at: arrow_cells(table[name]) for at, name in names.items()}, np.ones(size, bool)
    for texts, which, numbers in sorted(cells.values(), key=lambda column: len(column.texts)):
        if empty.any():
            empty &= (np.array([not t.strip() for t in texts]) if numbers is None else np.isnan(numbers))[
                which
            ]
    return None if empty.any() else Body(cells, size, lambda row: f"line {header.line + 1 + row}")


def _records(
    content: bytes,
    header: _Header,
    note_line: Callable[[int], None],
    faults: list[str],
    *,
    may_be_uneven: bool,
) -> Iterator[list[str]]:
    """Each row that is not empty and lines up with the header. The others add to `faults`."""
    (names, header_end, separator), width = header, header.width
    # Strict, or a quote left open would swallow rows. Spaces after a closing quote are harmless.
    content = re.sub(rb'" +(?=[%b\r\n]|\Z)' % separator.encode(), b'"', content)
    body = islice(_lines(content), header_end, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    first_of_length: dict[int, int] = {}
    start = header_end + 1
    try:
        for record in reader:
            line, start, length = start, header_end + reader.line_num + 1, len(record)
            if not (record and record[0].strip()) and not "".join(record).strip():
                continue
            if length < width:
                faults.append(
                    f"line {line}: has {length} of the header's {width} fields, and ends before "
                    f"column {names[length]!r}. Complete it, with a separator for each blank, or remove it."
                )
            elif length > width and "".join(record[len(names) :]).strip():
                faults.append(
                    f"line {line}: has {length} fields, but the header has {width}. "
                    f"Put quotes around any value that holds {separator!r}, or name the extra column."
                )
            else:
                if length > width and "".join(record[width:]).strip():
                    may_be_uneven = False
                first_of_length.setdefault(length, line)
                note_line(line)
                yield record
                continue
            if len(faults) == FAULTS_SHOWN:
                faults.append(f"line {line}: the file was read no further.")
                return
    except csv.Error as error:
        faults.append(
            f"line {start}: a quote is left open or misplaced ({error}). "
            'Close it, and write a quote inside quotes as "".'
        )
    # A spare separator may be trailing, or may have split a value and pushed a blank off the end.
    if len(first_of_length) > 1 and not may_be_uneven:
        most, fewest = max(first_of_length), min(first_of_length)
        faults.append(
            f"line {first_of_length[most]}: has {most} fields, but line {first_of_length[fewest]} "
            f"has {fewest}. Put quotes around any value that holds {separator!r}, or remove the spare one."
        )
