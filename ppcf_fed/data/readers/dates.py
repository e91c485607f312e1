"""Dates as hospital systems write them, read as a year or as an age."""

import re
from contextlib import suppress
from datetime import date

from ppcf_fed.data.schema import Number

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
_TIME = r"(?:,?[ t:]\d{1,2}:\d\d[\d:.,+\- ]*(?:[ap]m|z|utc)?)?"
_FORMS = {
    "ymd": re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}|(\d{{4}})(\d\d)(\d\d)(?:\d{{6}})?"),
    "dmy": re.compile(rf"(\d\d?)[-/. ]*{_MONTH}[-/, ]*(\d{{4}}){_TIME}"),
    "mdy": re.compile(rf"{_MONTH} ?(\d\d?),? (\d{{4}}){_TIME}"),
    "either": re.compile(rf"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{{4}}){_TIME}"),
}
_ORDERS = {None: ["dmy", "mdy"], "day-first": ["dmy"], "month-first": ["mdy"]}


def readings(folded: str, date_order: str | None = None) -> list[date]:
    """Each day that a text in lower case could mean."""
    days = []
    for form, pattern in _FORMS.items():
        if match := pattern.fullmatch(folded):
            parts = [_MONTHS.index(p) + 1 if p in _MONTHS else int(p) for p in match.groups() if p]
            for order in _ORDERS[date_order] if form == "either" else [form]:
                with suppress(ValueError):
                    days.append(date(*(parts[order.index(unit)] for unit in "ymd")))
    return days


def date_value(folded: str, column: Number) -> int:
    """The order of day and month is never taken from other rows: one patient would change them all."""
    days = readings(folded, column.date_order)
    if not days:
        order = f" in {column.date_order} order" if column.date_order else ""
        raise ValueError(f"is not a date{order}. Write it like 1980-12-31, with four digits in the year.")
    if (on := column.as_of) is None:
        return days[0].year
    ages = {on.year - day.year - ((on.month, on.day) < (day.month, day.day)) for day in days}
    if len(ages) > 1:
        raise ValueError(
            f"could mean {days[0]} or {days[1]}. Give the column `date_order: day-first` or `month-first`."
        )
    return ages.pop()
