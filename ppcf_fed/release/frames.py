"""Rows in the user's own columns and units: as a frame, and as CSV."""

import math
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ppcf_fed import progress
from ppcf_fed.frozen import Ints
from ppcf_fed.release.sampling import ROWS_AT_ONCE
from ppcf_fed.schema import Category, Codes, Column, Schema

# What a spreadsheet would run. A signed number, and signs alone as in a test result of "++", are harmless.
_FORMULA = re.compile(r"[=@]|[+-](?![\d.,+\- ]*$)")


def to_frame(schema: Schema, codes: Codes) -> pd.DataFrame:
    columns: dict[str, object] = {}
    for (name, spec), column in zip(schema.columns.items(), codes.T, strict=True):
        if isinstance(spec, Category):
            columns[name] = pd.Series(np.array([*spec.categories, None], object)[column], dtype="str")
        else:
            whole = spec.places == 0 and not spec.missing
            columns[name] = spec.values(column).astype(int if whole else float)
    return pd.DataFrame(columns)


def write_csv(file: TextIO, schema: Schema, batches: Iterator[Codes], count: int) -> None:
    header = list(map(as_text, schema.names))
    with progress.task("Writing synthetic rows", count, quick=count <= ROWS_AT_ONCE) as advance:
        for index, codes in enumerate(batches):
            cells = {name: _texts(spec, codes[:, i]) for i, (name, spec) in enumerate(schema.columns.items())}
            pd.DataFrame(cells, dtype=object).to_csv(
                file, header=header if index == 0 else False, index=False, lineterminator="\n"
            )
            advance(len(codes))


def as_text(text: str) -> str:
    """A cell that a spreadsheet will show and not run. Our reader takes the mark off again."""
    return f"'{text}" if _FORMULA.match(text) else text


def _texts(spec: Column, codes: Ints) -> NDArray[np.object_]:
    distinct, which = np.unique(codes, return_inverse=True)
    if isinstance(spec, Category):
        texts = [as_text((*spec.categories, "")[code]) for code in distinct]
    else:
        texts = ["" if math.isnan(v) else f"{v:.{spec.places}f}" for v in spec.values(distinct).tolist()]
    return np.array(texts, object)[which]
