"""CSV and TSV.

The `csv` module says what a file holds. Arrow only saves it the work on a large file that is plainly regular:
Arrow is slow to import, lets a quote stay open, and does not count lines.
"""

import codecs
import csv
import io
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.readers.sheet import Body, Cells, HeaderSearch, Sheet, require_size
from ppcf_fed.errors import InputError

SEPARATORS = ",;\t|"
MAX_LINE = 5_000_000  # bytes; the header must end within as many
_LARGE = 500_000  # bytes
_RECORDS_AT_ONCE = 256  # few enough to stay in the processor's cache
_UNDECODED = re.compile("[\0\udc80-\udcff]")  # as surrogateescape leaves a byte; a NUL is a sign of UTF-16
_OTHER_ENCODING = (
    "not text in the UTF-8 encoding. Save it as 'CSV UTF-8', or name its encoding (often cp1252) "
    "as `data.encoding` in the scenario, or with --encoding."
)

csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))


class _Header(NamedTuple):
    names: list[str]
    line: int
    separator: str

    @property
    def width(self) -> int:
        """The number of fields, not counting trailing separators."""
        return max(position for position, name in enumerate(self.names, 1) if name.strip())


def open_delimited(content: bytes, source: str, search: HeaderSearch, encoding: str) -> Sheet:
    """Bytes that are not UTF-8 are a fault only in a cell that is read."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        content = content if encoding == "utf-8" else content.decode(encoding).encode()
    except UnicodeError as error:
        raise InputError(f"{source}: not text in the {encoding} encoding ({error}). Name another.") from None
    except (LookupError, ValueError):
        raise InputError(f"{source}: {encoding!r} is no encoding. Name one such as cp1252.") from None
    content = content.removeprefix(codecs.BOM_UTF8)
    for start in range(0, len(content) - MAX_LINE, MAX_LINE):
        if all(content.find(ending, start, start + MAX_LINE) < 0 for ending in (b"\n", b"\r")):
            raise InputError(f"{source}: a line has over {MAX_LINE:,} bytes. Put each row on its own line.")
    header = _find_header(content[:MAX_LINE], source, search)
    read = partial(_split, content, source, header)
    return Sheet(source, header.names, f"{source}, line {header.line}", read, header.separator)


def _lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", "surrogateescape", newline="")


def _find_header(content: bytes, source: str, search: HeaderSearch) -> _Header:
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
    # A heading that cannot be read may be one that is sought, or one that a draft would take.
    heading = "".join(best.names) if best else next(_lines(content), "")
    if _UNDECODED.search(heading) and (found[0] < search.enough or search.published):
        raise InputError(f"{source}, line {best.line if best else 1}: {_OTHER_ENCODING}")
    if best is None:
        raise search.failure()
    return best


def _split(
    content: bytes, source: str, header: _Header, positions: list[int], required: list[int] | None
) -> Body:
    ends = content.count(b"\n") or content.count(b"\r")
    require_size(source, ends - header.line, len(positions))
    # Arrow lets a NUL and a misplaced quote pass. Where a fault costs only its row, that row's fate would
    # then depend on whether all the others are regular.
    alike = b"\0" not in content and (required is not None or b'"' not in content)
    if alike and len(content) > _LARGE and (body := _split_regular(content, header, positions, ends)):
        return body
    records = _Records(content, header)
    distinct = {at: defaultdict[str, int](count().__next__) for at in positions}
    which, rows = {at: array("i") for at in positions}, iter(records)
    while batch := list(islice(rows, _RECORDS_AT_ONCE)):
        texts = list(zip(*batch, strict=False))
        for at in distinct:
            which[at].fromlist(list(map(distinct[at].__getitem__, texts[at])))
    cells = {at: Cells(list(distinct[at]), np.asarray(which[at])) for at in positions}
    # A spare separator may be trailing, or may have split a value and pushed a blank off the end.
    if required is not None and (header.width - 1 not in required or records.spilled):
        records.doubt_odd_lengths()
    for column in () if content.isascii() and b"\0" not in content else cells.values():
        undecoded = [at for at, text in enumerate(column.texts) if _UNDECODED.search(text)]
        records.faults |= dict.fromkeys(
            np.flatnonzero(np.isin(column.which, undecoded)).tolist(), _OTHER_ENCODING
        )
    lines = records.lines
    broken = {row: f"{source}, line {lines[row]}: {fault}" for row, fault in records.faults.items()}
    unread = records.unread and f"{source}, {records.unread}"
    return Body(cells, len(lines), lambda row: f"line {lines[row]}", broken, unread)


def _split_regular(content: bytes, header: _Header, positions: list[int], ends: int) -> Body | None:
    """The cells, if every line is one whole row that is not empty, and the quotes are in pairs."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from ppcf_fed.data.readers.arrow import arrow_cells

    start = len("".join(islice(_lines(content), header.line)).encode(errors="surrogateescape"))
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
                check_utf8=not content.isascii(),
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


class _Records:
    """The rows that are not empty. One that does not line up with the header is given as blanks."""

    def __init__(self, content: bytes, header: _Header) -> None:
        # Strict, or a quote left open would swallow rows. Spaces after a closing quote are harmless.
        content = re.sub(rb'" +(?=[%b\r\n]|\Z)' % header.separator.encode(), b'"', content)
        body = islice(_lines(content), header.line, None)
        self._reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
        self._header = header
        self.lines, self._lengths = array("i"), array("i")
        self.faults: dict[int, str] = {}  # by row
        self.unread: str | None = None
        self.spilled = False  # whether any value lies under no heading

    def __iter__(self) -> Iterator[list[str]]:
        reader, above, width = self._reader, self._header.line, self._header.width
        while True:
            line, fault = above + reader.line_num + 1, None
            try:
                record = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                record = []
                fault = (
                    f"a quote is left open or misplaced ({error}). "
                    'Close it, and write a quote inside quotes as "".'
                )
                if above + reader.line_num > line:  # it took in other rows
                    self.unread = f"line {line}: {fault}"
                    return
            if not (fault or (record and record[0].strip()) or "".join(record).strip()):
                continue
            if len(record) != width and (fault := fault or self._misfit(record)):
                self.faults[len(self.lines)], record = fault, [""] * width
            self.lines.append(line)
            self._lengths.append(len(record))
            yield record

    def _misfit(self, record: list[str]) -> str | None:
        (names, _, separator), width = self._header, self._header.width
        if len(record) < width:
            return (
                f"has {len(record)} of the header's {width} fields, and ends before column "
                f"{names[len(record)]!r}. Complete it, with a separator for each blank, or remove it."
            )
        if "".join(record[len(names) :]).strip():
            return (
                f"has {len(record)} fields, but the header has {width}. "
                f"Put quotes around any value that holds {separator!r}, or name the extra column."
            )
        self.spilled |= bool("".join(record[width:]).strip())
        return None

    def doubt_odd_lengths(self) -> None:
        """Give a fault to each row that has more fields than the shortest."""
        if len(set(self._lengths)) < 2:
            return
        lengths = {row: length for row, length in enumerate(self._lengths) if row not in self.faults}
        shortest = min(lengths, key=lengths.__getitem__)
        self.faults |= {
            row: f"has {length} fields, but line {self.lines[shortest]} has {lengths[shortest]}. "
            f"Put quotes around any value that holds {self._header.separator!r}, or remove the spare one."
            for row, length in lengths.items()
            if length > lengths[shortest]
        }
