"""Patients in, explanations out: a method proposes, the last check decides, and the best few are kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ppcf_fed import progress
from ppcf_fed.data.schema import Category, Codes, Column, Rows
from ppcf_fed.explain.check import last_check
from ppcf_fed.explain.choice import VARIETY_WORTH, choose
from ppcf_fed.explain.methods.actions import hopeless
from ppcf_fed.explain.methods.search import safer
from ppcf_fed.explain.query import Candidates, Query, joined
from ppcf_fed.explain.reasons import ALREADY, reasons
from ppcf_fed.explain.request import Request
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Ints
from ppcf_fed.policy import Policy

CELLS_AT_ONCE = 6_000  # patients by columns by answers

Value = str | int | float


@dataclass(frozen=True)
class Counterfactual:
    changes: dict[str, Value]
    risk: float | None  # None where the policy hides it


@dataclass(frozen=True)
class Explanation:
    row: int
    risk: float | None
    decision: int
    reason: str | None  # why there are fewer than k counterfactuals
    counterfactuals: list[Counterfactual]

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"counterfactuals": [dict(vars(option)) for option in self.counterfactuals]}


def explain(task: Task, patients: Rows, request: Request, policy: Policy) -> Iterator[Explanation]:
    fast = request.method == "search"
    at_once = max(1, CELLS_AT_ONCE // (patients.shape[1] * max(request.k, 4))) if fast else 1
    wanted = task.schema.wanted_decision
    with progress.task("Explaining", len(patients), quick=len(patients) < (5_000 if fast else 3)) as advance:
        for start in range(0, len(patients), at_once):
            batch = patients[start : start + at_once]
            own = np.ascontiguousarray(task.schema.codes(batch))
            risks = task.classifier.risk(own)
            decisions = task.flagged(risks).astype(int)
            answers: dict[int, tuple[str | None, list[Counterfactual]]] = {}
            for goal in (wanted, 1 - wanted)[: 1 + policy.both_outcomes]:
                if len(asking := np.flatnonzero(decisions != goal)):
                    query = Query(task, request, batch[asking], own[asking], goal)
                    owners, rows = answer(query)
                    why = reasons(query, np.bincount(owners, minlength=len(asking)), answer)
                    options = _counterfactuals(query, owners, rows, policy)
                    answers |= zip(asking.tolist(), zip(why, options, strict=True), strict=True)
            for row, (risk, decision) in enumerate(zip(risks.tolist(), decisions.tolist(), strict=True)):
                reason, found = answers.get(row, (ALREADY, []))
                yield Explanation(start + row, None if policy.hide_risk else risk, decision, reason, found)
            advance(len(batch))


def answer(query: Query) -> Candidates:
    """The answers, each patient's best first."""
    method = query.request.method
    if not query.task.mutable or not len(query.own) or (method != "search" and hopeless(query).all()):
        return query.everyone[:0], query.own[:0]
    propose = getattr(import_module(f"{__package__}.methods.{method}"), method)  # some take seconds to import
    chosen = choose(query, *last_check(query, *propose(query)))
    return _topped_up(query, *chosen) if method == "search" else chosen


def _topped_up(query: Query, owners: Ints, rows: Codes) -> Candidates:
    """Where answers are too few or too far, safer forms of the near ones compete for their places."""
    distances = query.efforts(owners, rows).sum(axis=1)
    near = distances <= VARIETY_WORTH * distances[owners.searchsorted(owners)]
    if not (few := np.bincount(owners, near)[owners] < query.request.k).any():
        return owners, rows
    more = last_check(query, *safer(query, owners[few], rows[few]))
    return joined((owners[~few], rows[~few]), choose(query, *joined((owners[few], rows[few]), more)))


def user_value(spec: Column, value: float) -> Value:
    if isinstance(spec, Category):
        return spec.categories[int(value)]
    return int(value) if spec.places == 0 and value.is_integer() else value


def _counterfactuals(query: Query, owners: Ints, rows: Codes, policy: Policy) -> list[list[Counterfactual]]:
    task = query.task
    names, specs = task.schema.names, task.schema.specs
    risks = [None] * len(rows) if policy.hide_risk else task.classifier.risk(rows).tolist()
    options = [Counterfactual({}, risk) for risk in risks]
    changed = np.nonzero(rows != query.own[owners])
    values = ((rows + task.rules.first) / task.rules.scale)[changed]
    for row, column, value in zip(*(part.tolist() for part in (*changed, values)), strict=True):
        options[row].changes[names[column]] = user_value(specs[column], value)
    found: list[list[Counterfactual]] = [[] for _ in query.own]
    for owner, option in zip(owners.tolist(), options, strict=True):
        found[owner].append(option)
    return found
