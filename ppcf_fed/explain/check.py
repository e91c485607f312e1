"""The last check, which every method's candidates pass through before a patient sees them."""

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.explain.task import Task
from ppcf_fed.schema import Codes, Rows


def last_check(task: Task, patients: Rows, candidates: Codes) -> tuple[Codes, NDArray[np.bool_]]:
    """Each candidate without its idle changes, and whether that exact row may be returned."""
    schema = task.schema
    own = schema.codes(patients)
    candidates = _without_idle_changes(task, own, candidates)
    changed = candidates != own
    # The row as the patient will read it: rounded to the schema where changed, and their own elsewhere.
    rows = np.where(changed, schema.rows(candidates), patients)
    valid = changed.any(axis=1) & task.wins(schema.codes(rows))
    for column in np.flatnonzero(changed.any(axis=0)).tolist():
        known = (candidates[:, column] >= 0) & (candidates[:, column] < schema.specs[column].levels)
        valid &= ~changed[:, column] | known & task.allows(column, patients[:, column], rows[:, column])
    return candidates, valid


def _without_idle_changes(task: Task, own: Codes, candidates: Codes) -> Codes:
    """Undo, dearest first, each change that the outcome does not need."""
    candidates, unsettled = candidates.copy(), np.arange(len(own))
    while len(unsettled):
        positions, columns = np.nonzero(candidates[unsettled] != own[unsettled])
        which = unsettled[positions]
        undone = candidates[which]
        undone[np.arange(len(which)), columns] = own[which, columns]
        idle = np.flatnonzero(task.wins(undone))
        idle = idle[np.argsort(task.distance(own[which[idle]], undone[idle]), kind="stable")]
        unsettled, best = np.unique(which[idle], return_index=True)
        candidates[unsettled] = undone[idle[best]]
    return candidates
