"""Rows in the user's own columns and units: as a frame, and as CSV."""

import csv
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

import numpy as np

from ppcf_fed import progress
from ppcf_fed.data.schema import Category, Codes, Column, Schema
from ppcf_fed.frozen import Ints
from ppcf_fed.release.sampling import ROWS_AT_ONCE

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run. A signed number, and signs alone as in a test result of "++", are harmless.
_FORMULA = re.compile(r"[=@]|[+-](?![\d.,+\- ]*$)")


def to_frame(schema: Schema, codes: Codes) -> "pd.DataFrame":
    import pandas as pd

    columns: dict[str, object] = {}
    for (name, spec), column in zip(schema.columns.items(), codes.T, strict=True):
        if isinstance(spec, Category):
            columns[name] = pd.Series(np.array([*spec.categories, None], object)[column], dtype="str")
        else:
            whole = spec.places == 0 and not spec.missing
            columns[name] = spec.values(column).astype(int if whole else float)
    return pd.DataFrame(columns)


def write_csv(file: TextIO, schema: Schema, batches: Iterator[Codes], count: int) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, schema.names))
    with progress.task("Writing synthetic rows", count, quick=count <= ROWS_AT_ONCE) as advance:
        for codes in batches:
            writer.writerows(zip(*map(_texts, schema.specs, codes.T), strict=True))
            advance(len(codes))


def as_text(text: str) -> str:
    """A cell that a spreadsheet will show and not run. Our reader takes the mark off again."""
    return f"'{text}" if _FORMULA.match(text) else text


def _texts(spec: Column, codes: Ints) -> list[str]:
    distinct, which = np.unique(codes, return_inverse=True)
    if isinstance(spec, Category):
        texts = [as_text((*spec.categories, "")[code]) for code in distinct]
    else:
        texts = ["" if math.isnan(v) else f"{v:.{spec.places}f}" for v in spec.values(distinct).tolist()]
    return np.array(texts, object)[which].tolist()
