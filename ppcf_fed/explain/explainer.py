"""Patients in, explanations out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ppcf_fed import progress
from ppcf_fed.data.schema import Codes, Rows
from ppcf_fed.explain import context
from ppcf_fed.explain.answers import Answers, answers
from ppcf_fed.explain.query import Query
from ppcf_fed.explain.reasons import ALREADY, reasons
from ppcf_fed.explain.records import OUTSIDE, Counterfactual, Explanation, Factor, user_value
from ppcf_fed.explain.request import Request
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats
from ppcf_fed.plugins.registry import BUILT_IN, find
from ppcf_fed.policy import Policy

CELLS_AT_ONCE = 6_000  # patients by columns by answers
PATIENTS_A_JOB = 1_000
FEWEST_SHARED = 5_000  # patients, from whom starting other processes pays
CLOSE_CALL = 0.9  # the confidence under which a patient's own decision is too close to call
MOST_FACTORS = 5
LEAST_FACTOR = 0.05  # of the greatest


def explain(task: Task, patients: Rows, request: Request, policy: Policy) -> Iterator[Explanation]:
    """Each patient's explanation, in order. A large batch is shared among the cores."""
    batched = getattr(find("explainers", request.method), "batched", False)
    at_once = max(1, CELLS_AT_ONCE // (patients.shape[1] * max(request.k, 4))) if batched else 1
    # Another process has neither the user's model nor a method that was registered in this one.
    shared = len(patients) >= FEWEST_SHARED and not task.outside and request.method in BUILT_IN["explainers"]
    size = max(at_once, PATIENTS_A_JOB) if shared else at_once
    jobs = (
        (task, patients[first : first + size], request, policy, first, at_once)
        for first in range(0, len(patients), size)
    )
    if shared:
        from joblib import Parallel, delayed  # slow to import

        # With no `max_nbytes`, no patient is written to a temporary file.
        done = Parallel(-1, return_as="generator", batch_size=1, max_nbytes=None)(
            delayed(_job)(*job) for job in jobs
        )
    else:
        done = (_job(*job) for job in jobs)
    quick = len(patients) < (FEWEST_SHARED if batched else 3)
    with progress.task("Explaining", len(patients), quick=quick) as advance:
        for explanations in done:
            yield from explanations
            advance(len(explanations))


def _job(
    task: Task, patients: Rows, request: Request, policy: Policy, first: int, at_once: int
) -> list[Explanation]:
    found = [
        explanation
        for start in range(0, len(patients), at_once)
        for explanation in _batch(task, patients[start : start + at_once], request, policy, first + start)
    ]
    return list(map(_without_figures, found)) if policy.hide_risk else found


def _batch(task: Task, patients: Rows, request: Request, policy: Policy, first: int) -> Iterator[Explanation]:
    own, everyone = np.ascontiguousarray(task.schema.codes(patients)), np.arange(len(patients))
    risks, log_odds = task.scores(patients, own, everyone, own)
    decisions, wanted = task.flagged(risks).astype(int), task.schema.wanted_decision
    found: dict[int, tuple[str | None, list[Counterfactual]]] = {}
    for goal in (wanted, 1 - wanted)[: 1 + policy.both_outcomes]:
        if len(asking := np.flatnonzero(decisions != goal)):
            query = Query(task, request, patients[asking], own[asking], goal)
            each = _counterfactuals(query, answers(query))
            why = reasons(query, np.array(list(map(len, each))))
            found |= zip(asking.tolist(), zip(why, each, strict=True), strict=True)
    confidences = _confidences(task, own, risks, log_odds)
    factors = _factors(task, context.effects(task, patients, own, risks))
    blanks, worth_measuring = (_names(task, marks) for marks in context.blanks(task, patients, own, risks))
    for row, confidence in enumerate(confidences):
        reason, options = found.get(row, (ALREADY, []))
        yield Explanation(
            row=first + row,
            risk=risks.item(row),
            decision=decisions.item(row),
            reason=reason,
            counterfactuals=options,
            confidence=confidence,
            close_call=None if confidence is None else confidence < CLOSE_CALL,
            factors=factors[row],
            blanks=blanks[row],
            worth_measuring=worth_measuring[row],
            notice=OUTSIDE if task.outside else None,
        )


def _counterfactuals(query: Query, found: Answers) -> list[list[Counterfactual]]:
    task, by_patient = query.task, [list[Counterfactual]() for _ in query.own]
    if not len(found.owners):
        return by_patient
    risks, log_odds = query.scores(found.owners, found.rows)
    options = [
        Counterfactual(
            {},
            risk,
            [],
            confidence,
            None if confidence is None else query.request.is_fragile(confidence),
            unusual,
        )
        for risk, confidence, unusual in zip(
            risks.tolist(),
            _confidences(task, found.rows, risks, log_odds),
            found.unusual.tolist(),
            strict=True,
        )
    ]
    changed = found.rows != query.own[found.owners]
    for column in np.flatnonzero(changed.any(axis=0)).tolist():
        name, spec, rows = (
            task.schema.names[column],
            task.schema.specs[column],
            changed[:, column].nonzero()[0],
        )
        for row, value in zip(rows.tolist(), spec.values(found.rows[rows, column]).tolist(), strict=True):
            options[row].changes[name] = user_value(spec, value)
            if not found.done[row, column]:
                options[row].follows.append(name)
            elif (limit := found.limits[row, column]) >= 0:
                options[row].limits[name] = user_value(spec, spec.values(limit).item())
    for owner, option in zip(found.owners.tolist(), options, strict=True):
        by_patient[owner].append(option)
    return by_patient


def _confidences(task: Task, rows: Codes, risks: Floats, log_odds: Floats) -> list[float | None]:
    return task.confidences(rows, risks, log_odds).tolist() if task.uncertainty else [None] * len(rows)


def _factors(task: Task, effects: Floats) -> list[list[Factor]]:
    """The values that did most to bring each patient towards the unwanted decision."""
    harms = -effects if task.schema.wanted_decision else effects
    worst = np.argsort(-harms, axis=1, kind="stable")[:, :MOST_FACTORS]
    floor = np.maximum(LEAST_FACTOR * harms.max(axis=1, keepdims=True), 1e-9)
    factors = [list[Factor]() for _ in effects]
    rows, places = np.nonzero(np.take_along_axis(harms, worst, axis=1) >= floor)
    for row, column in zip(rows.tolist(), worst[rows, places].tolist(), strict=True):
        factors[row].append(Factor(task.schema.names[column], effects.item(row, column)))
    return factors


def _names(task: Task, marks: Any) -> list[list[str]]:
    names = [list[str]() for _ in marks]
    for row, column in np.argwhere(marks).tolist():
        names[row].append(task.schema.names[column])
    return names


def _without_figures(explanation: Explanation) -> Explanation:
    """Decisions only. Even the order of the factors would tell of the model's weights."""
    options = [replace(o, risk=None, confidence=None, limits={}) for o in explanation.counterfactuals]
    return replace(
        explanation,
        risk=None,
        confidence=None,
        close_call=None,
        factors=[],
        worth_measuring=[],
        counterfactuals=options,
    )
