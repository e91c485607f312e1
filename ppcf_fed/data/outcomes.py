"""What is predicted. Each kind of outcome says which patients its risk is about, and in which words.

Everything that explains, serves or attacks a decision works on that risk, and knows no kind.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.errors import suggest
from ppcf_fed.frozen import Ints

if TYPE_CHECKING:
    from ppcf_fed.data.schema import Category, Codes, Number, Schema

YES = ("yes", "1", "true")
EVENTS = (*YES, "y", "dead", "died", "death", "event")
UNITS = ("hours", "days", "weeks", "months", "years")


class Outcome:
    """A patient is *positive* if they have what the risk is of."""

    kind: str
    classes: tuple[str, ...]  # that a classifier of this outcome tells apart
    positive_codes: list[int]  # among `classes`
    risk_of: str  # words that follow "the risk of"
    condition: str  # what a positive patient has, in the table's own names
    _examples: list[list[int]]  # a negative and a positive patient's codes in the schema's `outcome_columns`

    def __init__(self, schema: "Schema") -> None:
        self.column, self.name = schema.outcome_columns[0], str(schema.target)
        self.title = schema.title(self.name)

    def classify(self, codes: "Codes") -> Ints:
        """Each row's place in `classes`."""
        return codes[:, self.column]

    def labels(self, codes: "Codes") -> NDArray[np.bool_]:
        """Which rows are seen to be positive."""
        return np.asarray(np.equal.outer(self.classify(codes), self.positive_codes).any(axis=1))

    def examples(self, labels: NDArray[np.bool_]) -> "Codes":
        """Codes for the schema's `outcome_columns` that have these labels."""
        return np.array(self._examples)[labels.astype(int)]


class Classes(Outcome):
    """Yes or no, or one of several classes of which some are wanted."""

    def __init__(self, schema: "Schema", spec: "Category") -> None:
        super().__init__(schema)
        self.classes, positive = spec.categories, schema.positive
        wanted = (schema.wanted,) if isinstance(schema.wanted, str) else schema.wanted or ()
        if positive is None and not wanted:
            raise ValueError("say whose risk is predicted with `positive`, or name the `wanted` classes")
        for key, name in [("positive", positive)] * (positive is not None) + [("wanted", n) for n in wanted]:
            _require_category(key, str(name), spec)
        by_wanted = set(wanted) not in (set(), {positive})
        positives = [name for name in self.classes if (name not in wanted if by_wanted else name == positive)]
        if not positives:
            raise ValueError("every class of the target is `wanted`, so there is no risk. Remove one")
        self.kind = "classes" if by_wanted and spec.levels > 2 else "yes or no"
        self.positive_codes = list(map(self.classes.index, positives))
        self.condition = f"{self.name} = {' or '.join(positives)}"
        self.risk_of = _having(self.title, positives[0])
        if len(positives) > 1:
            side = f"being {' or '.join(positives)}" if wanted[1:] else f"not being {wanted[0]}"
            self.risk_of = f"{self.title} {side}"
        negative = next(code for code in range(spec.levels) if code not in self.positive_codes)
        self._examples = [[negative], [self.positive_codes[0]]]


class Quantity(Outcome):
    """A number. A patient is positive if it falls outside the `wanted` range."""

    kind, classes = "number", ("no", "yes")

    def __init__(self, schema: "Schema", spec: "Number") -> None:
        super().__init__(schema)
        self.spec, self.positive_codes = spec, [1]
        if schema.positive is not None:
            raise ValueError(f"the target {self.name!r} is a number. Replace `positive` with `wanted`")
        low, high = _ends(schema.wanted)
        self.first, self.last = spec.codes_within(low, high)
        if self.first > self.last:
            raise ValueError("`wanted` holds no value of the target. Put its lowest first, within the range")
        below, above = self.first > 0, self.last < spec.levels - 1
        if not (below or above):
            raise ValueError("`wanted` holds the target's whole range, so there is no risk. Narrow it")
        outside = " or ".join([f"under {low:.15g}"] * below + [f"over {high:.15g}"] * above)
        self.condition = f"{self.name} {outside}"
        self.risk_of = f"{self.title} being {outside} {spec.unit or ''}".rstrip()
        self._examples = [[(self.first + self.last) // 2], [self.last + 1 if above else self.first - 1]]

    def classify(self, codes: "Codes") -> Ints:
        values = codes[:, self.column]
        return ((values < self.first) | (values > self.last)).astype(np.int64)


class TimeToEvent(Outcome):
    """A patient is positive if the event comes by the horizon. Any other class of the target is censored."""

    kind = "time to event"

    def __init__(self, schema: "Schema", spec: "Category", clock: "Number", horizon: float) -> None:
        super().__init__(schema)
        self.time, self.clock, self.horizon = schema.outcome_columns[1], clock, horizon
        if schema.wanted is not None:
            raise ValueError("with a `time`, advice always leads away from the event. Remove `wanted`")
        named = [name for name in spec.categories if name.casefold() in EVENTS and spec.levels == 2]
        if schema.positive is None and len(named) != 1:
            raise ValueError(f"say which category of {self.name!r} is the event, with `positive`")
        event = schema.positive or named[0]
        _require_category("positive", event, spec)
        self.event, self.positive_codes = spec.categories.index(event), [1]
        self.classes = (spec.categories[1 - self.event] if spec.levels == 2 else f"not {event}", event)
        self.last = clock.codes_within(-math.inf, horizon)[1]  # the last time by the horizon
        # A clipped time would bring a later event forward to the horizon.
        beyond = horizon > clock.range[1] or (clock.outside == "clip" and self.last == clock.levels - 1)
        if horizon <= clock.range[0] or beyond or self.last < 0:
            raise ValueError(f"`horizon` must lie inside the range of {schema.time!r}. Widen that range")
        title = schema.title(str(schema.time))
        unit = clock.unit or (title if title.casefold() in UNITS else None)
        span = f"within {horizon:.15g} {unit}" if unit else f"by {title} = {horizon:.15g}"
        self.condition = f"{self.name} = {event} {span}"
        self.risk_of = f"{_having(self.title, event)} {span}"
        self._examples = [[int(not self.event), clock.levels - 1], [self.event, self.last]]

    def events(self, codes: "Codes") -> NDArray[np.bool_]:
        """Which rows' times are those of the event, and not of the end of follow-up."""
        return np.asarray(codes[:, self.column] == self.event)

    def known(self, codes: "Codes") -> NDArray[np.bool_]:
        """Which rows are not censored before the horizon."""
        return self.events(codes) | (codes[:, self.time] >= self.last)

    def classify(self, codes: "Codes") -> Ints:
        return (self.events(codes) & (codes[:, self.time] <= self.last)).astype(np.int64)


def _having(title: str, category: str) -> str:
    return title if category.casefold() in YES else f"{title} being {category}"


def _require_category(key: str, name: str, spec: "Category") -> None:
    if name not in spec.categories:
        raise ValueError(f"{key} {name!r} is not a category of the target. {suggest(name, spec.categories)}")


def _ends(wanted: str | tuple[str | None, ...] | None) -> tuple[float, float]:
    advice = "a target that is a number needs `wanted: [lowest, highest]`, of which an end may be null"
    if not isinstance(wanted, tuple) or len(wanted) != 2:
        raise ValueError(advice)
    try:
        low, high = float(wanted[0] or "-inf"), float(wanted[1] or "inf")
    except ValueError:
        raise ValueError(advice) from None
    if math.isnan(low) or math.isnan(high):
        raise ValueError(advice)
    return low, high
