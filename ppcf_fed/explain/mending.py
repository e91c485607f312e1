"""Changes that a rule forces on another column: who stops smoking has no cigarettes a day."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.rules.expressions import Expression
from ppcf_fed.data.schema import Codes, Number
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Ints

MOST_CATEGORIES = 30  # of one column, that are tried
BESIDE = np.array([-1, 0, 1])

# Given positions among the rows and a changed form of each, which of those keep the columns' own rules.
Allowed = Callable[[Ints, Codes], NDArray[np.bool_]]


def mended(task: Task, own: Codes, rows: Codes, allowed: Allowed) -> Codes:
    """Where a row's changes make a condition false, add the least further change that makes it true.

    True, and not just unknown: so a blank mends only a rule that speaks of blanks.
    """
    book = task.rules
    for rule in book.rules:
        if (condition := book.conditions.get(rule.text)) is None or task.free[list(rule.columns)].sum() < 2:
            continue
        touched = np.flatnonzero((rows[:, rule.columns] != own[:, rule.columns]).any(axis=1))
        if not len(touched) or not len(broken := touched[condition.of(book.rows(rows[touched])) == 0]):
            continue
        which, tried = [], []
        for column in filter(task.free.__getitem__, rule.columns):
            codes = _mends(task, condition, column, rows[broken])
            # A value that was changed already may only cease to apply.
            row, place = np.nonzero((rows == own)[broken, column, None] | (codes == task.levels[column]))
            which.append(broken[row])
            tried.append(rows[which[-1]])
            tried[-1][:, column] = codes[row, place]
        positions = np.concatenate(which)
        candidates = book.derive(np.concatenate(tried), since=own[positions])
        good = (condition.of(book.rows(candidates)) == 1) & allowed(positions, candidates)
        positions, candidates = positions[good], candidates[good]
        order = np.lexsort((task.distance(rows[positions], candidates), positions))
        least = order[np.unique(positions[order], return_index=True)[1]]
        rows[positions[least]] = candidates[least]
    return rows


def _mends(task: Task, condition: Expression, column: int, rows: Codes) -> Ints:
    """Rows by codes to try: each category, or else a typical number and those beside any in the rule."""
    spec = task.schema.specs[column]
    always = [spec.levels] * spec.missing
    if not isinstance(spec, Number):
        return np.tile([*always, *range(min(spec.levels, MOST_CATEGORIES))], (len(rows), 1))
    values = task.rules.rows(rows)
    named = [
        np.full(len(rows), part.constant) if part.column is None else values[:, part.column]
        for part in condition.walk()
        if part.kind == "number" and not part.parts and part.column != column
    ]
    beside = [(spec.codes(numbers)[:, None] + BESIDE).clip(0, spec.levels - 1) for numbers in named]
    return np.hstack([np.tile([*always, *task.quantiles(column, np.array([0.5]))], (len(rows), 1)), *beside])
