"""Parquet, through Arrow."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from ppcf_fed.data.readers.arrow import arrow_cells
from ppcf_fed.data.readers.sheet import Body, Sheet, require_size
from ppcf_fed.errors import InputError

MAX_UNPACKED = 1_000_000_000  # bytes, in the columns that are read


def open_parquet(content: bytes, source: str) -> Sheet:
    with _undamaged(source):
        file = ParquetFile(pa.py_buffer(content))
        fields, metadata = list(file.schema_arrow), file.metadata

    def read(positions: list[int], required: list[int] | None) -> Body:
        require_size(source, metadata.num_rows, len(positions))
        names = [fields[at].name for at in positions]
        if nested := [fields[at].name for at in positions if pa.types.is_nested(fields[at].type)]:
            raise InputError(f"{source}, column {nested[0]!r}: holds lists or records. Give one value a row.")
        with _undamaged(source):
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            chunks = (group.column(n) for group in groups for n in range(group.num_columns))
            if sum(c.total_uncompressed_size for c in chunks if c.path_in_schema in names) > MAX_UNPACKED:
                raise InputError(f"{source}: over {MAX_UNPACKED:,} bytes once unpacked. Use fewer rows.")
            # Left as dictionaries, a long text that every row repeats stays one text.
            table = ParquetFile(pa.py_buffer(content), read_dictionary=names).read(names, use_threads=False)
            cells = {at: arrow_cells(table[name]) for at, name in zip(positions, names, strict=True)}
        return Body(cells, metadata.num_rows, lambda row: f"row {row + 1}")

    return Sheet(source, [field.name for field in fields], source, read)


@contextmanager
def _undamaged(source: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{source}: not a readable Parquet file ({cause}). Export it again.") from None
