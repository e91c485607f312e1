"""Excel workbooks, through calamine."""

import io
import re
import zlib
from collections import defaultdict
from itertools import count
from operator import itemgetter
from zipfile import BadZipFile, ZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from ppcf_fed.data.readers.sheet import MAX_LINES_ABOVE_HEADER, Body, Cells, HeaderSearch, Sheet
from ppcf_fed.errors import InputError

MAX_UNPACKED = 400_000_000  # bytes
MAX_CELLS = 10_000_000  # from A1 to a sheet's last row and column
# Cells that are only formatted close their own tag, and take no memory.
_CELL = re.compile(rb' r="([A-Z]{1,9})(\d{1,12})"[^>/]*>')


def open_workbook(content: bytes, source: str, search: HeaderSearch) -> Sheet:
    """The worksheet that shows most of the columns."""
    try:
        if content.startswith(b"PK"):
            _require_size(ZipFile(io.BytesIO(content)), source)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        headers = []
        for title in book.sheet_names:
            top = book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                False, MAX_LINES_ABOVE_HEADER + 1
            )
            if shown := [n for n, _ in search.candidates(list(map(str, row)) for row in top)]:
                headers.append((max(shown), title, shown.index(max(shown))))
        most = max((shown for shown, *_ in headers), default=0)
        if not most:
            raise search.failure()
        (title, header), *others = [(title, row) for shown, title, row in headers if shown == most]
        if others:
            raise InputError(
                f"{source}: the sheets {title!r} and {others[0][0]!r} both have the columns. Keep one."
            )
        rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
    except (CalamineError, BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{source}: not a readable workbook ({error}). Save it as .xlsx or CSV.") from None
    source = f"{source}, sheet {title!r}"

    def read(positions: list[int], required: list[int]) -> Body:
        filled = [n for n in range(header + 1, len(rows)) if any(str(cell).strip() for cell in rows[n])]
        cells = {}
        for at in positions:
            distinct = defaultdict[str, int](count().__next__)
            which = np.array([distinct[_text(rows[n][at])] for n in filled], np.int32)
            cells[at] = Cells(list(distinct), which)
        return Body(cells, len(filled), lambda row: f"row {filled[row] + 1}")

    return Sheet(source, list(map(_text, rows[header])), f"{source}, row {header + 1}", read)


def _text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)  # the digits that Excel shows


def _require_size(archive: ZipFile, source: str) -> None:
    """Calamine sets memory aside for every cell up to the furthest, and aborts the process if it cannot."""
    if "xl/workbook.xml" not in archive.namelist():
        raise BadZipFile("it is another kind of archive")
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
        raise InputError(f"{source}: over {MAX_UNPACKED:,} bytes once unpacked. Save it as CSV.")
    for member in archive.infolist():
        xml = archive.read(member)
        letters = max(set(map(itemgetter(1), _CELL.finditer(xml))), key=_column_number, default=b"")
        row = max(map(int, map(itemgetter(2), _CELL.finditer(xml))), default=0)
        if row * _column_number(letters) > MAX_CELLS:
            raise InputError(
                f"{source}: a sheet reaches cell {letters.decode()}{row}, past the limit of "
                f"{MAX_CELLS:,} cells. Delete stray cells, or save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter % 32) * 26**place for place, letter in enumerate(letters[::-1]))
