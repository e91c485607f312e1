"""What one cell looks like. No other cell has a say."""

import math
import re
from enum import IntEnum
from typing import NamedTuple

from ppcf_fed.data.readers.cells import BLANKS, fold, quantity, thousands_mark
from ppcf_fed.data.readers.dates import readings

MAX_PLACES = 6
_DIGIT = re.compile(r"\d")
_CODE = re.compile(r"[A-Z]\d{2,3}(\.\w{1,4})?")  # as in ICD
_NO_UNIT = re.compile(r"st|nd|rd|th|[abeijknopqrtuvwxz]|[+-].*", re.IGNORECASE)  # as in 2nd, 3A and 4+
_SIDES = {"<": -1, ">": 1}


class Kind(IntEnum):
    """The kinds of cell. Those from `BOUND` on hold a number."""

    BLANK = 0
    TEXT = 1
    CODE = 2
    DATE = 3
    BOUND = 4  # such as <5
    DOUBTFUL = 5  # such as 1,234, where the file's separator suggests the other decimal mark
    ZERO = 6
    WHOLE = 7  # followed by numbers of 1 to `MAX_PLACES` decimals


KINDS = Kind.WHOLE + MAX_PLACES + 1


class Reading(NamedTuple):
    """A cell's kind, and the parts of its number or the year of its date."""

    kind: int
    number: float = math.nan
    unit: str = ""
    digits: str = ""  # the number as it is written
    side: int = 0  # of the number on which a bound lies


def read(text: str, decimal_mark: str) -> Reading:
    """The reading of a cell, in a file whose separator suggests `decimal_mark`."""
    if len(text) <= 40 and _DIGIT.search(text):
        amount = quantity(text)
        if (not amount or amount.unit or 19e6 < amount.number < 21e6) and (days := readings(fold(text))):
            return Reading(Kind.DATE, days[0].year)
        if _CODE.fullmatch(text):
            return Reading(Kind.CODE)
        if amount and abs(amount.number) < 1e15 and not _NO_UNIT.fullmatch(amount.unit):
            side = 0 if text[1:2] == "=" else _SIDES.get(text[0], 0)
            kind = Kind.BOUND if text[0] in "<>≤≥" else _kind(amount.number, amount.digits, decimal_mark)
            return Reading(kind, amount.number, amount.unit, amount.digits, side)
    # Among words, "None" and "-" may well be answers.
    blank = len(text) < 8 and (folded := fold(text)) in BLANKS and folded not in ("none", "-")
    return Reading(Kind.BLANK if blank else Kind.TEXT)


def _kind(number: float, digits: str, decimal_mark: str) -> int:
    if thousands_mark(digits) not in (None, decimal_mark):
        return Kind.DOUBTFUL
    places = next((places for places in range(MAX_PLACES) if round(number, places) == number), MAX_PLACES)
    return Kind.WHOLE + places if number else Kind.ZERO


def shown_mark(reading: Reading) -> str | None:
    """The decimal mark that a number proves. A whole number of three digits speaks against 1,234 as 1.234."""
    if thousands_mark(reading.digits):
        return None
    marks = re.findall("[.,]", reading.digits)
    if not marks:
        return "whole" if 100 <= abs(reading.number) < 1000 else None
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else {".": ",", ",": "."}[marks[-1]]
