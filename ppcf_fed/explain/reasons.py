"""Why a patient has fewer than k answers, in plain words that claim no more than is known."""

from collections.abc import Callable

import numpy as np

from ppcf_fed.explain.methods.actions import hopeless
from ppcf_fed.explain.query import Candidates, Query
from ppcf_fed.explain.request import Request
from ppcf_fed.frozen import Ints

ALREADY = "This patient already has the wanted outcome."
_IMMOVABLE = "what is fixed, blank or limited by the rules"


def reasons(query: Query, counts: Ints, answer: Callable[[Query], Candidates]) -> list[str | None]:
    """For each patient, given how many answers they have. `answer` is asked what lifting the limits gives."""
    limited, empty = np.zeros(len(counts), bool), np.flatnonzero(counts == 0)
    if len(empty) and _limits(query):
        unlimited = Request(k=1, fixed=query.request.fixed)
        owners, _ = answer(
            Query(query.task, unlimited, query.patients[empty], query.own[empty], query.wanted)
        )
        limited[empty[owners]] = True
    return [
        None if found == query.request.k else _reason(query, patient, found, limited=limited[patient])
        for patient, found in enumerate(counts.tolist())
    ]


def _reason(query: Query, patient: int, found: int, *, limited: bool) -> str:
    request, forced = query.request, query.forced[patient]
    if (stuck := forced & (query.start[patient] == query.own[patient])).any():
        name = _label(query, column := int(stuck.argmax()))
        if column in request.fixed:
            return f"The request fixes {name}, which is outside the range that was asked for."
        return f"The rules do not let {name} reach the range that was asked for."
    if forced.sum() > request.max_changes:
        return f"The request's ranges need {forced.sum()} changes, and it allows {request.max_changes}."
    if found or (request.method != "search" and not hopeless(query)[patient]):
        method = "search" if request.method == "search" else f"{request.method} method"
        return (
            f"The {method} found {f'only {found}' if found else 'none'} that the rules and the request allow."
        )
    if limited:
        return f"There is an answer, but none was found within the limits of this request: {_limits(query)}."
    if query.task.additive or not query.task.mutable:
        return f"No allowed change was enough: {_IMMOVABLE} decides by itself."
    return f"The search found no allowed change that was enough: {_IMMOVABLE} may decide by itself."


def _limits(query: Query) -> str:
    request, limits = query.request, []
    if request.max_changes < len(query.task.mutable):
        limits.append(f"at most {request.max_changes} change{'s' * (request.max_changes > 1)}")
    if request.margin:
        limits.append(f"a margin of {request.margin:g}")
    return ", ".join([*limits, *(f"the range of {_label(query, column)}" for column in request.ranges)])


def _label(query: Query, column: int) -> str:
    return query.task.schema.specs[column].label or query.task.schema.names[column]
