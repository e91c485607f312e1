"""An explanation, as callers and clients get it."""

import math
from dataclasses import dataclass, field
from typing import Any

from ppcf_fed.data.schema import Category, Column

OUTSIDE = (
    "The model is not part of the release. Any promise of privacy covers only the synthetic rows that "
    "guide these answers, and not that model, whose answers may reveal the patients it was trained on."
)

Value = str | int | float | None


@dataclass(frozen=True)
class Counterfactual:
    """One option. A figure is None where the policy hides it, or the model's uncertainty is unknown."""

    changes: dict[str, Value]  # every value that differs from the patient's
    risk: float | None
    follows: list[str]  # those of the changes that are consequences of the others
    confidence: float | None  # the chance that another private run gives it the same decision
    fragile: bool | None  # that chance is less than was asked for
    unusual: bool  # few people like the patient have such values, but nothing else was enough
    limits: dict[str, Value] = field(default_factory=dict)  # how far a change can go before it stops working


@dataclass(frozen=True)
class Factor:
    """A value of the patient's, and what it adds to the risk against the population's values."""

    column: str
    effect: float


@dataclass(frozen=True)
class Explanation:
    """One patient's decision, what it rests on, and what would change it."""

    row: int
    risk: float | None
    decision: int
    reason: str | None  # why there are fewer than k counterfactuals
    counterfactuals: list[Counterfactual]
    confidence: float | None  # the chance that another private run makes the same decision
    close_call: bool | None
    factors: list[Factor]
    blanks: list[str]
    worth_measuring: list[str]  # the blanks whose value could change the decision
    notice: str | None = None  # only for a model that is outside the promise of privacy
    estimates: dict[str, float] = field(default_factory=dict)  # a number's `prediction`, or each `p_CLASS`

    def as_dict(self) -> dict[str, Any]:
        """As one line of `ppcf explain --json`."""
        record = vars(self) | {
            "counterfactuals": [dict(vars(option)) for option in self.counterfactuals],
            "factors": [dict(vars(factor)) for factor in self.factors],
        }
        if self.notice is None:
            del record["notice"]
        del record["estimates"]
        return record | self.estimates


@dataclass(frozen=True)
class Unanswered:
    """What stands in place of an explanation for a row that could not be read."""

    row: int
    reason: str
    risk: None = None
    decision: None = None
    counterfactuals: list[Counterfactual] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """With the keys of an explanation."""
        empty = Explanation(self.row, None, 0, self.reason, [], None, None, [], [], [])
        return empty.as_dict() | {"decision": None}


def user_value(spec: Column, value: float) -> Value:
    """A value of a row, as the user writes it."""
    if math.isnan(value):
        return None
    if isinstance(spec, Category):
        return spec.categories[int(value)]
    return int(value) if spec.places == 0 and value.is_integer() else value
