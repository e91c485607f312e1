"""Columns that follow from others: the days between two dates, and the body mass index."""

from itertools import pairwise

import numpy as np

from ppcf_fed.data.drafting import clinical, headings, numbers
from ppcf_fed.data.drafting.columns import Drafted, Interview
from ppcf_fed.data.drafting.facts import CLEAR, Keys, LeftOutError
from ppcf_fed.data.rules.expressions import quoted

MOST_SPANS = 3
# Weight over height squared is the index times one of these, in kg and cm, kg and m, or pounds and inches.
_BMI_FORMULAS = {1e4: "{} / ({} / 100) ** 2", 1.0: "{} / {} ** 2", 703.0: "703 * {} / {} ** 2"}


def add_spans(interview: Interview, found: dict[str, Drafted], taken: list[str]) -> None:
    """Add the days between neighbouring dates, which their years lose, and the age at the first of them."""
    dates = [name for name, column in found.items() if "date" in column.keys and not headings.is_later(name)]
    births = list(filter(headings.is_birth, dates))
    events = [name for name in dates if name not in births][: MOST_SPANS + 1]
    pairs = list(pairwise(events))
    if births and events and not any(map(headings.is_age, found)):
        pairs.append((births[0], events[0]))
    for name in dict.fromkeys(name for pair in pairs for name in pair):
        found[name].keys.update(_date_order(interview, name))
    for start, end in pairs:
        try:
            name, keys = _span(interview, found, start, end)
        except LeftOutError:
            continue
        if len(name) <= 200 and name.casefold() not in map(str.casefold, taken):
            found[name] = Drafted(keys | {"outside": "clip", "missing": True})


def add_bmi_formula(interview: Interview, found: dict[str, Drafted]) -> None:
    """Make the index follow weight and height, if it does so for nearly all who have one."""
    numeric = [name for name, column in found.items() if column.median is not None]
    if not (names := clinical.bmi_columns(numeric)) or not interview.affords(50):
        return
    shapes = {name: found[name].shape for name in names}
    reply = interview.survey.bmi_factors(shapes, list(_BMI_FORMULAS), interview.glance(100))
    best, misfits = int(reply.counts[:-1].argmax()), reply.counts[-1]
    if reply.counts[best] > 20 * reply.sigma and misfits < 0.03 * reply.counts[best] + 2 * reply.sigma:
        formula = list(_BMI_FORMULAS.values())[best].format(*map(quoted, names[1:]))
        found[names[0]].keys.update(formula=formula, range=[5, 100])  # wide, as a result must fit


def _date_order(interview: Interview, name: str) -> Keys:
    reply = interview.survey.date_orders(name, interview.glance(50))
    if reply.counts.max() < CLEAR * reply.sigma:
        return {}
    return {"date_order": ["day-first", "month-first"][int(reply.counts.argmax())]}


def _span(interview: Interview, found: dict[str, Drafted], start: str, end: str) -> tuple[str, Keys]:
    if headings.is_birth(start):
        formula = f"days({quoted(start)}, {quoted(end)}) / 365.25"
        return f"age_at_{end}", {"range": [0, 110], "decimals": 0, "formula": formula}
    edges, orders = numbers.edges(0), {name: found[name].keys.get("date_order") for name in (start, end)}
    days = interview.survey.days(orders, edges, interview.further(np.inf))
    extent = numbers.extent(days, edges, 0, may_have_tail=True)
    low, high = extent.low, extent.high
    if extent.median < 0:
        start, end, low, high = end, start, -high, -low
    formula = f"days({quoted(start)}, {quoted(end)})"
    keys = {"range": [min(low, 0), high], "decimals": 0, "formula": formula}
    return f"days_{start}_to_{end}", keys | {"plausible": [min(2 * low, 0), 100 * max(high, 1)]}
