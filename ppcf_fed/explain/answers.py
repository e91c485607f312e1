"""A query's answers: a method proposes, the last check decides, and the best few are kept.

Patients who get none are tried again on easier terms: less sure ones or, where an outside model's
confidence is unknown, unusual ones. Such a model may rest on rows unlike the release's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.check import last_check, well_formed
from ppcf_fed.explain.choice import choose
from ppcf_fed.explain.methods.actions import hopeless, measure_actions, strongest
from ppcf_fed.explain.normal import confidence_of, sureness_of
from ppcf_fed.explain.query import Candidates, Query
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.plugins.registry import find

NEARLY_AS_SURE = 0.04  # the confidence that a fragile answer gives up, so as not to ask for everything
FURTHER = np.array(
    [0, 0.02, 0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1]
)  # of the way from an answer to its bound


class Answers(NamedTuple):
    """One row for each answer, by patient and best first."""

    owners: Ints
    rows: Codes  # completed
    done: NDArray[np.bool_]  # by column: what the patient does. Any other change follows from that
    limits: Ints  # by column: how far a change can go, if going further loses the decision; otherwise -1
    unusual: NDArray[np.bool_]


def answer(query: Query) -> Candidates:
    """The completed answers, each patient's best first."""
    return answers(query)[:2]


def answers(query: Query) -> Answers:
    parts, open_ = [], np.ones(len(query.own), bool)

    def attempt(patients: Ints, terms: Query) -> None:
        found = _answers(terms)
        parts.append(found._replace(owners=patients[found.owners]))
        open_[parts[-1].owners] = False

    attempt(query.everyone, query)
    if query.sureness.any() and query.task.mutable and len(left := np.flatnonzero(open_)):
        surest = np.minimum(_surest(query.among(left)), query.sureness[left])
        aims = np.array([sureness_of(chance - NEARLY_AS_SURE) for chance in confidence_of(surest)])
        if (sure := aims > 0).any():
            attempt(left[sure], query.among(left[sure], aims[sure]))
        if len(left := left[open_[left] & ((surest > -np.inf) | (not query.task.additive))]):
            attempt(left, query.among(left, 0))
    if query.task.outside and len(left := np.flatnonzero(open_)):
        attempt(left, query.among(left, 0, usual=False))
    fields = [np.concatenate(field) for field in zip(*parts, strict=True)]
    order = fields[0].argsort(kind="stable")
    return Answers._make(field[order] for field in fields)


def _answers(query: Query) -> Answers:
    owners, rows = query.everyone[:0], query.own[:0]
    slow = query.request.method != "search"
    if query.task.mutable and len(query.own) and not (slow and hopeless(query).all()):
        owners, rows = _proposals(query)
    if not len(owners):
        return Answers(owners, rows, rows > 0, rows, owners > 0)
    valid = last_check(query, owners, rows)
    owners, rows = choose(query, *valid)
    limits = _limits(query, owners, rows)
    if not query.task.outside and len(limited := owners[(limits >= 0).any(axis=1)]):
        owners, rows = choose(query, *_safe_to_exceed(query, *valid, limited))
        limits = _limits(query, owners, rows)
    whole = query.completed(owners, rows)
    unusual = np.zeros(len(owners), bool) if query.usual else query.unusual(owners, whole)
    return Answers(owners, whole, rows != query.own[owners], limits, unusual)


def _proposals(query: Query) -> Candidates:
    """A method gets one patient at a time, unless it says that it takes more."""
    method = find("explainers", query.request.method)
    if len(query.own) == 1 or getattr(method, "batched", False):
        return well_formed(query, method().propose(query))
    alone = (query.among(one, query.sureness[one], usual=query.usual) for one in query.everyone[:, None])
    each = [_proposals(terms)[1] for terms in alone]
    return query.everyone.repeat(list(map(len, each))), np.concatenate(each)


def _surest(query: Query) -> Floats:
    """The most standard deviations past the threshold that each patient can get, if they can win at all.

    That is the greatest ratio of gap to spread, which Dinkelbach's method finds by making
    gap - ratio * spread as great as it can, and taking the ratio anew. Two rounds come near enough.
    """
    rows = strongest(query, measure_actions(query, query.start))
    first = _sureness(query, rows)
    again = query.among(query.everyone, first.clip(min=0.01))
    return np.maximum(first, _sureness(query, strongest(again, measure_actions(again, rows))))


def _sureness(query: Query, rows: Codes) -> Floats:
    whole = query.completed(query.everyone, rows)
    risks, log_odds = query.scores(query.everyone, whole)
    gap, spread = query.task.forecast(whole, log_odds)
    return np.where(query.task.flagged(risks) == query.wanted, query.sign * gap / spread, -np.inf)


def _safe_to_exceed(query: Query, owners: Ints, rows: Codes, patients: Ints) -> Candidates:
    """Without those of these patients' rows that doing more would undo, unless they have no others."""
    limited = np.isin(owners, patients)
    limited[limited] = (_limits(query, owners[limited], rows[limited]) >= 0).any(axis=1)
    kept = ~limited | ~np.isin(owners, owners[~limited])
    return owners[kept], rows[kept]


def _limits(query: Query, owners: Ints, rows: Codes) -> Ints:
    """Where doing more of one change would lose the decision: the last value tried that still keeps it."""
    task, limits = query.task, np.full(rows.shape, -1)
    row, column = np.nonzero((rows != query.own[owners]) & task.numeric)
    if not len(row):
        return limits
    owners, values, each = owners[row], rows[row, column], np.arange(len(row))
    rising = values > query.own[owners, column]
    ends = np.where(rising, query.high[owners, column], query.low[owners, column])
    codes = values[:, None] + np.rint((ends - values)[:, None] * FURTHER).astype(np.int64)
    owners, tried = owners.repeat(len(FURTHER)), rows[row].repeat(len(FURTHER), axis=0)
    tried[np.arange(len(tried)), column.repeat(len(FURTHER))] = codes.ravel()
    whole = query.completed(owners, tried)
    risks = query.scores(owners, whole)[0].reshape(codes.shape)
    codes = whole[np.arange(len(whole)), column.repeat(len(FURTHER))].reshape(codes.shape)
    loses = task.flagged(risks) != query.wanted
    last_kept = codes[each, (loses.argmax(axis=1) - 1).clip(min=0)]
    limits[row, column] = np.where(loses.any(axis=1), last_kept, -1)
    return limits
