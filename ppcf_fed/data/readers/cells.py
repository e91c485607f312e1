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
from typing import NamedTuple

import numpy as np

from ppcf_fed.data.readers.dates import date_value, readings
from ppcf_fed.data.schema import MAX_DIGITS, Category, Column, Number
from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Floats

BLANKS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "\N{EM DASH}", "."}
)
NUMBER_BLANKS = BLANKS | {"unknown", "missing", "not recorded", "not available", "nat"}
MAX_FAULTS = 10_000  # distinct ones in a column, after which a table to train on is read no further
_LARGEST = 10.0**MAX_DIGITS
# Words that mean the same where a column declares both of a pair. Digits come last, and are never
# taken for words: 1 is "no" in some tables and "yes" in others.
_PAIRS = [[("no", "yes"), ("n", "y"), ("false", "true"), ("0", "1")], [("female", "male"), ("f", "m")]]
# What sets categories apart on purpose, as in I21.9, AB-, stage III and hepatitis C.
_CODES = re.compile(r"\S*[\d+]\S*|\S+-$|\b[ivx]+[a-c]?\b|(?<= )\w\b")
_UNSEEN = re.compile("[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]")
_DECIMAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,3})?", re.ASCII)
_WHOLE = re.compile(r"(\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e\+\d\d?", re.ASCII)  # as a long id is printed from a float
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_QUANTITY = re.compile(
    r"(?P<bound>[<>]=?|[≤≥])? ?(?P<currency>[$€£])? ?(?P<digits>[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\u2019 ]*)"
    r"(?P<unit>(?:[%‰°/$€£]|[^\W\d_]).{0,30})?"
)
_COUNT_STEPS = 80  # a count that is mostly small has a long tail, but 99 is a common code for "unknown"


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


class Quantity(NamedTuple):
    """A cell such as `<5`, `35%` or `80.1 kg`."""

    number: float  # a mark that may be one of thousands is taken for the decimal mark
    unit: str
    digits: str


def parse_cells(
    texts: Sequence[str],
    column: Column | Identifier,
    *,
    decimal_comma: bool,
    typed: bool = True,
    numbers: Floats | None = None,
    training: bool = False,
    lenient: bool = False,
) -> tuple[Floats, dict[int, str]]:
    """The value of each text, and what is wrong with those that have none, by position.

    `decimal_comma` says that the file's separator leaves the comma free to be the decimal mark.
    Texts that were not `typed` are a program's own numbers, in which a point is always the decimal mark.
    `numbers` saves reading the texts that are plain numbers or the labels of one, and is NaN for the rest.
    In `training` one odd cell matters little, so `outside: clip` and `text: blank` take any. Elsewhere a
    mistaken measurement would give its patient a wrong answer. A `lenient` reading clips in every column.
    """
    if isinstance(column, Identifier):
        values = np.fromiter(
            (_identity(t, case_matters=column.case_matters) for t in texts), float, len(texts)
        )
        fault = "names no patient. Fill it in, or remove the row."
        blanks = [] if column.missing else np.flatnonzero(np.isnan(values)).tolist()
        return values, {at: f"{texts[at]!r} {fault}" for at in blanks}
    if isinstance(column, Category):
        parse, values = _category_parser(column), np.full(len(texts), np.nan)
        if numbers is not None:
            texts = [_label_or_code(text, code, column) for text, code in zip(texts, numbers, strict=True)]
    else:
        if lenient and column.outside == "error":
            column = column.model_copy(update={"outside": "clip"})
        usual_mark = column.decimal_mark or ("," if decimal_comma else ".")
        reader = _NumberReader(column, usual_mark, ",." if typed else ",", training)
        parse, values = reader.value, reader.plain_values(texts, numbers)
    faults: dict[int, str] = {}
    for position in np.flatnonzero(np.isnan(values)).tolist():
        text = texts[position].strip()
        try:
            values[position] = parse(text)
        except ValueError as error:
            if not is_blank(text, column):
                faults[position] = f"{text[:60]!r} {error}"
            elif not column.missing:
                blank = f"{text[:60]!r} counts as blank" if text else "is blank"
                faults[position] = f"{blank}. Fill it in, or give the column `missing: true` in the schema."
        if len(faults) == MAX_FAULTS and training and not lenient:
            break
    return values, faults


def is_blank(text: str, column: Column) -> bool:
    """Whether a text is one of the ways to write a blank."""
    if isinstance(column, Category):
        return fold(text) in BLANKS
    return fold(text) in NUMBER_BLANKS or spelling(text) in map(spelling, column.blanks)


def quantity(text: str) -> Quantity | None:
    """A cell's number and unit, with no schema and no other cell to go by. A bound's number is its limit."""
    if digits := _digits(text):
        return Quantity(_plain(digits), "", digits)
    match = _QUANTITY.fullmatch(" ".join(text[:100].split()))
    if match and (digits := _digits(match["digits"])):
        return Quantity(_plain(digits), (match["currency"] or "") + (match["unit"] or ""), digits)
    return None


def unit_key(unit: str) -> str:
    """Equal for spellings of one unit, such as kg/m² and KG/m^2, or µg and ug."""
    return re.sub(r"[ ^]", "", fold(unit)).replace("\N{GREEK SMALL LETTER MU}", "u")


def plausible(column: Number) -> tuple[float, float]:
    """The values that a patient can have, though a clipped column's range may end before them."""
    low, high = column.range
    if column.outside != "clip":
        return low, high
    if column.plausible:
        return min(low, column.plausible[0]), max(high, column.plausible[1])
    margin = max(high - low, _COUNT_STEPS if low == 0 and column.places == 0 else 0)
    return (max(low - margin, low / 5) if low >= 0 else low - margin), high + margin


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
        if folded.isdecimal():
            text = folded
        elif whole := _WHOLE.fullmatch(folded):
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


@dataclass(frozen=True)
class _NumberReader:
    """Reads a numeric column's cells, each by the schema and the file's separator alone."""

    column: Number
    usual_mark: str
    doubted_marks: str  # those that may stand between thousands
    training: bool

    def plain_values(self, texts: Sequence[str], numbers: Floats | None) -> Floats:
        """Most cells need no second look: plain numbers, in range, that cannot be thousands."""
        values = np.fromiter(map(_plain, texts), float, len(texts)) if numbers is None else numbers.copy()
        if numbers is not None and isinstance(texts, list):  # the label of a number may say "unknown"
            values[np.array([is_blank(text, self.column) for text in texts], bool)] = np.nan
        values[~self.column.holds(values)] = np.nan
        for blank in self.column.blanks:
            values[values == _plain(blank)] = np.nan
        low, high = plausible(self.column)
        whole_fits = (values * 1000 >= low) & (values * 1000 <= high)
        unbounded = self.column.outside == "clip" or self.column.decimal_mark is not None
        suspects = (whole_fits | unbounded) & (abs(values) >= 1) & (abs(values) < 1000)
        for position in np.flatnonzero(suspects & (values.round(3) == values)).tolist():
            mark = thousands_mark(texts[position].strip())
            if mark and mark in self.doubted_marks and (whole_fits[position] or mark != self.usual_mark):
                values[position] = np.nan
        return values

    def value(self, text: str) -> float:
        column = self.column
        if column.blanks and is_blank(text, column):
            return math.nan
        try:
            value = date_value(fold(text), column) if column.date else self._number(text)
        except ValueError:
            # A date or a measurement that is in doubt is no stray text: its patient's score would lack it.
            doubtful = readings(fold(text)) if column.date else not self.training and quantity(text)
            if column.text == "blank" and not doubtful:
                return math.nan
            raise
        return value if column.holds(np.array(value)) else self._outside(value)

    def _number(self, text: str) -> float:
        column = self.column
        if (found := quantity(text)) is None:
            raise ValueError("is not a number. Write digits, empty it, or list it in the column's `blanks`.")
        if found.unit and unit_key(found.unit) != unit_key(column.unit or ""):
            raise ValueError(
                f"is not in the schema's unit, {column.unit}. Convert it."
                if column.unit
                else "is not a number. Write digits alone, or give the column its `unit` in the schema."
            )
        mark = thousands_mark(found.digits)
        value = self._either(found, mark) if mark and mark in self.doubted_marks else found.number
        if text[0] in "<>" and text[1] != "=":  # the nearest value on that side, if the column has one
            beside = round(value + (1 if text[0] == ">" else -1) / column.scale, 12)
            return beside if column.holds(np.array(beside)) else value
        return value

    def _either(self, found: Quantity, mark: str) -> float:
        """The value of a text such as 1,234, in which the mark may be the decimal one or not."""
        column, usual = self.column, mark == self.usual_mark
        decimal, whole = found.number, int(found.digits.replace(mark, ""))
        if column.decimal_mark:
            return decimal if usual else whole
        low, high = plausible(column)
        separating_comma = mark == "," and not usual
        # Where numbers are clipped, a large one may be the tail's.
        in_tail = column.outside == "clip" and not usual and column.places < (3 if separating_comma else 1)
        if not (in_tail or low <= whole <= high):
            return decimal
        if not low <= decimal <= high:
            if mark == "," or not usual:
                return whole
        elif separating_comma:
            if column.places == 0:
                return whole
        elif column.places >= 3 or (usual and column.decimals != 0):
            return decimal
        raise ValueError(
            f"could mean {decimal:g} or {whole}. Write {found.digits}0 or {whole}, "
            "or give the column its `decimal_mark`."
        )

    def _outside(self, value: float) -> float:
        column, (low, high) = self.column, self.column.range
        span = f"the schema's range, {low:.15g} to {high:.15g}"
        if column.outside == "blank":
            return math.nan
        if column.outside == "error":
            fault = "is not among the schema's values" if low <= value <= high else f"is outside {span}"
            raise ValueError(
                f"{fault}. Correct it, or the schema, or give the column `outside: clip` or `outside: blank`."
            )
        if abs(value) >= _LARGEST:
            raise ValueError(f"has over {MAX_DIGITS} digits. Correct it.")
        least, most = plausible(column)
        if not self.training and not least <= value <= most:
            raise ValueError(f"is far outside {span}. Check the value and its unit, or empty it.")
        return value


def spelling(text: str) -> str | Decimal:
    """Equal for 1, 01 and 1.0, and exact for codes too long for a float."""
    folded = fold(text)
    return Decimal(folded.replace(",", ".")) if _DECIMAL.fullmatch(folded) else folded


def slip_for(text: str, categories: tuple[str, ...]) -> str | None:
    """The category that an undeclared text may be a misspelling, a short form or another word for."""
    folded, groups = fold(text[:200]), _by_outline(categories)
    for words in (side for pairs in _PAIRS for side in zip(*pairs, strict=True) if folded in side):
        if name := next(filter(None, (groups.get(_outline(word), {}).get(word) for word in words)), None):
            return name
    alike = groups.get(_outline(folded), {})
    if folded in alike:  # `other` itself, which is no slip for `other hispanic`
        return alike[folded]
    short = [name for name in alike if name.startswith(folded) or (len(name) == 1 and len(folded) > 2)]
    return next(map(alike.get, short or get_close_matches(folded, alike, 1, 0.75)), None)


def is_pair(categories: Sequence[str]) -> bool:
    """Whether these are two categories that leave no third, as no and yes do."""
    return any(set(map(fold, categories)) == set(pair) for pairs in _PAIRS for pair in pairs)


def _outline(folded: str) -> tuple[str, ...]:
    return folded[:1], *_CODES.findall(folded)


@lru_cache
def _by_outline(categories: tuple[str, ...]) -> dict[tuple[str, ...], dict[str, str]]:
    groups: dict[tuple[str, ...], dict[str, str]] = {}
    for name in categories:
        groups.setdefault(_outline(fold(name)), {})[fold(name)] = name
    return groups


def _label_or_code(label: str, code: float, column: Category) -> str:
    """Statistical files label their codes, and a schema may list either."""
    declared = _by_spelling(column.categories, column.prefixes is not None)
    if _key(label, column.prefixes is not None) not in declared and _plain(label) != code:
        return text if _key(text := f"{code:.15g}", column.prefixes is not None) in declared else label
    return label


def _key(text: str, codes: bool) -> str | Decimal:
    """Equal for the spellings of one category. Among codes, 250.8 is not 250.80 and 8 is not 008."""
    key = fold(text) if codes else spelling(text)
    return re.sub(r"(?<=[a-z])[ _-]+(?=[a-z])", " ", key) if isinstance(key, str) else key


@lru_cache(256)
def _by_spelling(categories: tuple[str, ...], codes: bool) -> dict[str | Decimal, list[str]]:
    names: dict[str | Decimal, list[str]] = {}
    for name in categories:
        names.setdefault(_key(name, codes), []).append(name)
    for pairs in () if codes else _PAIRS:
        declared = [[_key(word, codes) for word in pair] for pair in pairs]
        if meant := next((pair for pair in declared if all(key in names for key in pair)), None):
            for word, key in (side for pair in pairs for side in zip(pair, meant, strict=True)):
                if not word.isdigit():
                    names.setdefault(word, names[key])
    return names


def _category_parser(column: Category) -> Callable[[str], float]:
    exact = {name: index for index, name in enumerate(column.categories)}
    groups = {fold(prefix): name for prefix, name in (column.prefixes or {}).items()}
    codes = column.prefixes is not None
    hints = iter(range(20))  # finding a near miss is slow, and only the first faults are shown

    def parse(text: str) -> float:
        for name in (text, text.removeprefix("'")):
            if name in exact:
                return exact[name]
        loose, key = _by_spelling(column.categories, codes), _key(text, codes)
        matches = loose.get(key, [])
        if isinstance(key, Decimal) and _MAYBE_THOUSANDS.fullmatch(text):
            matches = matches + loose.get(key * 1000, [])
        if len(matches) > 1 and isinstance(key, str):
            matches = [name for name in matches if fold(name) == fold(text)] or matches
        if len(matches) > 1:
            raise ValueError(f"could mean {matches[0]!r} or {matches[1]!r}. Spell it as the schema does.")
        if matches:
            return exact[matches[0]]
        if not is_blank(text, column) and (rest := _group(fold(text), groups) or column.other):
            return exact[rest]
        hint = suggest(text, column.categories) if next(hints, None) is not None else "Correct it."
        raise ValueError(f"is not among the declared categories. {hint}")

    return parse


def _group(code: str, groups: dict[str, str]) -> str | None:
    """The category of the longest prefix. A code with no point ends in one, so `38.` takes 38 but not 382."""
    code = code[:200] if "." in code else f"{code[:200]}."
    return next((groups[code[:end]] for end in range(len(code), 0, -1) if code[:end] in groups), None)
