"""What the text in a column means, however a spreadsheet or a hospital system spelled it."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats
from ppcf_fed.schema import Category, Column, Number

BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
_TRUTHS = {"true": ("yes", "1.0"), "false": ("no", "0.0")}
_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


def fold(text: str) -> str:
    """The text without the differences that mean nothing: letter case, spacing, Unicode forms."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def parse_cells(texts: list[str], column: Column, *, decimal_comma: bool) -> tuple[Floats, dict[int, str]]:
    """The value of each text, and what is wrong with those that have none, by position."""
    values = np.full(len(texts), np.nan)
    if isinstance(column, Category):
        parse = _category_parser(column)
    else:
        parse = _number_parser(column, decimal_comma)
        if not decimal_comma:  # most cells are plain numbers, which pandas reads far faster
            plain = pd.to_numeric(np.array(texts, object), errors="coerce").astype(float)
            values = np.where((plain >= column.range[0]) & (plain <= column.range[1]), plain, np.nan)
    faults = {}
    for position in np.flatnonzero(np.isnan(values)).tolist():
        text = texts[position].strip()
        try:
            values[position] = parse(text)
        except ValueError as fault:
            if fold(text) not in BLANKS:
                faults[position] = f"{text[:60]!r} {fault}"
            elif not column.missing:
                faults[position] = "is blank. Fill it in, or give the column `missing: true` in the schema."
    return values, faults


def _number_parser(column: Number, decimal_comma: bool) -> Callable[[str], float]:
    low, high = column.range

    def parse(text: str) -> float:
        text = text.replace("\N{MINUS SIGN}", "-")
        if not _DECIMAL.fullmatch(text):
            raise ValueError("is not a number. Write digits only, with no unit or thousands separator.")
        value = float(text.replace(",", "."))
        if (
            (decimal_comma or "," in text)
            and _MAYBE_THOUSANDS.fullmatch(text)
            and low <= value * 1000 <= high
            and not (decimal_comma and column.places >= 3 and "," in text)
        ):
            raise ValueError(
                f"could mean {value:g} or {value * 1000:g}. Save it with no thousands separator."
            )
        if not low <= value <= high:
            raise ValueError(f"is outside the schema's range, {low:g} to {high:g}. Correct it, or the range.")
        return value

    return parse


def _spelling(text: str) -> str:
    folded = fold(text).removeprefix("'")  # the mark that keeps a cell as text in a spreadsheet
    return repr(float(folded.replace(",", "."))) if _DECIMAL.fullmatch(folded) else folded


def _category_parser(column: Category) -> Callable[[str], float]:
    exact = {name: index for index, name in enumerate(column.categories)}
    loose: dict[str, list[str]] = {}
    for name in column.categories:
        loose.setdefault(_spelling(name), []).append(name)
    hints = iter(range(20))  # finding a near miss is slow, and only the first faults are shown

    def parse(text: str) -> float:
        if text in exact:
            return exact[text]
        spelling = _spelling(text)
        matches = loose.get(spelling) or [
            n for same in _TRUTHS.get(spelling, ()) for n in loose.get(same, [])
        ]
        if len(matches) == 1:
            return exact[matches[0]]
        if matches:
            raise ValueError(f"could mean {matches[0]!r} or {matches[1]!r}. Spell it as the schema does.")
        hint = suggest(text, column.categories) if next(hints, None) is not None else "Correct it."
        raise ValueError(f"is not among the declared categories. {hint}")

    return parse
