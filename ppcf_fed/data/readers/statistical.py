"""Stata, SPSS and SAS files, through ReadStat."""

import io
from typing import Any

import numpy as np
import pyreadstat

from ppcf_fed.data.readers.sheet import Body, Cells, Sheet, cell_text, distinct_cells, require_size
from ppcf_fed.errors import InputError


def open_statistical(content: bytes, source: str, reader: str) -> Sheet:
    """The table that pyreadstat's function of the name `reader` finds."""

    def call(**options: Any) -> tuple[Any, Any]:
        try:
            return getattr(pyreadstat, reader)(io.BytesIO(content), output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
            raise InputError(f"{source}: not a readable table ({error}). Export it again.") from None

    metadata = call(metadataonly=True)[1]
    names = metadata.column_names

    def read(positions: list[int], required: list[int] | None) -> Body:
        require_size(source, metadata.number_rows or 0, len(positions))
        columns, labelled = call(usecols=[names[at] for at in positions or [0]])
        cells = {at: _cells(columns[names[at]], names[at], labelled) for at in positions}
        return Body(cells, len(next(iter(columns.values()))), lambda row: f"row {row + 1}")

    return Sheet(source, names, source, read)


def _cells(values: list[Any], name: str, metadata: Any) -> Cells:
    """A value with a label is that text, and keeps its number beside it."""
    texts, which, _ = distinct_cells(map(cell_text, values))
    if metadata.readstat_variable_types[name] == "float":  # Stata's default, in which 66.2 is 66.199997
        texts = [str(np.float32(text)).removesuffix(".0") if _is_number(text) else text for text in texts]
    labels = {cell_text(code): label for code, label in metadata.variable_value_labels.get(name, {}).items()}
    if not labels:
        return Cells(texts, which)
    numbers = np.array([float(text) if _is_number(text) else np.nan for text in texts])
    return Cells([labels.get(text, text) for text in texts], which, numbers)


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()
