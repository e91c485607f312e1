"""The one reader of tables: a file, a pandas frame or JSON records in, checked rows out."""

import gzip
import io
import logging
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING
from zipfile import BadZipFile, ZipFile

from ppcf_fed.data.files import read_bytes
from ppcf_fed.data.readers.cells import Identifier, fold
from ppcf_fed.data.readers.delimited import open_delimited
from ppcf_fed.data.readers.derived import derived_names
from ppcf_fed.data.readers.mapping import Mapped, MappedSheet, mapped, mapping_faults
from ppcf_fed.data.readers.memory import open_frame, open_records
from ppcf_fed.data.readers.named import Export, NamedFrame, Table, as_table
from ppcf_fed.data.readers.reading import Columns, Reading, Screened
from ppcf_fed.data.readers.review import review
from ppcf_fed.data.readers.sheet import HeaderSearch, Sheet, loosely
from ppcf_fed.data.schema import Column, Rows
from ppcf_fed.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

FEW_ROWS = 20  # added to a table's size, so that one misfit is not a large share of a tiny table
MAX_BYTES = 1_000_000_000
# pyreadstat's function for each suffix. Older Stata files start with nothing that would tell them apart.
_STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
}
_log = logging.getLogger(__name__)


def open_sheet(
    path: Table, wanted: Iterable[str] | None, encoding: str = "utf-8", *, published: bool = False
) -> Sheet:
    """A table, found by the `wanted` columns. Where its first bytes say its format, its name has no say."""
    if isinstance(path, Export):
        return _open_export(path, list(wanted or ()), encoding)
    if isinstance(path, NamedFrame):
        return open_frame(path)
    source = str(path)
    content, name = _unpacked(read_bytes(path, MAX_BYTES, "Remove the unused columns"), source)
    search = HeaderSearch(source, wanted, published=published)
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        from ppcf_fed.data.readers.parquet import open_parquet

        return open_parquet(content, source)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from ppcf_fed.data.readers.excel import open_workbook

        return open_workbook(content, source, search)
    if reader := _STATISTICAL.get(PurePath(name).suffix.lower()):
        from ppcf_fed.data.readers.statistical import open_statistical

        return open_statistical(content, source, reader)
    return open_delimited(content, source, search, encoding)


def _open_export(export: Export, wanted: list[str], encoding: str) -> Sheet:
    headings = [export.columns.get(name.strip(), Mapped()).heading or name for name in wanted]
    try:
        own = open_sheet(export.table, headings, encoding)
    except InputError as error:
        try:  # with none of the schema's headings, it still has columns for which a mapping can be suggested
            own = open_sheet(export.table, None, encoding)
        except InputError:
            raise error from None
    return mapped(own, export.columns, wanted, attended=export.attended)


def _unpacked(content: bytes, source: str) -> tuple[bytes, str]:
    """The bytes and the name of the one file in a gzip or zip archive, or else those given."""
    name = source
    try:
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(content)) as file:
                content, name = file.read(MAX_BYTES + 1), source.removesuffix(".gz")
        elif content.startswith(b"PK\x03\x04"):
            archive = ZipFile(io.BytesIO(content))
            names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
            if len(names) == 1:
                content, name = archive.open(names[0]).read(MAX_BYTES + 1), names[0]
    except (BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{source}: not a readable archive or workbook ({error}). Save it again.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{source}: over {MAX_BYTES:,} bytes once unpacked. Remove the unused columns.")
    return content, name


def read_table(
    path: Table, columns: Columns, encoding: str = "utf-8", *, training: bool = False, lenient: bool = False
) -> Rows:
    """The named columns of a table, in the order of `columns`. Empty rows are passed over."""
    return read_sheet(open_sheet(path, columns, encoding), columns, training=training, lenient=lenient)


def read_frame(frame: "pd.DataFrame", columns: Mapping[str, Column]) -> Rows:
    """The named columns of a frame of patients."""
    return read_table(as_table(frame, "patients"), columns)


def read_records(records: Sequence[Mapping[str, object]], columns: Mapping[str, Column]) -> Rows:
    """The named columns of patients as JSON gives them. A key that is absent or null is a blank."""
    return read_sheet(open_records(records, columns), columns)


def read_sheet(
    sheet: Sheet,
    columns: Columns,
    *,
    training: bool = False,
    lenient: bool = False,
    tolerance: float = 1.0,
    needed: Collection[str] = (),
) -> Rows:
    """As `read_table`, for a caller who chooses the columns by the header. Any fault refuses the table.

    A `lenient` reading clips a number to its range, blanks any other bad cell where the column may be blank,
    and otherwise leaves the row out. It is refused only if that befalls over the share `tolerance` of the
    patients. The `needed` columns are the outcome's, which must be in the header even if they may be blank.
    """
    export = sheet if isinstance(sheet, MappedSheet) else None
    if export and (faults := list(mapping_faults(export.mapping, columns))):
        raise InputError(*(f"{sheet.source}: {fault}" for fault in faults))
    reading, faults = _attempt(sheet, columns, needed, training=training or lenient, lenient=lenient)
    notes = []
    if lenient and not faults:
        misfits, clipped = reading.misfits()
        notes = [*reading.summary, *clipped]
        if reading.weights[misfits].sum() > tolerance * (reading.weights.sum() + FEW_ROWS):
            verdict = f"{sheet.source}: {misfits.sum():,} of {len(misfits):,} rows do not fit the schema."
            faults = [*notes, f"{verdict} Check their units and spellings."]
    else:
        faults += reading.summary
    notes += [] if faults else reading.notes
    if export:
        refusals, doubts = review(export, columns, reading, needed, tolerance if lenient else None)
        faults, notes = ([*faults, *refusals, *doubts] if faults or refusals else []), notes + doubts
    if faults:
        raise InputError(*faults)
    for message in notes:
        _log.warning(message)
    if not reading.bad.any():
        return reading.rows
    _log.warning(f"{sheet.source}: {reading.bad.sum():,} of the rows are left out for their faults.")
    return reading.rows[~reading.bad]


def read_each(path: Table, columns: Columns, encoding: str = "utf-8") -> Screened:
    """Patients to answer, of whom a bad row costs only itself. A table with no good row is refused."""
    reading, faults = _attempt(
        open_sheet(path, columns, encoding), columns, (), training=False, lenient=False
    )
    if faults or (reading.summary and reading.bad.all()):
        raise InputError(*faults, *reading.summary)
    for note in reading.notes:
        _log.warning(note)
    return (
        Screened(reading.rows[~reading.bad], reading.faults())
        if reading.summary
        else Screened(reading.rows, {})
    )


def _attempt(
    sheet: Sheet, columns: Columns, needed: Collection[str], *, training: bool, lenient: bool
) -> tuple[Reading, list[str]]:
    """As much as can be read, and the faults of the header."""
    optional = [
        n for n, c in columns.items() if c.missing and n not in needed and not isinstance(c, Identifier)
    ]
    derived = derived_names(columns)
    mapping = sheet.mapping if isinstance(sheet, MappedSheet) else {}
    unrecorded = [name for name in optional if not mapping.get(name, Mapped()).recorded]
    positions, faults = locate(
        sheet.names, [n for n in columns if n not in derived + unrecorded], sheet.header_place, optional
    )
    required = None if lenient else [at for name, at in positions.items() if not columns[name].missing]
    if derived:
        present = locate(sheet.names, columns, sheet.header_place)[0]
        positions |= {name: at for name, at in present.items() if name in derived}
    try:
        body = sheet.read(sorted(set(positions.values())), required)
    except InputError as error:
        raise InputError(*faults, str(error)) from None
    reading = Reading(sheet, body, columns, positions, training=training, lenient=lenient)
    if body.unread:
        raise InputError(*faults, *reading.summary)
    return reading, faults


def locate(
    header: Sequence[str], columns: Iterable[str], place: str, optional: Collection[str] = ()
) -> tuple[dict[str, int], list[str]]:
    """Where each column is in the header, and a fault for each that is absent or repeated.

    An `optional` column may be absent, unless a spare heading looks like it or most columns are absent too.
    """
    folded, taken = list(map(fold, header)), set(map(fold, columns))
    spare = {position: text for position, text in enumerate(header) if folded[position] not in taken}
    positions, faults, excused = {}, list[str](), list[str]()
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
            fault = f"{place}: there is no column {name.strip()!r}. {remedy}"
            (excused if name in optional and not near.endswith("?") else faults).append(fault)
    return positions, faults + (excused if len(excused) > len(positions) else [])
