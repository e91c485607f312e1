"""Tables that are in memory already: pandas frames and JSON records."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ppcf_fed.data.readers.named import NamedFrame
from ppcf_fed.data.readers.sheet import Body, Cells, Sheet, distinct_cells, loosely, require_size
from ppcf_fed.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_KEYS = 1_000  # different ones, in all the records
_FEW_ROWS = 50


def open_frame(table: NamedFrame) -> Sheet:
    """Rows count from 0. A named index, as `set_index("mrn")` leaves one, counts among the columns."""
    import pandas as pd

    levels = [name for name in table.frame.index.names if name is not None and name not in table.frame]
    frame = table.frame.reset_index(levels) if levels else table.frame

    def read(positions: list[int], required: list[int] | None) -> Body:
        require_size(table.name, len(frame), len(positions))
        narrow = any(kind.kind == "f" and kind.itemsize < 8 for kind in frame.dtypes.tolist())
        if len(frame) <= _FEW_ROWS and not narrow:  # taking a column out costs more than reading these
            values, every = frame.to_numpy(object), np.arange(len(frame))
            columns = np.where(pd.isna(values), "", values).T.tolist()
            cells = {at: Cells(list(map(_text, columns[at])), every) for at in positions}
        else:
            cells = {at: _series_cells(frame.iloc[:, at]) for at in positions}
        return Body(cells, len(frame), "row {}".format)

    return Sheet(table.name, list(map(str, frame.columns.tolist())), table.name, read)


def open_records(records: Sequence[Mapping[str, object]], columns: Collection[str]) -> Sheet:
    """Patients as JSON gives them. A key that is absent or null is a blank."""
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

    texts: dict[str, list[str]] = {name: [] for name in columns}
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
        for name, column in texts.items():
            if name in misspelt and name not in values:
                raise InputError(
                    f"patients, row {row}: there is no column {name!r}. "
                    f"Rename {misspelt[name][:60]!r} to it, or give {name!r} as null."
                )
            column.append("" if (value := values.get(name)) is None else _text(value))
    body = Body(dict(enumerate(map(distinct_cells, texts.values()))), len(records), "row {}".format)
    return Sheet("patients", list(columns), "patients", lambda positions, required: body)


def _series_cells(cells: "pd.Series[Any]") -> Cells:
    import pandas as pd

    if cells.dtype in (object, np.float16):  # lists cannot be hashed, True equals 1, and no index is float16
        cells = pd.Series(list(map(_text, cells.to_numpy())), dtype=object).mask(cells.isna().to_numpy())
    which, distinct = pd.factorize(cells)
    texts = [*map(_text, np.asarray(distinct)), ""]
    return Cells(texts, which % len(texts))  # a blank is -1


def _text(cell: object) -> str:
    """The float32 nearest to 0.1 prints as 0.1. A code 428 stays that, though a blank made it a float."""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)
