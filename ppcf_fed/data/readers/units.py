"""Common measures, the units that hospitals give them in, and the values that most adults have in each.

The factors follow from molar masses, such as creatinine's 113.12 g/mol. HbA1c's is the IFCC-NGSP equation.
"""

import re
from typing import NamedTuple

from ppcf_fed.data.readers.cells import unit_key
from ppcf_fed.data.readers.ids import words
from ppcf_fed.data.schema import Number

WIDEST_RANGE = 15  # times the highest usual value, beyond which a range was not written for that unit


class Unit(NamedTuple):
    """A value in this unit, times `scale` and plus `offset`, is one in the measure's first unit."""

    name: str
    scale: float = 1
    offset: float = 0


class Measure(NamedTuple):
    heading: str
    usual: tuple[float, float]  # in the first unit
    units: tuple[Unit, ...]


class Conversion(NamedTuple):
    """From another unit to a column's."""

    unit: Unit
    usual: tuple[float, float]  # in that other unit


_MMOL, _UMOL = Unit("mmol/L"), Unit("µmol/L")
_CHOLESTEROL = (_MMOL, Unit("mg/dL", 1 / 38.67))
_LENGTH = (Unit("cm"), Unit("in", 2.54), Unit("m", 100))
_MEASURES = [
    Measure("[ck]rea(t|tinine?)?|s?cr", (35, 400), (_UMOL, Unit("mg/dL", 88.4))),
    Measure("bili(rubin)?", (3, 60), (_UMOL, Unit("mg/dL", 17.1))),
    Measure("glu([ck]ose|c)?|fpg", (3, 20), (_MMOL, Unit("mg/dL", 1 / 18.016))),
    Measure("hdl( ?c| chol(esterol)?)?", (0.5, 3), _CHOLESTEROL),
    Measure("ldl( ?c| chol(esterol)?)?", (1, 7), _CHOLESTEROL),
    Measure("chol(esterol|esterin)?", (2.5, 10), _CHOLESTEROL),
    Measure("trig(lycerides?)?|tg", (0.4, 6), (_MMOL, Unit("mg/dL", 1 / 88.57))),
    Measure("ha?emoglobin|hg?b", (70, 190), (Unit("g/L"), Unit("g/dL", 10), Unit("mmol/L", 16.11))),
    Measure("albumin|alb", (20, 55), (Unit("g/L"), Unit("g/dL", 10))),
    Measure("(hb ?)?a1 ?c", (20, 130), (Unit("mmol/mol"), Unit("%", 10.929, -23.5))),
    Measure("weight|wt|gewicht|poids|peso", (40, 125), (Unit("kg"), Unit("lb", 0.45359237))),
    Measure("height|ht|gr(ö|oe)sse", (140, 205), _LENGTH),
    Measure("waist( circumference)?", (60, 150), _LENGTH),
    Measure("temp(erature?)?", (34, 42), (Unit("°C"), Unit("°F", 5 / 9, -160 / 9))),
    Measure("age|alter|edad", (0, 110), (Unit("years"), Unit("months", 1 / 12), Unit("days", 1 / 365.25))),
    Measure("sex|gender|geschlecht|sexe|sexo", (0, 0), ()),
]
# Words that leave a measure what it is.
_AROUND = re.compile(
    r"\b(avg|mean|serum|plasma|blood|fasting|baseline|body|total|level|in|kg|lbs?|cm|m|mg|dl|[muμ]?mol|l|g"
    r"|years|months|days)\b|[(),/%\[\]]"
)


def measure(heading: str) -> Measure | None:
    """The measure that a whole heading names, so that a birth weight is not taken for a weight."""
    text = " ".join(_AROUND.sub(" ", words(heading)).split())
    return next((known for known in _MEASURES if re.fullmatch(known.heading, text)), None)


def conversions(name: str, column: Number) -> list[Conversion]:
    """From each unit of the column's measure, its own first. Empty where the schema does not tell its own."""
    if (known := measure(name)) is None or column.date:
        return []
    usual = {unit: [(end - unit.offset) / unit.scale for end in known.usual] for unit in known.units}
    low, high = column.range
    named = unit_key(column.unit or "") or unit_key(" ".join(words(name).split()[1:]).replace(" ", "/"))
    fitting = [unit for unit in known.units if unit_key(unit.name) == named]
    if not fitting and not column.unit:
        middles = {unit: sum(ends) / 2 for unit, ends in usual.items()}
        fitting = [unit for unit in usual if low < middles[unit] < high < WIDEST_RANGE * usual[unit][1]]
    if len(fitting) != 1:
        return []
    own = fitting[0]
    return [
        Conversion(
            Unit(unit.name, unit.scale / own.scale, (unit.offset - own.offset) / own.scale),
            (usual[unit][0], usual[unit][1]),
        )
        for unit in sorted(usual, key=own.__ne__)
    ]
