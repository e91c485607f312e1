"""Excel workbooks, through calamine."""

import io
import re
import zlib
from operator import itemgetter
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from ppcf_fed.data.readers.sheet import (
    MAX_LINES_ABOVE_HEADER,
    Body,
    HeaderSearch,
    Sheet,
    cell_text,
    distinct_cells,
)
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
        most, best = 0, list[tuple[str, CalamineSheet, int]]()
        for title in book.sheet_names:
            page = book.get_sheet_by_name(title, load_merged_cells=False)
            top = page.to_python(skip_empty_area=False, nrows=MAX_LINES_ABOVE_HEADER + 1)
            shown = [count for count, _ in search.candidates(list(map(str, row)) for row in top)]
            if (count := max(shown, default=0)) > most:
                most, best = count, []
            if count and count == most:
                best = [*best[:1], (title, page, shown.index(count))]
        if not best:
            raise search.failure()
        if len(best) > 1:
            raise InputError(
                f"{source}: the sheets {best[0][0]!r} and {best[1][0]!r} both have the columns. Keep one."
            )
        title, page, header = best[0]
        rows = page.to_python(skip_empty_area=False, preserve_errors=True)
    except (CalamineError, BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{source}: not a readable workbook ({error}). Save it as .xlsx or CSV.") from None
    source = f"{source}, sheet {title!r}"

    def read(positions: list[int], required: list[int] | None) -> Body:
        filled = [n for n in range(header + 1, len(rows)) if any(str(cell).strip() for cell in rows[n])]
        cells = {at: distinct_cells(_text(rows[n][at]) for n in filled) for at in positions}
        return Body(cells, len(filled), lambda row: f"row {filled[row] + 1}")

    return Sheet(source, list(map(_text, rows[header])), f"{source}, row {header + 1}", read)


def _text(cell: object) -> str:
    return cell.value if isinstance(cell, CellError) else cell_text(cell)


def _require_size(archive: ZipFile, source: str) -> None:
    """Calamine sets memory aside for every cell up to the furthest, and aborts the process if it cannot."""
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(f"{source}: an archive of several files, or no workbook. Give the table alone.")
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
