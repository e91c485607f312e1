"""From noisy counts to a schema's columns. Nothing here sees a cell."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppcf_fed.data.drafting.survey import Kind, Noisy
from ppcf_fed.data.readers.cells import NUMBER_BLANKS, fold, slip_for, spelling
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats

Keys = dict[str, Any]  # of a column in a schema

# In standard deviations of the noise: evidence that is sure among hundreds of counts, that is clear, and
# that is enough to widen a range by a step, which does little harm if it was noise.
SURE, CLEAR, FAINT = 5.5, 4.0, 1.3
LEAST_COVERED = 0.1  # the share of patients whose categories must be found
MOST_TRANSITIONS = 12  # categories between which every move is written out
OTHER = "other"
_UNKNOWN = NUMBER_BLANKS - {"none", "-"}
# The second of each is the outcome that one looks for.
_OUTCOMES = [
    ("0", "1"),
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("negative", "positive"),
    ("absent", "present"),
    ("benign", "malignant"),
    ("alive", "dead"),
]
_PAIRS = [*_OUTCOMES, ("female", "male")]
_PARTNERS = dict(_PAIRS) | {second: first for first, second in _PAIRS} | {"m": "f"}
_DECADES = np.arange(1890.0, 2101, 10)


class LeftOutError(Exception):
    """Why a column is not in the draft."""


@dataclass(frozen=True)
class Shape:
    """What the second question asks of a column. With no `edges`, only its texts."""

    edges: Floats | None = None
    places: int = 0
    dates: bool = False


def shape(kinds: Noisy) -> Shape:
    counts, clear = kinds.counts, CLEAR * kinds.sigma
    commonest = 1 + int(counts[1:].argmax())
    if commonest == Kind.DATE:
        return Shape(_DECADES, dates=True)
    if commonest == Kind.TEXT and counts[Kind.DOUBTFUL :].max() < SURE * kinds.sigma:
        return Shape()
    by_places = counts[Kind.WHOLE :]
    # A decimal too many does less harm than one too few, so the first needs less evidence.
    needed = np.where(np.arange(len(by_places)) == 1, 0.75 * clear, clear)
    common = np.flatnonzero(by_places > np.maximum(needed, 0.05 * by_places.sum()))
    places = int(common[-1]) if len(common) else int(by_places.argmax()) * (commonest != Kind.ZERO)
    if commonest == Kind.DOUBTFUL or counts[Kind.DOUBTFUL] > clear:
        if not common.any():  # no other numbers show that the column has decimals
            raise LeftOutError("its numbers, such as 1,234 or 1.234, may be thousands or decimals")
        places = max(places, 3)
    steps = [
        float(f"{digit}e{power}") for power in range(-places, 9 if places else 13) for digit in (1, 2, 5)
    ]
    # Small whole numbers are told apart, and so are the years of living memory.
    steps = steps if places else [*steps, *range(1, 10), 1900, 2050]
    return Shape(np.unique([0, *steps, *np.negative(steps)]), places)


def column(shape: Shape, kinds: Noisy, values: Noisy, patients: float, most: int) -> Keys:
    texts = common_texts(values, most)
    if shape.edges is None:
        if sum(texts.values()) < LEAST_COVERED * (patients - kinds.counts[Kind.BLANK]) or not texts:
            raise LeftOutError("free text, an identifier, or categories that too few patients share")
        return _categories(list(texts))
    first, last = _filled_bins(values)
    edges, step = shape.edges.tolist(), 10.0**-shape.places
    singles = [edges[n + 1] for n in range(first, last + 1) if edges[n + 1] - edges[n] < 1.5 * step]
    if len(singles) == last + 1 - first and not shape.places and (len(singles) <= 2 or _words(texts)):
        return _categories([*(f"{value + 0:g}" for value in singles), *texts])
    others = kinds.counts[Kind.TEXT] - sum(values.texts.values())
    if others > CLEAR * math.hypot(kinds.sigma, values.sigma * math.sqrt(len(values.texts))):
        raise LeftOutError("numbers or dates mixed with text")
    first, last = _widened(values, first, last, zero=edges.index(0) - 1 if 0 in edges else 0)
    low, high = edges[first + (edges[first + 1] - edges[first] < 1.5 * step)], edges[last + 1]
    high = 2000 if high == 1900 else high  # which is an edge only for the sake of years
    if low == high:
        raise LeftOutError("nearly always the same number")
    # Small values are spread over many bins, each too faint to see, and covering them costs little.
    near_zero = 0 < low <= (high / 20 if shape.places or high <= 10 else max(10, high / 20))
    keys: Keys = {"range": [0 if near_zero else low, high]}
    places = min(shape.places, max(0, 6 - math.ceil(math.log10(high - low))))
    keys |= {"date": "year"} if shape.dates else {"decimals": places}
    return keys | {"outside": "clip", "text": "blank"} | ({"blanks": _words(texts)} if _words(texts) else {})


def advice(keys: Keys) -> Keys:
    """Rules by which no explanation leads to or from a category such as "Unknown", or back to "never"."""
    names = [name for name in keys.get("categories", ()) if name != keys["other"]]
    known = [name for name in names if fold(name) not in _UNKNOWN]
    ends = [name for name in known if not fold(name).startswith("never")]
    if known == names and (ends == names or len(names) > MOST_TRANSITIONS):
        return {}
    if not 2 <= len(known) <= MOST_TRANSITIONS:
        return {"mutable": False}
    return {"transitions": {start: [end for end in ends if end != start] for start in known}}


def outcome(texts: dict[str, float], positive: str | None, *, complete: bool) -> tuple[Keys, str]:
    """The target's keys, and its positive category: as told, or by its word, or else the rarest."""
    names = [name for name in texts if fold(name) not in _UNKNOWN]
    names = names if len(names) > 1 else list(texts)
    if positive is not None:
        positive = next((name for name in names if spelling(name) == spelling(positive)), positive)
        if positive not in names and len(names) > 1 and (meant := slip_for(positive, tuple(names))):
            raise InputError(f"--positive: {positive!r} is not a common outcome. Did you mean {meant!r}?")
        names = list(dict.fromkeys([*names, positive]))
    keys: Keys = {}
    if len(names) == 1:
        # The other outcome is too rare to be read, so it takes in all that is not the common one.
        # After a 1 it could be a 0 or a 2.
        guess = _partner(names[0]) if names[0] != "1" else None
        keys["other"] = guess or ("rest" if fold(names[0]) == OTHER else OTHER)
        names.append(keys["other"])
    folded = {fold(name): name for name in names}
    worded = (folded[sought] for usual, sought in _OUTCOMES if usual in folded and sought in folded)
    rarest = min(names, key=lambda name: texts.get(name, 0))
    if not complete and not keys:  # so that the rarer outcomes count as not positive, and are not skipped
        keys["other"] = folded.get(OTHER, OTHER)
        names = list(dict.fromkeys([*names, keys["other"]]))
    return {"categories": _ordered(names)} | keys, positive or next(worded, rarest)


def common_texts(values: Noisy, most: int) -> dict[str, float]:
    """The commonest texts that can be a category, each under its commonest spelling."""
    names: dict[object, str] = {}
    counts: dict[str, float] = {}
    for text, count in sorted(values.texts.items(), key=lambda item: -item[1]):
        if len(text) <= 100 and text.isprintable():
            name = names.setdefault(spelling(text), text)
            counts[name] = counts.get(name, 0) + count
    return dict(list(counts.items())[:most])


def _words(texts: dict[str, float]) -> list[str]:
    return sorted(text for text in texts if fold(text) not in NUMBER_BLANKS)[:100]


def _categories(names: list[str]) -> Keys:
    if len(names) == 1 and (partner := _partner(names[0])):
        names = [*names, partner]
    other = next((name for name in names if fold(name) == OTHER), OTHER)
    return {
        "categories": [*_ordered([n for n in names if n != other]), other],
        "other": other,
        "missing": True,
    }


def _partner(name: str) -> str | None:
    """Whoever sees "Yes" can guess "No", so that costs nothing."""
    partner = _PARTNERS.get(fold(name))
    return partner and (partner.upper() if name.isupper() else partner.title() if name.istitle() else partner)


def _ordered(names: list[str]) -> list[str]:
    return sorted(names, key=lambda name: (0, len(name), name) if name.isdecimal() else (1, 0, fold(name)))


def _filled_bins(values: Noisy) -> tuple[int, int]:
    """The first and last bins that surely hold patients. Bins that are faint alone may be sure together."""
    counts, found = values.counts / values.sigma, list[int]()
    while True:
        runs = [np.convolve(counts, np.ones(width), "valid") / math.sqrt(width) for width in range(1, 13)]
        score, more, start = max((run.max(), more, int(run.argmax())) for more, run in enumerate(runs))
        if score < (SURE if found else CLEAR):
            break
        found += [start, start + more]
        counts[start : start + more + 1] = 0
    if not found:
        raise LeftOutError("too few patients to find its range privately")
    return min(found), max(found)


def _widened(values: Noisy, first: int, last: int, zero: int) -> tuple[int, int]:
    """With the faint tails. Noise alone should make nothing negative: `zero` is the bin that holds 0."""
    counts = values.counts / values.sigma
    if first < zero <= last and counts[first:zero].sum() < CLEAR * math.sqrt(zero - first):
        first = zero
    # A negative range is mirrored if the narrow bins about 0 could hide a third of the patients.
    beyond = counts[last + 1 : 2 * zero + 2 - first] if first < zero else counts[:0]
    if beyond.sum() + FAINT * math.sqrt(len(beyond)) > counts[first : last + 1].sum() / 2:
        last += len(beyond)
    lowest, needed = zero if first >= zero else 0, FAINT
    while first > lowest and counts[first - 1] > needed:
        first, needed = first - 1, 2 * FAINT
    needed = FAINT
    while last + 1 < len(counts) and counts[last + 1] > needed:
        last, needed = last + 1, 2 * FAINT
    return first, last
