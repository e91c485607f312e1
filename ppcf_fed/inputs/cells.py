"""What the text in a column means, however a spreadsheet or a hospital system spelled it."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import cache

import numpy as np

from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats
from ppcf_fed.schema import Category, Column, Number

BLANKS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "\N{EM DASH}", "."}
)
_TRUTHS = {"true": ("yes", "1"), "false": ("no", "0")}
_UNSEEN = re.compile("[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]")
_DECIMAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


def fold(text: str) -> str:
    """The text without the differences that mean nothing: letter case, spacing, Unicode forms."""
    if text.isascii() and text.isidentifier():
        return text.lower()
    folded = " ".join(unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).casefold().split())
    return folded.removeprefix("'")  # the mark that keeps a cell as text in a spreadsheet


def parse_cells(
    texts: list[str], column: Column, *, decimal_comma: bool, typed: bool = True
) -> tuple[Floats, dict[int, str]]:
    """The value of each text, and what is wrong with those that have none, by position.

    `decimal_comma` says that the file's separator leaves the comma free to be the decimal mark.
    Texts that were not `typed` are Python's own numbers, in which a point is always the decimal mark.
    """
    if isinstance(column, Category):
        parse, values = _category_parser(column), np.full(len(texts), np.nan)
    else:
        parse = _number_parser(column, texts, "," if decimal_comma else ".")
        # Most cells need no second look: plain numbers, in range, that cannot be thousands.
        (low, high), values = column.range, np.fromiter(map(_plain, texts), float, len(texts))
        values[(values < low) | (values > high)] = np.nan
        if typed:
            doubtful = (abs(values) >= 1) & (values * 1000 >= low) & (values * 1000 <= high)
            for position in np.flatnonzero(doubtful).tolist():
                if _MAYBE_THOUSANDS.fullmatch(texts[position].strip()):
                    values[position] = np.nan
    faults = {}
    for position in np.flatnonzero(np.isnan(values)).tolist():
        text = texts[position].strip()
        try:
            values[position] = parse(text)
        except ValueError as fault:
            if fold(text) not in BLANKS:
                faults[position] = f"{text[:60]!r} {fault}"
            elif not column.missing:
                blank = f"{text[:60]!r} counts as blank" if text else "is blank"
                faults[position] = f"{blank}. Fill it in, or give the column `missing: true` in the schema."
    return values, faults


def _plain(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _number_parser(column: Number, texts: list[str], usual_mark: str) -> Callable[[str], float]:
    low, high = column.range

    @cache
    def decimal_marks() -> set[str]:
        """What the column's other cells, such as 1.5, prove. Failing that, what the schema expects."""
        clear = (
            t for t in map(str.strip, texts) if not _MAYBE_THOUSANDS.fullmatch(t) and _DECIMAL.fullmatch(t)
        )
        proven = {mark for text in clear for mark in ".," if mark in text}
        return proven or ({usual_mark} if column.places >= 3 else set())

    def parse(text: str) -> float:
        # Folding would turn the footnote in 5² into a digit.
        text = "" if any(c.isdigit() and not c.isdecimal() for c in text) else fold(text)
        text = text.replace("\N{MINUS SIGN}", "-")
        if not _DECIMAL.fullmatch(text):
            if not (grouped := _GROUPED.fullmatch(text)):
                raise ValueError("is not a number. Write digits only, with no unit.")
            text = text.replace(grouped[1], "")
        elif maybe := _MAYBE_THOUSANDS.fullmatch(text):
            whole = int(text.replace(maybe[1], ""))
            if low <= whole <= high and decimal_marks() != {maybe[1]}:
                raise ValueError(f"could mean {whole / 1000:g} or {whole}. Write {text}0 or {whole}.")
        if not low <= (value := _plain(text)) <= high:
            raise ValueError(
                f"is outside the schema's range, {low:.15g} to {high:.15g}. Correct it, or the range."
            )
        return value

    return parse


def _spelling(text: str) -> str | Decimal:
    """Equal for 1, 01 and 1.0, and exact for codes too long for a float."""
    folded = fold(text)
    return Decimal(folded.replace(",", ".")) if _DECIMAL.fullmatch(folded) else folded


def _category_parser(column: Category) -> Callable[[str], float]:
    exact = {name: index for index, name in enumerate(column.categories)}
    loose: dict[str | Decimal, list[str]] = {}
    hints = iter(range(20))  # finding a near miss is slow, and only the first faults are shown

    def parse(text: str) -> float:
        for name in (text, text.removeprefix("'")):
            if name in exact:
                return exact[name]
        for name in () if loose else column.categories:
            loose.setdefault(_spelling(name), []).append(name)
        spelling = _spelling(text)
        matches = loose.get(spelling) or [
            name for same in _TRUTHS.get(str(spelling), ()) for name in loose.get(_spelling(same), [])
        ]
        if isinstance(spelling, Decimal) and _MAYBE_THOUSANDS.fullmatch(text):
            matches = matches + loose.get(spelling * 1000, [])
        if len(matches) == 1:
            return exact[matches[0]]
        if matches:
            raise ValueError(f"could mean {matches[0]!r} or {matches[1]!r}. Spell it as the schema does.")
        hint = suggest(text, column.categories) if next(hints, None) is not None else "Correct it."
        raise ValueError(f"is not among the declared categories. {hint}")

    return parse
