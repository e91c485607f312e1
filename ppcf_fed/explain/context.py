"""What a decision rests on, whether or not it can be changed: its factors, and its blanks."""

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes, Rows
from ppcf_fed.explain.task import Task
from ppcf_fed.frozen import Floats


def effects(task: Task, patients: Rows, own: Codes, risks: Floats) -> Floats:
    """Patients by columns: the risk, less its mean with that one value drawn from the population."""
    columns, codes, shares = task.references
    owners, reference = np.nonzero(own[:, columns] != codes)
    rows = own[owners]
    rows[np.arange(len(rows)), columns[reference]] = codes[reference]
    parts = shares[reference] * (risks[owners] - task.scores(patients, own, owners, rows)[0])
    sums = np.bincount(owners * own.shape[1] + columns[reference], parts, own.size)
    return np.asarray(sums, float).reshape(own.shape)


def blanks(
    task: Task, patients: Rows, own: Codes, risks: Floats
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Patients by columns: the values that are unknown, and those that could change the decision.

    Each blank is filled in by itself, with values from across the population.
    """
    blank = own == task.levels
    unknown, decisive = np.zeros(own.shape, bool), np.zeros(own.shape, bool)
    if not blank.any():
        return unknown, decisive
    columns, codes = task.fillings
    owners, filling = np.nonzero(blank[:, columns])
    rows, columns = own[owners], columns[filling]
    rows[np.arange(len(rows)), columns] = codes[filling]
    if task.rules:  # a blank that the rules call for is not unknown
        rows = task.rules.derive(rows, since=own[owners])
        possible = ~(task.rules.broken(rows) & ~task.rules.broken(own)[owners]).any(axis=1)
        owners, columns, rows = owners[possible], columns[possible], rows[possible]
    unknown[owners, columns] = True
    turns = task.flagged(task.scores(patients, own, owners, rows)[0]) != task.flagged(risks)[owners]
    decisive[owners[turns], columns[turns]] = True
    return unknown, decisive
