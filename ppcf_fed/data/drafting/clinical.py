"""Which way is healthy, for the measures and habits on which guidelines agree. Only these are opened.

A column is known by its whole heading, so `birth weight` and `ever smoked` stay closed. The bands follow the
WHO (weight, waist, activity, salt), the ESC's 2021 guideline on prevention (pressure, lipids) and the ADA
(glucose, HbA1c). They say where advice stops, and are no targets of treatment.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ppcf_fed.data.drafting.facts import UNKNOWN, Keys
from ppcf_fed.data.readers.cells import fold
from ppcf_fed.data.readers.ids import words

MOST_TRANSITIONS = 12  # categories between which every move is written out

# The diseases whose risk a measure is known to move. For others, such as death after an infarct, low
# pressure or low weight can be the worse sign, so the table must bear the direction out.
_DIABETES = r"(pre ?)?diabet(es|ic)|t2dm?"
_VESSELS = r"stroke|chd|cvd|ascvd|cad|cardio(vascular)?( disease)?|coronary.*|heart (disease|attack)"
_PRESSURE = r"hypertensi(on|ve)|htn"
_EITHER = f"{_DIABETES}|{_VESSELS}"
_ALL = f"{_EITHER}|{_PRESSURE}"
_AROUND_DISEASE = (
    r"\b(has|had|incident|new|type 2|mellitus|(ten|\d+) ?year|event|outcome|status|binary|flag)\b"
)
# Words that leave a measure what it is.
_AROUND = (
    r"\b(avg|average|mean|serum|plasma|blood|fasting|resting|rest|baseline|current|body|total|level|value"
    r"|daily|weekly|per|a|of|in|day|week|night|kg|lbs?|cm|m2|mm ?hg|mg|dl|mmol|mol|l|g"
    r"|pct|percent)\b|[(),/%²\[\]]"
)


class Band(NamedTuple):
    """The healthy values of a measure in one unit, and the medians of adults by which that unit is known."""

    medians: tuple[float, float]
    low: float
    high: float


class Measure(NamedTuple):
    """A number that a patient can move, by habit or by treatment."""

    heading: str
    direction: str
    diseases: str
    bands: Sequence[Band]


class Habit(NamedTuple):
    """Categories that a patient can move between. `ladder` has their words, from the healthiest down."""

    heading: str
    diseases: str
    ladder: Sequence[str]


_ANY = (-math.inf, math.inf)
_WEIGHT = Measure(
    "(body)?weight|wt(kg)?", "down", _ALL, [Band((45, 110), 70, 90), Band((110, 300), 155, 200)]
)
# Here the index tells when a weight is low enough, so short patients can be advised too.
_WEIGHT_WITH_BMI = _WEIGHT._replace(bands=[Band((45, 110), 50, 90), Band((110, 300), 110, 200)])
_BMI = Measure("bmi|mass index", "down", _ALL, [Band((18, 50), 22, 25)])
_MEASURES = [
    _BMI,
    _WEIGHT,
    Measure("waist( circumference| circ)?", "down", _ALL, [Band((60, 160), 80, 94), Band((22, 60), 32, 37)]),
    Measure(
        "sbp|sys ?bp|bp sys(tolic)?|systolic( bp| pressure)?|pressure systolic|trestbps|ap hi",
        "down",
        _ALL,
        [Band((90, 200), 115, 135)],
    ),
    Measure(
        "dbp|dia ?bp|bp dia(stolic)?|diastolic( bp| pressure)?|pressure diastolic|ap lo",
        "down",
        _PRESSURE,
        [Band((50, 120), 70, 85)],
    ),
    Measure("ldl( ?c| chol(esterol)?)?", "down", _VESSELS, [Band((50, 250), 70, 115), Band((1, 7), 1.8, 3)]),
    Measure(
        "hdl( ?c| chol(esterol)?)?", "up", _EITHER, [Band((20, 100), 45, 60), Band((0.5, 2.5), 1.2, 1.6)]
    ),
    Measure("(tot ?)?chol(esterol)?", "down", _VESSELS, [Band((100, 400), 150, 200), Band((2, 10), 4, 5.2)]),
    Measure("trig(lycerides?)?s?", "down", _EITHER, [Band((50, 400), 90, 150), Band((0.5, 5), 1, 1.7)]),
    Measure("glucose|sugar|fpg|fbg", "down", _EITHER, [Band((50, 300), 85, 125), Band((3, 15), 4.7, 6.9)]),
    Measure("(hb ?)?a1 ?c", "down", _EITHER, [Band((4, 12), 5.5, 6.5), Band((20, 110), 37, 48)]),
    Measure("sleep( hours| hrs| duration| time)?|hours sleep", "up", "", [Band((4, 12), 7, 8)]),
    Measure("cig(arette)?s?( smoked)?", "down", _VESSELS, [Band(_ANY, 0, 0)]),
    Measure("alcohol (units|drinks|intake)|(units|drinks)( alcohol)?", "down", _PRESSURE, [Band(_ANY, 0, 0)]),
    Measure(
        "(sedentary|sitting) (hours|minutes|time)",
        "down",
        _ALL,
        [Band((2, 16), 3, 8), Band((100, 900), 180, 480)],
    ),
    Measure("salt( intake)?", "down", _PRESSURE, [Band((4, 20), 4, 5)]),
    Measure("steps|step count", "up", _ALL, [Band((1000, 20_000), 7000, 10_000)]),
    Measure("(exercise|(physical )?activity) min(ute)?s?", "up", _ALL, [Band(_ANY, 150, 300)]),
    Measure("(exercise|(physical )?activity) (hours|days)", "up", _ALL, [Band(_ANY, 3, 5)]),
]
_YES, _NO = "yes|y|true|1", "no|n|false|0"
_SMOKING = Habit(
    "(cigarette |tobacco |is )?smok(ing|er|es?)( status| history)?|tobacco( use)?",
    _EITHER,
    [
        f"never.*|non ?smoker|none|{_NO}",
        "former.*|ex( ?smoker)?|quit|past|previous|stopped|not current",
        f"current.*|smokes|smoker|daily|every day|some days|occasional(ly)?|{_YES}",
    ],
)
_HABITS = [
    _SMOKING,
    Habit(
        "exercises?|(phys(ical(ly)?)? )?(activity|active)",
        _ALL,
        [
            f"high|vigorous|active|regular|{_YES}",
            "moderate|medium",
            "low|light",
            f"none|sedentary|inactive|{_NO}",
        ],
    ),
    Habit(
        "diet( quality)?", _ALL, ["excellent", "very good", "good|healthy", "fair|average", "poor|unhealthy"]
    ),
    Habit(
        "((heavy|hvy) )?(alcohol|alco|drinking|drinker)( use| intake| consump(tion)?)?",
        _PRESSURE,
        [f"none|{_NO}", "low|light|occasional", "moderate|medium", f"high|heavy|{_YES}"],
    ),
    Habit("fruits?|vegetables|veggies", _EITHER, [_YES, _NO]),
]


class Outcome(NamedTuple):
    """What advice must know of the target."""

    disease: str | None  # its heading, if the risk that is predicted is that of having it
    two_sided: bool  # whether it is wanted between a low and a high class


def outcome(heading: str, classes: Sequence[str], positive: str, wanted: str | None) -> Outcome:
    """The target, as far as its heading and its classes tell."""
    has_it = wanted != positive and re.fullmatch(f"{_YES}|positive|present", fold(positive))
    sides = [
        any(re.match(side, fold(name)) for name in classes) for side in ("low|hypo|under", "high|hyper|over")
    ]
    return Outcome(_without(_AROUND_DISEASE, heading) if has_it else None, all(sides) and wanted is not None)


def is_good_news(heading: str, positive: str) -> bool:
    """Whether the positive outcome is the one that a patient wants, as `survived: yes` is."""
    good = re.fullmatch("surviv(ed|al)|alive|recover(ed|y)|cured?|remission", words(heading))
    return bool(good and re.fullmatch(_YES, fold(positive)))


def is_measure(heading: str) -> bool:
    """Whether it is one of the measures that are known here."""
    return _measure(heading) is not None


def bmi_columns(headings: Sequence[str]) -> tuple[str, ...]:
    """The index, the weight and the height, if there is one column of each."""
    patterns = _BMI.heading, _WEIGHT.heading, "height|ht|height m"
    found = [[name for name in headings if re.fullmatch(p, _without(_AROUND, name))] for p in patterns]
    return tuple(names[0] for names in found) if all(len(names) == 1 for names in found) else ()


def advice(heading: str, keys: Keys, median: float | None, target: Outcome, columns: dict[str, Keys]) -> Keys:
    """The keys that open a column towards health, or else close it. `columns` are all of the draft's."""
    found: Keys = {}
    if median is not None and "date" not in keys and (measure := _measure(heading)):
        index = next((name for name in columns if _measure(name) is _BMI), None)
        if measure is not _WEIGHT or index is None:
            found = _towards_band(measure, keys, median, target)
        elif "formula" in columns[index]:  # or else the weight would move while the index stood still
            found = _towards_band(_WEIGHT_WITH_BMI, keys, median, target)
    elif "categories" in keys:
        text = _without(_AROUND, heading)
        if habit := next((habit for habit in _HABITS if re.fullmatch(habit.heading, text)), None):
            found = _up_the_ladder(habit, keys, target, past="history" in text)
    return found or {"mutable": False}


def risk(direction: str) -> Keys:
    """The key by which a move in the healthy direction never raises the risk."""
    return {"risk": "rises" if direction == "down" else "falls"}


def opened(keys: Keys, direction: str | None) -> Keys:
    """For a column that the user opens. No advice leads to or from "Unknown", or back to "never"."""
    found: Keys = {"direction": direction} if direction else {}
    names = [name for name in keys.get("categories", ()) if name != keys["other"]]
    known = [name for name in names if fold(name) not in UNKNOWN]
    ends = [name for name in known if not fold(name).startswith("never")]
    if ends == names or len(known) > MOST_TRANSITIONS:
        return found
    return found | {"transitions": {start: [end for end in ends if end != start] for start in known}}


def _without(pattern: str, heading: str) -> str:
    return " ".join(re.sub(pattern, " ", words(heading)).split())


def _measure(heading: str) -> Measure | None:
    text = _without(_AROUND, heading)
    return next((measure for measure in _MEASURES if re.fullmatch(measure.heading, text)), None)


def _towards_band(measure: Measure, keys: Keys, median: float, target: Outcome) -> Keys:
    band = next((band for band in measure.bands if band.medians[0] <= median < band.medians[1]), None)
    if band is None:  # another unit, a score or children's values
        return {}
    (low, high), falls = keys["range"], measure.direction == "down"
    start = max(low, band.low) if falls or target.two_sided else low
    end = min(high, band.high) if not falls or target.two_sided else high
    if end - start < 10.0 ** -keys["decimals"]:
        return {}
    if target.two_sided:
        return {"advisable": [start, end]}
    found: Keys = {"direction": measure.direction, "advisable": [start, end]}
    return found | (risk(measure.direction) if _moves(measure.diseases, target) else {})


def _up_the_ladder(habit: Habit, keys: Keys, target: Outcome, *, past: bool) -> Keys:
    names = [name for name in keys["categories"] if name != keys["other"]]
    rungs = {
        name: rung
        for name in names
        for rung, pattern in enumerate(habit.ladder)
        if re.fullmatch(pattern, words(name))
    }
    if any(name.isdecimal() for name in names) and set(names) != {"0", "1"}:
        return {}  # only the table's own legend says what 0, 1 and 2 mean
    ordered = sorted(rungs, key=rungs.__getitem__)
    moves = {start: [end for end in ordered if rungs[end] < rungs[start]] for start in ordered}
    if habit is _SMOKING:  # one can stop, but not have never begun
        former = [name for name in ordered if rungs[name] == 1]
        stopped = former or [
            name for name in ordered if not past and re.fullmatch(_NO + "|non.*", words(name))
        ]
        moves = {start: stopped for start in ordered if rungs[start] == 2}
    if not (moves := {start: ends for start, ends in moves.items() if ends}):
        return {}
    rest = [name for name in keys["categories"] if name not in rungs]
    found: Keys = {"categories": [*ordered, *rest], "transitions": moves}
    return found | ({"risk": "rises"} if len(rest) == 1 and _moves(habit.diseases, target) else {})


def _moves(diseases: str, target: Outcome) -> bool:
    return bool(target.disease and re.fullmatch(diseases, target.disease))
