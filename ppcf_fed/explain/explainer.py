"""Patients in, explanations out: a method proposes, the last check decides, and the best few are kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppcf_fed import progress
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.explain.check import last_check
from ppcf_fed.explain.search import search
from ppcf_fed.explain.task import PER_CHANGE, Task
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.schema import Category, Codes, Column, Rows

METHODS: dict[str, Callable[[Task, Rows, int], tuple[Ints, Codes]]] = {"search": search}
MAX_K = 100
PATIENTS_AT_ONCE = 256
PER_ODDNESS = 1.0  # what one nat of lost plausibility costs, in median absolute deviations
PER_OVERLAP = 2.0  # what it costs to change the very columns that a better answer changes

Value = str | int | float


@dataclass(frozen=True)
class Counterfactual:
    changes: dict[str, Value]
    risk: float


@dataclass(frozen=True)
class Explanation:
    row: int
    risk: float
    decision: int
    reason: str | None  # why there are fewer than k counterfactuals
    counterfactuals: list[Counterfactual]


def explain(task: Task, patients: Rows, k: int, method: str) -> Iterator[Explanation]:
    if method not in METHODS:
        raise InputError(f"method: there is no {method!r}. {suggest(method, METHODS)}")
    if not isinstance(k, int | np.integer) or not 1 <= k <= MAX_K:
        raise InputError(f"k: {k!r} is not a number of answers. Give a whole number from 1 to {MAX_K}.")
    with progress.task("Explaining", len(patients), quick=len(patients) < 2_000) as advance:
        for start in range(0, len(patients), PATIENTS_AT_ONCE):
            batch = patients[start : start + PATIENTS_AT_ONCE]
            risks = task.classifier.risk(task.schema.codes(batch))
            decisions = task.flagged(risks).astype(int)
            asking = np.flatnonzero(decisions != task.schema.wanted_decision)
            answers = dict(zip(asking.tolist(), _answer(task, batch[asking], k, method), strict=True))
            for row, (risk, decision) in enumerate(zip(risks.tolist(), decisions.tolist(), strict=True)):
                found = answers.get(row)
                yield Explanation(start + row, risk, decision, _reason(found, k), found or [])
            advance(len(batch))


def _answer(task: Task, patients: Rows, k: int, method: str) -> list[list[Counterfactual]]:
    answers: list[list[Counterfactual]] = [[] for _ in patients]
    if not len(patients) or not task.mutable:
        return answers
    owners, candidates = METHODS[method](task, patients, k)
    candidates, valid = last_check(task, patients[owners], candidates)
    distinct = np.unique(np.c_[owners, candidates][valid], axis=0)
    owners, candidates = distinct[:, 0], distinct[:, 1:]
    own = task.schema.codes(patients)[owners]
    changed = candidates != own
    costs = task.distance(own, candidates) + PER_CHANGE * changed.sum(axis=1)
    costs += PER_ODDNESS * task.oddness(own, candidates)
    chosen = _choose(owners, changed, costs, k)
    risks, values = task.classifier.risk(candidates[chosen]), task.schema.rows(candidates[chosen])
    names, specs = task.schema.names, task.schema.specs
    for index, risk, row in zip(chosen.tolist(), risks.tolist(), values.tolist(), strict=True):
        changes = {names[c]: user_value(specs[c], row[c]) for c in np.flatnonzero(changed[index]).tolist()}
        answers[owners[index]].append(Counterfactual(changes, risk))
    return answers


def _choose(owners: Ints, changed: NDArray[np.bool_], costs: Floats, k: int) -> Ints:
    """Up to k candidates a patient, best first: cheap ones that differ in which columns they change."""
    chosen = [np.empty(0, np.int64)]
    overlap, left = np.zeros(len(owners)), np.arange(len(owners))
    while len(chosen) <= k and len(left):
        left = left[np.lexsort((left, (costs + PER_OVERLAP * overlap)[left], owners[left]))]
        _, firsts, patient = np.unique(owners[left], return_index=True, return_inverse=True)
        best = changed[left[firsts]][patient]
        shared = (changed[left] & best).sum(axis=1) / (changed[left] | best).sum(axis=1)
        overlap[left] += shared
        chosen.append(left[firsts])
        left = np.delete(left, firsts)
    return np.concatenate(chosen)


def user_value(spec: Column, value: float) -> Value:
    if isinstance(spec, Category):
        return spec.categories[int(value)]
    return int(value) if spec.places == 0 and value.is_integer() else value


def _reason(found: list[Counterfactual] | None, k: int) -> str | None:
    if found is None:
        return "This patient already has the wanted outcome."
    if not found:
        return "No allowed change was enough: what is fixed, blank or limited by the rules decides by itself."
    if len(found) < k:
        return f"The search found only {len(found)} that the rules allow."
    return None
