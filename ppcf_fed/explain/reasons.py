"""Why a patient has fewer than k answers, in words that claim no more than is known and give a next step."""

import numpy as np

from ppcf_fed.explain.answers import answer
from ppcf_fed.explain.methods.actions import hopeless
from ppcf_fed.explain.query import Query
from ppcf_fed.explain.request import Request
from ppcf_fed.frozen import Ints

ALREADY = "The decision is already in your favour, so there is nothing to change for it."
FIXED = "things that you cannot change"
NEXT_STEP = "Check that your details are right, and ask your clinician what else could help."


def reasons(query: Query, counts: Ints) -> list[str | None]:
    """For each patient, given how many answers they have."""
    task, request, empty = query.task, query.request, np.flatnonzero(counts == 0)
    limited, kept_back, missed = np.zeros((3, len(counts)), bool)

    def answered(lifted: Request) -> Ints:
        return empty[answer(Query(task, lifted, query.patients[empty], query.own[empty], query.wanted))[0]]

    if len(empty) and _limits(query):
        limited[answered(Request(k=1, fixed=request.fixed, confidence=0))] = True
    if len(empty) and request.fixed:
        kept_back[answered(Request(k=1, confidence=0))] = True
    if len(empty) and request.method != "search":
        missed[empty] = ~hopeless(query.among(empty, 0))

    def reason(patient: int, found: int) -> str:
        if found:
            return "No other option was found that differs enough from " + (
                "these." if found > 1 else "this."
            )
        if conflict := _conflict(query, patient):
            return conflict
        if query.wanted != query.schema.wanted_decision:
            return "The decision is already in your favour. No realistic change was found to lose it."
        if not task.mutable:
            return f"None of the details that this model uses is open to advice. {NEXT_STEP}"
        if missed[patient]:
            return f"The {request.method} method found no option. The default search may find one."
        if limited[patient]:
            return f"There is an option, but none was found within your limits: {_limits(query)}. Ease them."
        if kept_back[patient]:
            fixed = ", ".join(_title(query, column) for column in request.fixed)
            return f"The options that were found all change something that you cannot ({fixed}). {NEXT_STEP}"
        if task.additive:
            return f"No realistic change would be enough: the decision rests on {FIXED}. {NEXT_STEP}"
        return f"No change was found that would be enough: the decision may rest on {FIXED}. {NEXT_STEP}"

    return [
        None if found == request.k else reason(patient, found)
        for patient, found in enumerate(counts.tolist())
    ]


def _conflict(query: Query, patient: int) -> str | None:
    """What makes the request impossible by itself."""
    request, forced = query.request, query.forced[patient]
    derived = query.task.moves.mutable & ~query.task.free
    if (stuck := forced & ~derived & (query.start[patient] == query.own[patient])).any():
        name = _title(query, column := int(stuck.argmax()))
        if column in request.fixed:
            return (
                f"You cannot change {name}, yet it is outside the range that you asked for. Drop that range."
            )
        return f"No allowed change brings {name} into the range that you asked for. Try a wider range."
    if forced.sum() > request.max_changes:
        return f"Your ranges need {forced.sum()} changes, and you allow {request.max_changes}. Allow more."
    return None


def _limits(query: Query) -> str:
    request, limits = query.request, []
    if request.max_changes < len(query.task.mutable):
        limits.append(f"at most {request.max_changes} change{'s' * (request.max_changes > 1)}")
    if request.margin:
        limits.append(f"a margin of {request.margin:g}")
    return ", ".join([*limits, *(f"the range of {_title(query, column)}" for column in request.ranges)])


def _title(query: Query, column: int) -> str:
    return query.schema.title(query.schema.names[column])
