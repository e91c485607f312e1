"""A table to train or test on, with one row for each patient.

Which of a patient's rows is kept, and where they are sent, follows from a hash of their own id and rows.
A shuffle would let one patient move the rest.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.readers.cells import Identifier
from ppcf_fed.data.readers.tables import locate, open_sheet, read_table
from ppcf_fed.data.schema import Category, Codes, Column, Schema
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints

TEST_SHARE = 0.2

Hashes = NDArray[np.uint64]
Site = tuple[str, tuple[str, ...]]  # the column that names the hospitals, and their names


@dataclass(frozen=True)
class Patients:
    codes: Codes
    homes: Ints  # each one's hospital, by position
    ids: Hashes | None  # equal for one patient in any two files; None if every row is a patient
    # The file's rows that were left out.
    without_outcome: int = 0
    repeats: int = 0

    def take(self, which: NDArray[np.bool_] | Ints) -> "Patients":
        ids = None if self.ids is None else self.ids[which]
        return replace(self, codes=self.codes[which], homes=self.homes[which], ids=ids)

    def without(self, others: "Patients") -> "Patients":
        """Those who are not among the others, as far as ids tell."""
        return self if self.ids is None or others.ids is None else self.take(~np.isin(self.ids, others.ids))

    def lots(self, seed: int) -> tuple[Floats, Floats]:
        """Two even draws for each patient: for the side of the test split, and for a hospital.

        Without ids, identical rows are told apart by their number among their twins, so that they can part
        ways. Removing one of them then removes only the last of those draws.
        """
        if self.ids is None:
            hashes = row_hashes(np.c_[self.codes, self.homes], seed)
            hashes = _mix(hashes + ranks(hashes, np.zeros(len(hashes), np.uint64)).astype(np.uint64))
        else:
            hashes = row_hashes(self.ids[:, None], seed)
        return (hashes >> 32) / 2**32, (hashes & 0xFFFFFFFF) / 2**32


def read_patients(
    path: Path,
    schema: Schema,
    patient_id: str | None = None,
    encoding: str = "utf-8",
    skip_unknown_outcomes: bool = False,
    site: Site | None = None,
) -> Patients:
    """One row of each patient at each hospital."""
    columns: dict[str, Column | Identifier] = dict(schema.columns)
    outcome = schema.columns[schema.target]
    assert isinstance(outcome, Category)
    if skip_unknown_outcomes:
        rest = {"categories": (*outcome.categories, "\0"), "other": outcome.other or "\0", "missing": True}
        columns[schema.target] = outcome.model_copy(update=rest)
    # The spaces keep these apart from the same column in the schema.
    if site:
        columns[f" {site[0]}"] = Category.model_construct(categories=site[1])
    if patient_id:
        columns[f"{patient_id} "] = Identifier(missing=skip_unknown_outcomes)
    rows = read_table(path, columns, encoding, training=True)
    if patient_id and schema.draft and len(np.unique(rows[:, -1], equal_nan=False)) < len(rows):
        _require_counted_once(path, schema, encoding, patient_id)
    known = (rows[:, schema.target_index] < outcome.levels) & ~(np.isnan(rows[:, -1]) & bool(patient_id))
    rows = rows if known.all() else rows[known]
    homes = rows[:, len(schema.columns)].astype(np.int64) if site else np.zeros(len(rows), np.int64)
    ids = rows[:, -1].astype(np.uint64) if patient_id else None
    patients = Patients(schema.codes(rows), homes, ids, without_outcome=len(known) - len(rows))
    if ids is None:
        return patients
    first = ranks(row_hashes(np.c_[ids, homes.astype(np.uint64)], 0), row_hashes(patients.codes, ids)) == 0
    return replace(patients.take(first), repeats=int((~first).sum()))


def _require_counted_once(path: Path, schema: Schema, encoding: str, patient_id: str) -> None:
    """For a table with several rows of one patient. A draft by a column that it lacks read another table."""
    if schema.draft is None or (name := schema.draft.patient_id) == patient_id:
        return
    if name is None or locate(open_sheet(path, schema.columns, encoding).names, [name], "")[0]:
        raise InputError(
            f"{path}: some patients have several rows, which the schema's draft did not join by "
            f"{patient_id!r}. Draft it again with `ppcf init --patient-id {patient_id}`."
        )


def row_hashes(codes: NDArray[np.integer], seed: int | Hashes) -> Hashes:
    hashes = _mix(np.full(len(codes), seed, np.uint64))
    for column in codes.T:
        hashes = _mix(hashes + column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15))
    return hashes


def ranks(groups: Hashes, keys: Hashes) -> Ints:
    """Each row's place in its group, from 0, in the order of `keys`."""
    order, places = np.lexsort((keys, groups)), np.empty(len(groups), np.int64)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return places


def _mix(values: Hashes) -> Hashes:
    """The last step of SplitMix64."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31, np.uint64)
