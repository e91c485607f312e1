"""A draft's outcome: classes, a number, or the time to an event. Only noisy replies are seen here."""

import math
from dataclasses import dataclass, field
from typing import Any

from ppcf_fed.data.drafting import clinical, facts
from ppcf_fed.data.drafting.columns import Drafted
from ppcf_fed.data.drafting.facts import Keys
from ppcf_fed.data.readers.cells import any_number, spelling
from ppcf_fed.errors import InputError

MOST_NUMBERED_CLASSES = 7  # as in a scale of disability. A target with more values is a number
BEYOND_HORIZON = 1.25  # the least reach of the time's range, in horizons
GUESS = "A GUESS"


@dataclass(frozen=True)
class DraftedOutcome:
    """The schema's keys for the outcome, a remark on each, and the keys of its columns."""

    keys: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    columns: dict[str, Keys] = field(default_factory=dict)
    for_advice: clinical.Outcome = clinical.Outcome(disease=None, two_sided=False)  # noqa: RUF009


def wanted_range(told: str | list[str | None] | None) -> list[float | None] | None:
    """The ends of `LOW:HIGH`, or of a pair with an open end. None if classes may be meant."""
    ends = told.split(":") if isinstance(told, str) else told or []
    if len(ends) != 2 or (not isinstance(told, str) and None not in ends):
        return None
    return _numbers(ends)


def _numbers(ends: list[Any]) -> list[float | None] | None:
    numbers = [any_number(end) if end and end.strip() else None for end in ends]
    return numbers if all(math.isfinite(number or 0) for number in numbers) else None


def are_numbers(texts: dict[str, float], patients: float) -> bool:
    """Whether a target's common texts are a number's: many numerals, or some that leave many patients out."""
    numerals = sum(not math.isnan(any_number(text)) for text in texts)
    return numerals > MOST_NUMBERED_CLASSES or (numerals > 2 and sum(texts.values()) < 0.85 * patients)


def of_classes(
    target: str,
    texts: dict[str, float],
    positive: str | None,
    told: str | list[str | None] | None,
    *,
    complete: bool,
) -> DraftedOutcome:
    """Whoever names the `positive` outcome alone asks for the risk of that one."""
    keys, found = facts.outcome(texts, positive, complete=complete)
    classes, wanted = keys["categories"], list[str]()
    if told is not None:
        whole = isinstance(told, str) and spelling(told) in map(spelling, classes)
        names = ([told] if whole else told.split(",")) if isinstance(told, str) else told
        wanted = list(dict.fromkeys(str(facts.wanted(classes, str(name).strip())) for name in names))
    elif clinical.is_good_news(target, found):
        wanted = [found]
    elif positive is None and (healthy := facts.wanted(classes, None)):
        wanted = [healthy]
    if len(wanted) == len(classes):
        raise InputError("--wanted: it names every outcome, so there is no risk. Leave out the bad ones.")
    chosen: dict[str, Any] = {"target": target, "positive": found}
    chosen |= {"wanted": wanted if wanted[1:] else wanted[0]} if wanted else {}
    remarks = {"wanted": "advice leads here, from any other outcome"}
    if wanted in ([], [found]):
        remarks["positive"] = "the outcome whose risk is predicted"
    if found in wanted and positive is None and len(classes) - ("other" in keys) > 2:
        del chosen["positive"]  # or the risk would become the chance of a wanted class
    advice = clinical.outcome(target, classes, found, wanted[0] if wanted else None)
    return DraftedOutcome(chosen, remarks, {target: keys}, advice)


def of_number(target: str, column: Drafted, told: str | list[str | None] | None) -> DraftedOutcome:
    """Unless told, the lower half of the patients' values is taken to be wanted."""
    keys, remark = _known_number(target, column), "the risk is that of a value outside this range"
    (low, high), ends = (
        keys["range"],
        wanted_range(told) or (_numbers(told) if isinstance(told, list) else None),
    )
    if told is not None and (ends is None or len(ends) != 2 or ends == [None, None]):
        raise InputError(
            f"--wanted: {target!r} is a number. Give its lowest and highest, as in 90:130 or :7."
        )
    if ends is None:
        step = 10.0 ** -keys["decimals"]
        ends = [None, round(min(max(column.median or low, low), high - step), keys["decimals"])]
        remark = f"{GUESS}: up to the median. Put in the range that advice should lead to"
    elif ends[0] is not None and ends[1] is not None and ends[0] > ends[1]:
        raise InputError("--wanted: the range runs backwards. Put its lowest value first.")
    # The range must reach past a wanted end, or a clipped value would count as inside it.
    margin = max((high - low) / 10, 10.0 ** -keys["decimals"])
    reach = [
        end + side * margin for end in ends if end is not None and not low <= end < high for side in (-1, 1)
    ]
    keys["range"] = [round(pick([low, high, *reach]), keys["decimals"]) for pick in (min, max)]
    advice = clinical.Outcome(disease=None, two_sided=None not in ends)
    return DraftedOutcome({"target": target, "wanted": ends}, {"wanted": remark}, {target: keys}, advice)


def with_time(event: DraftedOutcome, time: str, column: Drafted, horizon: float) -> DraftedOutcome:
    """The `event`'s positive category, by the horizon."""
    keys = _known_number(time, column)
    keys["range"] = [0, max(keys["range"][1], math.ceil(BEYOND_HORIZON * horizon) + 1)]
    chosen = {key: event.keys[key] for key in ("target", "positive")} | {"time": time, "horizon": horizon}
    if event.keys.get("wanted") == chosen["positive"]:  # as in `survived: yes`
        classes = event.columns[event.keys["target"]]["categories"]
        chosen["positive"] = next(name for name in classes if name != chosen["positive"])
    remarks = {"positive": "the event. Any other category is censored", "horizon": "the risk is by this time"}
    return DraftedOutcome(chosen, remarks, event.columns | {time: keys}, event.for_advice)


def _known_number(name: str, column: Drafted) -> Keys:
    """With no blanks: `skip_unknown_outcomes` leaves out the rows that hold no number."""
    kept = {
        key: column.keys[key] for key in ("range", "decimals", "unit", "decimal_mark") if key in column.keys
    }
    return kept | {"outside": "clip"}
