"""What the text in a column means, however a spreadsheet or a hospital system spelled it."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from hashlib import blake2s

import numpy as np

from ppcf_fed.data.readers.dates import date_value, readings
from ppcf_fed.data.schema import MAX_DIGITS, Category, Column, Number
from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats

BLANKS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "\N{EM DASH}", "."}
)
NUMBER_BLANKS = BLANKS | {"unknown", "missing", "not recorded", "not available", "nat"}
MAX_FAULTS = 10_000  # distinct ones in a column, after which it is read no further
_LARGEST = 10.0**MAX_DIGITS
_TRUTHS = {"true": ("yes", "1"), "false": ("no", "0")}
_ANSWERS = [("yes", "y", "true", "1"), ("no", "n", "false", "0")]
# What sets categories apart on purpose, as in I21.9, AB-, stage III and hepatitis C.
_CODES = re.compile(r"\S*[\d+]\S*|\S+-$|\b[ivx]+[a-c]?\b|(?<= )\w\b")
_UNSEEN = re.compile("[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]")
_DECIMAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?", re.ASCII)
_WHOLE = re.compile(r"(\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e\+\d\d?", re.ASCII)  # as a long id is printed from a float
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


def fold(text: str) -> str:
    """The text without the differences that mean nothing: letter case, spacing, Unicode forms."""
    if text.isascii() and text.isidentifier():
        return text.lower()
    folded = " ".join(unicodedata.normalize("NFKC", _UNSEEN.sub("", text)).casefold().split())
    return folded.removeprefix("'")  # the mark that keeps a cell as text in a spreadsheet


@dataclass(frozen=True)
class Identifier:
    """A column that names the patient. Each name is read as a number that stands for it."""

    missing: bool = False
    case_matters: bool = False


def parse_cells(
    texts: Sequence[str],
    column: Column | Identifier,
    *,
    decimal_comma: bool,
    typed: bool = True,
    numbers: Floats | None = None,
    training: bool = False,
) -> tuple[Floats, dict[int, str]]:
    """The value of each text, and what is wrong with those that have none, by position.

    `decimal_comma` says that the file's separator leaves the comma free to be the decimal mark.
    Texts that were not `typed` are a program's own numbers, in which a point is always the decimal mark.
    `numbers` saves reading the texts that are plain numbers, and is NaN for the rest.
    In `training` one odd cell matters little, so `other` and `text: blank` take any. Elsewhere it would give
    its patient a wrong answer.
    """
    if isinstance(column, Identifier):
        values = np.fromiter(
            (_identity(t, case_matters=column.case_matters) for t in texts), float, len(texts)
        )
        fault = "names no patient. Fill it in, or remove the row."
        blanks = [] if column.missing else np.flatnonzero(np.isnan(values)).tolist()
        return values, {at: f"{texts[at]!r} {fault}" for at in blanks}
    if isinstance(column, Category):
        parse, values = _category_parser(column, training=training), np.full(len(texts), np.nan)
    else:
        usual_mark, doubted = "," if decimal_comma else ".", ",." if typed else ","
        parse = _number_parser(column, texts, usual_mark, doubted)
        values = np.fromiter(map(_plain, texts), float, len(texts)) if numbers is None else numbers.copy()
        _blank_the_doubtful(values, texts, column, usual_mark, doubted)
    faults: dict[int, str] = {}
    for position in np.flatnonzero(np.isnan(values)).tolist():
        text = texts[position].strip()
        if training and is_stray_text(text, column):
            continue
        try:
            values[position] = parse(text)
        except ValueError as error:
            if fold(text) not in (BLANKS if isinstance(column, Category) else NUMBER_BLANKS):
                if len(faults) == MAX_FAULTS:
                    break
                faults[position] = f"{text[:60]!r} {error}"
            elif not column.missing:
                blank = f"{text[:60]!r} counts as blank" if text else "is blank"
                faults[position] = f"{blank}. Fill it in, or give the column `missing: true` in the schema."
    return values, faults


def is_stray_text(text: str, column: Column | Identifier) -> bool:
    """Whether it is for `text: blank` alone to make this a blank. No other cell has a say."""
    if not isinstance(column, Number) or column.text != "blank" or _digits(text):
        return False
    known = fold(text) in NUMBER_BLANKS or spelling(text) in map(spelling, column.blanks)
    return not (known or (column.date and readings(fold(text))))


def thousands_mark(text: str) -> str | None:
    """The mark of a number such as 1,234, which may be a decimal mark as well."""
    return maybe[1] if (maybe := _MAYBE_THOUSANDS.fullmatch(text)) else None


def any_number(text: str) -> float:
    """A text's number, or NaN, with no schema and no other cell to go by."""
    value = _plain(text)
    value = _plain(_digits(text) or "") if math.isnan(value) else value
    return value if abs(value) < _LARGEST else math.nan


def _identity(text: str, *, case_matters: bool) -> float:
    """Equal for 7, 007, 7.0 and 7e+00. A float holds the hash exactly."""
    if not text.isdecimal():
        if (folded := fold(text)) in BLANKS:
            return math.nan
        if whole := _WHOLE.fullmatch(folded):
            text = whole[1]
        elif _SCIENTIFIC.fullmatch(folded):
            text = f"{Decimal(folded.replace(',', '.')).normalize():f}"
        else:
            text = f"{folded} {''.join(filter(str.isalpha, text))}" if case_matters else folded
    return int.from_bytes(blake2s(text.lstrip("0").encode(), digest_size=7).digest()) >> 3


def _plain(text: str) -> float:
    try:
        return math.nan if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _digits(text: str) -> str | None:
    """A number without the marks between its thousands, where they can be nothing else."""
    if any(c.isdigit() and not c.isdecimal() for c in text):
        return None  # folding would turn the footnote in 5² into a digit
    text = fold(text).replace("\N{MINUS SIGN}", "-")
    if _DECIMAL.fullmatch(text):
        return text
    return text.replace(grouped[1], "") if (grouped := _GROUPED.fullmatch(text)) else None


def _blank_the_doubtful(
    values: Floats, texts: Sequence[str], column: Number, usual_mark: str, doubted: str
) -> None:
    """Most cells need no second look: plain numbers, in range, that cannot be thousands."""
    low, high = column.range
    values[(values < low) | (values > high)] = np.nan
    for blank in column.blanks:
        values[values == _plain(blank)] = np.nan
    either = (values * 1000 >= low) & (values * 1000 <= high)
    suspects = (either | (column.outside == "clip")) & (abs(values) >= 1) & (abs(values) < 1000)
    for position in np.flatnonzero(suspects & (values.round(3) == values)).tolist():
        mark = thousands_mark(texts[position].strip())
        if mark and mark in doubted and (either[position] or mark != usual_mark):
            values[position] = np.nan


def _number_parser(
    column: Number, texts: Sequence[str], usual_mark: str, doubted: str
) -> Callable[[str], float]:
    (low, high), blanks = column.range, set(map(spelling, column.blanks))
    proven: list[set[str]] = []

    def decimal_marks() -> set[str]:
        """What the column's other cells, such as 1.5, prove. Failing that, what the schema expects."""
        if not proven:
            plain = filter(_DECIMAL.fullmatch, map(str.strip, texts))
            proven.append({m for t in plain if not _MAYBE_THOUSANDS.fullmatch(t) for m in ".," if m in t})
        return proven[0] or ({usual_mark} if column.places >= 3 else set())

    def number(text: str) -> float:
        if (digits := _digits(text)) is None:
            raise ValueError(
                "is not a number. Write digits with no unit, empty it, or list it in the column's `blanks`."
            )
        if (maybe := _MAYBE_THOUSANDS.fullmatch(digits)) and maybe[1] in doubted:
            whole = int(digits.replace(maybe[1], ""))
            # Where numbers are clipped, the range rules out neither reading.
            fits = column.places >= 3 and low <= whole / 1000 <= high
            clipped = column.outside == "clip" and maybe[1] != usual_mark and not fits
            if (clipped or low <= whole <= high) and decimal_marks() != {maybe[1]}:
                raise ValueError(f"could mean {whole / 1000:g} or {whole}. Write {digits}0 or {whole}.")
        return _plain(digits)

    def parse(text: str) -> float:
        if blanks and spelling(text) in blanks:
            return math.nan
        value = date_value(fold(text), column) if column.date else number(text)
        if low <= value <= high or (column.outside == "clip" and abs(value) < _LARGEST):
            return value
        if column.outside == "blank":
            return math.nan
        raise ValueError(
            f"is outside the schema's range, {low:.15g} to {high:.15g}. Correct it, or the range, "
            "or give the column `outside: clip` or `outside: blank`."
            if column.outside == "error"
            else f"has over {MAX_DIGITS} digits. Correct it."
        )

    return parse


def spelling(text: str) -> str | Decimal:
    """Equal for 1, 01 and 1.0, and exact for codes too long for a float."""
    folded = fold(text)
    return Decimal(folded.replace(",", ".")) if _DECIMAL.fullmatch(folded) else folded


def slip_for(text: str, categories: tuple[str, ...]) -> str | None:
    """The category that an undeclared text may be a misspelling, a short form or another word for."""
    folded, groups = fold(text[:200]), _by_outline(categories)
    for word in next((words for words in _ANSWERS if folded in words), ()):
        if name := groups.get(_outline(word), {}).get(word):
            return name
    alike = groups.get(_outline(folded), {})
    short = [name for name in alike if name.startswith(folded) or (len(name) == 1 and len(folded) > 2)]
    return next(map(alike.get, short or get_close_matches(folded, alike, 1, 0.75)), None)


def _outline(folded: str) -> tuple[str, ...]:
    return folded[:1], *_CODES.findall(folded)


@lru_cache
def _by_outline(categories: tuple[str, ...]) -> dict[tuple[str, ...], dict[str, str]]:
    groups: dict[tuple[str, ...], dict[str, str]] = {}
    for name in categories:
        groups.setdefault(_outline(fold(name)), {})[fold(name)] = name
    return groups


def _category_parser(column: Category, *, training: bool) -> Callable[[str], float]:
    exact = {name: index for index, name in enumerate(column.categories)}
    loose: dict[str | Decimal, list[str]] = {}
    hints = iter(range(20))  # finding a near miss is slow, and only the first faults are shown

    def parse(text: str) -> float:
        for name in (text, text.removeprefix("'")):
            if name in exact:
                return exact[name]
        for name in () if loose else column.categories:
            loose.setdefault(spelling(name), []).append(name)
        spelled = spelling(text)
        matches = loose.get(spelled) or [
            name for same in _TRUTHS.get(str(spelled), ()) for name in loose.get(spelling(same), [])
        ]
        if isinstance(spelled, Decimal) and _MAYBE_THOUSANDS.fullmatch(text):
            matches = matches + loose.get(spelled * 1000, [])
        if len(matches) == 1:
            return exact[matches[0]]
        if matches:
            raise ValueError(f"could mean {matches[0]!r} or {matches[1]!r}. Spell it as the schema does.")
        if column.other is not None and spelled not in BLANKS:
            if not training and (meant := slip_for(text, column.categories)) not in (None, column.other):
                raise ValueError(f"is not declared. Did you mean {meant!r}? If not, write {column.other!r}.")
            return exact[column.other]
        hint = suggest(text, column.categories) if next(hints, None) is not None else "Correct it."
        raise ValueError(f"is not among the declared categories. {hint}")

    return parse
