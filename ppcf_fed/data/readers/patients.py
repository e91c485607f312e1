"""A table to train or test on, with the patient whom each row belongs to.

Which of a patient's rows are kept, and where they are sent, follows from their own id and rows.
A shuffle would let one patient move the rest.
"""

import logging
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.readers.cells import Identifier
from ppcf_fed.data.readers.ids import (
    Identity,
    hospital_column,
    is_sure_id,
    look_like_ids,
    maybe_id,
    most_rows,
    named_ids,
    read_ids,
    require_plain_ids,
    restart_at_each,
)
from ppcf_fed.data.readers.named import Table
from ppcf_fed.data.readers.sheet import Body, Cells, Sheet, loosely
from ppcf_fed.data.readers.tables import locate, open_sheet, read_sheet
from ppcf_fed.data.schema import Category, Codes, Column, Rows, Schema
from ppcf_fed.data.visits import MAX_VISITS, Visits
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints

TEST_SHARE = 0.2
_WHICH_CASE = "Say whether they are one patient, with `id_case: ignored`, or two, with `id_case: matters`."

Hashes = NDArray[np.uint64]
Site = tuple[str, tuple[str, ...]]  # the column that names the hospitals, and their names


@dataclass(frozen=True)
class Patients:
    codes: Codes
    homes: Ints  # each row's hospital, by position
    ids: Hashes | None  # equal for one patient in any two files; None if every row is a patient
    # The file's rows that were left out.
    without_outcome: int = 0
    repeats: int = 0
    # The file's columns that look like ids, if nobody said who a patient is. Other files may repeat them.
    unused_ids: dict[str, Floats] = field(default_factory=dict)
    numbered_by: str | None = None  # a column of hospitals, at each of which the ids seem to start anew

    def take(self, which: NDArray[np.bool_] | Ints) -> "Patients":
        ids = None if self.ids is None else self.ids[which]
        return replace(self, codes=self.codes[which], homes=self.homes[which], ids=ids)

    def without(self, others: "Patients") -> "Patients":
        """Those who are not among the others, as far as ids tell."""
        return self if self.ids is None or others.ids is None else self.take(~np.isin(self.ids, others.ids))

    @property
    def leaders(self) -> Ints:
        """For each row, the first row of its patient at its hospital."""
        if self.ids is None:
            return np.arange(len(self.codes))
        stays = row_hashes(self.homes[:, None], self.ids)
        _, firsts, which = np.unique(stays, return_index=True, return_inverse=True)
        return firsts[which]

    @property
    def visits(self) -> Visits:
        """The rows by patient. A patient at two hospitals counts as two."""
        leaders = self.leaders
        return Visits(self.codes[np.argsort(leaders, kind="stable")], np.unique_counts(leaders).counts)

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
    table: Table,
    schema: Schema,
    identity: Identity | None = None,
    encoding: str = "utf-8",
    skip_unknown_outcomes: bool = False,
    site: Site | None = None,
    tolerance: float | None = None,
) -> Patients:
    """The rows that `identity.visits` keeps. It refuses while it is in doubt who a patient is.

    With a `tolerance`, the reading is lenient, as `read_sheet` describes.
    """
    identity = identity or Identity()
    patient_id = identity.patient_id
    _require_drafts_case(schema, identity, str(table))
    columns: dict[str, Column | Identifier] = dict(schema.columns)
    outcomes = [schema.names[column] for column in schema.outcome_columns]
    if skip_unknown_outcomes:
        columns |= {name: _or_unknown(schema.columns[name]) for name in outcomes}
    # The spaces keep these apart from the same column in the schema.
    if site:
        columns[f" {site[0]}"] = Category.model_construct(categories=site[1])
    if patient_id:
        columns[f"{patient_id} "] = Identifier(skip_unknown_outcomes, identity.id_case == "matters")
    sheet = open_sheet(table, columns, encoding)
    hospital = None if site else hospital_column(sheet.names)
    more = list(filter(None, [patient_id, hospital])) if patient_id else _suspects(sheet, schema, identity)
    drafts_id = schema.draft.patient_id if schema.draft and identity.is_said else None
    rows, id_cells = _read_with(sheet, columns, [*more, *filter(None, [drafts_id])], outcomes, tolerance)
    if drafts_id in id_cells and drafts_id != patient_id:
        require_counted_apart(_of_each_patient(id_cells, drafts_id, identity), drafts_id, str(table))
    unused, numbered_by = {}, None
    if patient_id:
        place = f"{table}, column {patient_id!r}"
        require_plain_ids(id_cells[patient_id], identity.id_case, place, _WHICH_CASE)
        # In the whole file, as a draft reads it. The schema decides which rows are left out.
        if most_rows(read_ids(id_cells[patient_id], case_matters=identity.id_case == "matters")) > 1:
            _require_counted_once(sheet, schema, patient_id)
            if hospital in id_cells and restart_at_each(*(read_ids(id_cells[name]) for name in more)):
                numbered_by = hospital
    elif not identity.is_said:
        unused = _unused_ids(sheet, id_cells)
        require_no_repeats(unused, str(table))
        _require_drafts_id(sheet, schema)
    ends = np.where(schema.numeric, np.inf, schema.levels)[schema.outcome_columns]
    known = (rows[:, schema.outcome_columns] < ends).all(axis=1) & ~(np.isnan(rows[:, -1]) & bool(patient_id))
    rows = rows if known.all() else rows[known]
    homes = rows[:, len(schema.columns)].astype(np.int64) if site else np.zeros(len(rows), np.int64)
    ids = rows[:, -1].astype(np.uint64) if patient_id else None
    patients = Patients(
        schema.codes(rows),
        homes,
        ids,
        without_outcome=len(known) - len(rows),
        unused_ids=unused,
        numbered_by=numbered_by,
    )
    if schema.rules:
        _report_breaches(patients.codes, schema, str(table))
    if ids is None:
        return patients
    kept = _kept_visits(patients, identity.visits)
    return replace(patients.take(kept), repeats=len(ids) - len(kept))


def _kept_visits(patients: Patients, visits: str) -> Ints:
    """The rows to keep, by patient. Under `all`, the table's order decides nothing."""
    leaders, lines = patients.leaders.astype(np.uint64), np.arange(len(patients.codes), dtype=np.uint64)
    keys = lines if visits == "first" else ~lines
    if visits == "all":  # each patient's own rows seed their order, so that no kind of row always comes first
        hashes, seeds = row_hashes(patients.codes, 0), np.zeros(len(lines), np.uint64)
        np.add.at(seeds, leaders, hashes)
        keys = row_hashes(hashes[:, None], seeds[leaders])
    order = np.lexsort((keys, leaders))
    return order[ranks(leaders, keys)[order] < (MAX_VISITS if visits == "all" else 1)]


def _or_unknown(spec: Column) -> Column:
    """An outcome's column, in which what is not known is read as a blank, or as a last category."""
    if isinstance(spec, Category):
        rest = {"categories": (*spec.categories, "\0"), "other": spec.other or "\0"}
        return spec.model_copy(update=rest | {"missing": True})
    return spec.model_copy(update={"text": "blank", "missing": True})


def _report_breaches(codes: Codes, schema: Schema, source: str) -> None:
    """A row that breaks a rule is kept as it is, since any of its values may be the wrong one."""
    for rule, count in zip(schema.rulebook.rules, schema.rulebook.broken(codes).sum(axis=0), strict=True):
        if count and rule.text in schema.rules:
            note = f"{source}: {count:,} of the rows break the rule {rule.text!r}. They are used as they are."
            logging.getLogger(__name__).warning(note)


def require_no_repeats(unused_ids: dict[str, Floats], source: str) -> None:
    """Refuse if rows that would count as several patients seem to be one patient's."""
    for name, ids in unused_ids.items():
        if (rows := most_rows(ids)) > 1:
            raise InputError(
                f"{source}: the column {name!r} looks like a patient's id, and one id has {rows:,} rows, "
                f"which would count as {rows:,} patients. {_say_who(name)}"
            )


def _say_who(name: str) -> str:
    return (
        f"Say who a patient is, with `patient_id: {name}` or, if no patient has two rows, "
        "with `each_row_is_a_patient: true`."
    )


def _suspects(sheet: Sheet, schema: Schema, identity: Identity) -> list[str]:
    """The columns that may be ids. One that the schema declares is not, unless its heading is plain."""
    if identity.is_said:
        return []
    declared = set(map(loosely, schema.columns))
    names = named_ids(sheet.names) or filter(None, [maybe_id(sheet.names)])
    return [name for name in names if loosely(name) not in declared or is_sure_id(name)]


def _unused_ids(sheet: Sheet, suspects: dict[str, Cells]) -> dict[str, Floats]:
    named = named_ids(sheet.names)
    return {
        name: read_ids(cells) for name, cells in suspects.items() if name in named or look_like_ids(cells)
    }


def _read_with(
    sheet: Sheet,
    columns: dict[str, Column | Identifier],
    names: list[str],
    needed: list[str],
    tolerance: float | None,
) -> tuple[Rows, dict[str, Cells]]:
    """The rows, and the raw cells of some more columns, in one pass over the file."""
    places, cells = locate(sheet.names, names, "")[0], dict[str, Cells]()

    def read(positions: list[int], required: list[int] | None) -> Body:
        body = sheet.read(sorted({*positions, *places.values()}), required)
        cells.update({name: body.cells[at] for name, at in places.items()})
        return body

    lenient = tolerance is not None
    rows = read_sheet(
        replace(sheet, read=read),
        columns,
        training=True,
        lenient=lenient,
        tolerance=tolerance or 0,
        needed=needed,
    )
    return rows, cells


def _require_drafts_case(schema: Schema, identity: Identity, source: str) -> None:
    """Or the draft would have counted one patient twice, or two as one."""
    if schema.draft and (case := schema.draft.id_case) and identity.id_case not in (None, case):
        raise InputError(
            f"{source}: the schema was drafted with `id_case: {case}`. "
            f"Say the same here, or draft it again with `ppcf init --id-case {identity.id_case}`."
        )


def _require_drafts_id(sheet: Sheet, schema: Schema) -> None:
    if schema.draft and (name := schema.draft.patient_id):
        raise InputError(
            f"{sheet.source}: the schema was drafted with {name!r} as the patient's id, "
            f"but no id is used here. {_say_who(name)}"
        )


def _require_counted_once(sheet: Sheet, schema: Schema, patient_id: str) -> None:
    """For a table with several rows of one patient. A draft by a column that it lacks read another table."""
    if schema.draft is None or loosely(name := schema.draft.patient_id or "") == loosely(patient_id):
        return
    if not name or locate(sheet.names, [name], "")[0]:
        raise InputError(
            f"{sheet.source}: some patients have several rows, which the schema's draft did not join by "
            f"{patient_id!r}. Draft it again with `ppcf init --patient-id {patient_id}`."
        )


def _of_each_patient(id_cells: dict[str, Cells], name: str, identity: Identity) -> Floats:
    """The ids in the column `name`, each once for every patient who has it."""
    ids = {
        key: read_ids(cells, case_matters=identity.id_case == "matters") for key, cells in id_cells.items()
    }
    if not identity.patient_id:
        return ids[name]
    pairs = np.c_[ids[name], ids[identity.patient_id]]
    return np.unique(pairs[~np.isnan(pairs[:, 1])], axis=0)[:, 0]


def require_counted_apart(drafts_ids: Floats, name: str, source: str) -> None:
    """Given each patient's. Of those who share one, another would take the first one's place in the draft."""
    if most_rows(drafts_ids) > 1:
        raise InputError(
            f"{source}: the schema's draft counted several patients as one, by {name!r}. "
            "Draft it again, with another --patient-id or with --each-row-is-a-patient."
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
