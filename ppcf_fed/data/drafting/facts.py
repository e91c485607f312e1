"""From noisy counts to a schema's categories and outcome. Nothing here sees a cell."""

from typing import Any

from ppcf_fed.data.drafting.survey import Noisy
from ppcf_fed.data.readers.cells import NUMBER_BLANKS, fold, slip_for, spelling
from ppcf_fed.errors import InputError, suggest

Keys = dict[str, Any]  # of a column in a schema

# In standard deviations of the noise: evidence that is sure among hundreds of counts, that is clear, and
# that is enough to widen a range by a step, which does little harm if it was noise.
SURE, CLEAR, FAINT = 5.5, 4.0, 1.3
OTHER = "other"
UNKNOWN = NUMBER_BLANKS - {"none", "-"}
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
# Among three or more outcomes, the one that a patient would want, from the surest word to the weakest.
_WANTED = ["normal", "healthy", "none", "no", "negative", "absent", "recovered", "cured", "benign", "good"]


class LeftOutError(Exception):
    """Why a column is not in the draft."""


def outcome(texts: dict[str, float], positive: str | None, *, complete: bool) -> tuple[Keys, str]:
    """The target's keys, and its positive category: as told, or by its word, or else the rarest."""
    names = [name for name in texts if fold(name) not in UNKNOWN]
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
    unwanted = [name for name in names if name != wanted(names, None)]
    rarest = min(unwanted, key=lambda name: texts.get(name, 0))
    if not complete and not keys:  # so that the rarer outcomes count as not positive, and are not skipped
        keys["other"] = folded.get(OTHER, OTHER)
        names = list(dict.fromkeys([*names, keys["other"]]))
    return {"categories": _ordered(names)} | keys, positive or next(worded, rarest)


def printable(values: Noisy) -> dict[str, float]:
    """The texts that can be a name in a schema, the commonest first."""
    ordered = sorted(values.texts.items(), key=lambda item: -item[1])
    return {
        text: count for text, count in ordered if text.strip() and len(text) <= 100 and text.isprintable()
    }


def common_texts(values: Noisy, most: int) -> dict[str, float]:
    """The commonest texts that can be a category, each under its commonest spelling."""
    names: dict[object, str] = {}
    counts: dict[str, float] = {}
    for text, count in printable(values).items():
        name = names.setdefault(spelling(text), text)
        counts[name] = counts.get(name, 0) + count
    return dict(list(counts.items())[:most])


def words(texts: dict[str, float]) -> list[str]:
    """The texts among numbers that do not count as blank already."""
    return sorted(text for text in texts if fold(text) not in NUMBER_BLANKS)[:100]


def categories(names: list[str]) -> Keys:
    """A column of these categories, in which any other text and a blank can be read too."""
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


def wanted(outcomes: list[str], told: str | None) -> str | None:
    """The outcome that advice leads to: as told, or by its word among three or more."""
    if told is None:
        folded = {fold(name): name for name in outcomes if name != OTHER}
        return next((folded[word] for word in _WANTED if word in folded and len(folded) > 2), None)
    for name in outcomes:
        if spelling(name) == spelling(told):
            return name
    raise InputError(f"--wanted: {told!r} is not a common outcome. {suggest(told, outcomes)}")
