"""Rows in the user's own columns and units: as a frame, and as CSV."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from ppcf_fed import progress
from ppcf_fed.data.schema import Category, Codes, Column, Schema
from ppcf_fed.frozen import Ints
from ppcf_fed.release.sampling import ROWS_AT_ONCE

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run. A signed number, and signs alone as in a test result of "++", are harmless.
_FORMULA = re.compile(r"[=@]|[+-](?![\d.,+\- ]*$)")
_NUMERAL = re.compile(r"-?\d{1,15}(\.\d+)?")
# Codes such as 007 and 250.10 would not come back from a number as they were.
_PLAIN_NUMERAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.(0|\d*[1-9]))?")
_TRUTHS = dict.fromkeys(["true", "yes", "1"], True) | dict.fromkeys(["false", "no", "0"], False)


def to_frame(schema: Schema, codes: Codes, dtypes: Mapping[str, Any] | None = None) -> "pd.DataFrame":
    """In the `dtypes` of the user's frame where they can hold the schema, or else as pandas reads a CSV."""
    import pandas as pd

    columns: dict[str, object] = {}
    for (name, spec), column in zip(schema.columns.items(), codes.T, strict=True):
        like = (dtypes or {}).get(name)
        if isinstance(spec, Category):
            columns[name] = _categories(spec, column, like)
        elif spec.places == 0 and str(like) == "Int64":
            columns[name] = pd.Series(spec.values(column)).astype("Int64")
        else:
            whole = spec.places == 0 and not spec.missing and getattr(like, "kind", "") != "f"
            columns[name] = spec.values(column).astype(int if whole else float)
    return pd.DataFrame(columns)


def typed_categories(spec: Category, like: Any = None) -> list[Any]:
    """The categories as booleans or numbers where they all spell such, unless the user's frame has text."""
    names = spec.categories
    kind = getattr(getattr(like, "categories", None), "dtype", like)
    kind = getattr(kind, "kind", None)
    truths = [_TRUTHS.get(name.casefold()) for name in names]
    spelled = {name.casefold() for name in names} <= {"true", "false"}
    if None not in truths and (kind == "b" or (spelled and str(like) != "str")):
        return truths
    if kind != "O" and all(map((_NUMERAL if kind else _PLAIN_NUMERAL).fullmatch, names)):
        numbers = list(map(float, names))
        if len(set(numbers)) == len(names):
            return list(map(int, numbers)) if all(map(float.is_integer, numbers)) else numbers
    return list(names)


def _categories(spec: Category, codes: Ints, like: Any) -> "pd.Series":
    import pandas as pd

    typed = pd.Index(typed_categories(spec, like))
    cells = pd.Categorical.from_codes(np.where(codes == spec.levels, -1, codes), typed)
    if isinstance(like, pd.CategoricalDtype):
        return pd.Series(cells)
    kind = typed.dtype.kind
    if (str(like), kind) in (("Int64", "i"), ("boolean", "b"), ("float64", "i"), ("object", "O")):
        return pd.Series(cells).astype(like)
    # Whether a blank was drawn must not change the type.
    return pd.Series(cells).astype(
        {"i": float, "b": object}.get(kind, typed.dtype) if spec.missing else typed.dtype
    )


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
