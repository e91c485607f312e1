"""Arrow's columns as cells."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppcf_fed.data.readers.sheet import Cells

_MANY = 5_000  # distinct texts


class _Texts(Sequence[str]):
    """Making a Python string of each of a million measurements would take longer than reading the file."""

    def __init__(self, texts: pa.Array | pa.ChunkedArray) -> None:
        self._texts = texts

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, position: Any) -> Any:
        return self._texts[position].as_py()

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts.to_pylist())


def arrow_cells(column: pa.ChunkedArray) -> Cells:
    if pa.types.is_null(column.type) or not len(column):
        return Cells([""], np.zeros(len(column), np.int32))
    if column.type == pa.string() and not column.null_count and len(column[:_MANY].unique()) > 0.995 * _MANY:
        with suppress(pa.ArrowInvalid):  # looking for repeats among varied numbers would not pay
            return Cells(_Texts(column), np.arange(len(column)), column.cast(pa.float64()).to_numpy())
    encoded = column.dictionary_encode().combine_chunks()
    texts, which = encoded.dictionary.cast(pa.large_string()), encoded.indices.cast(pa.int32())
    if which.null_count:
        texts, which = pa.concat_arrays([texts, pa.array([""], texts.type)]), which.fill_null(len(texts))
    if len(texts) < _MANY:
        return Cells(texts.to_pylist(), which.to_numpy())
    # Any text that is not a plain number is left to the parser.
    plain = pc.match_substring_regex(texts, r"^-?\d+([.,]\d+)?$")
    numbers = pc.if_else(plain, pc.replace_substring(texts, ",", "."), None).cast(pa.float64())
    return Cells(_Texts(texts), which.to_numpy(), numbers.to_numpy(zero_copy_only=False))
