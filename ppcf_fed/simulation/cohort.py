"""The simulation's patients: which are held out, and which hospital has each of the rest."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from ppcf_fed.data.readers.ids import Identity, words
from ppcf_fed.data.readers.named import Table, as_table
from ppcf_fed.data.readers.patients import (
    TEST_SHARE,
    Patients,
    Site,
    ranks,
    read_patients,
    require_counted_apart,
    require_no_repeats,
    row_hashes,
)
from ppcf_fed.data.readers.tables import locate, open_sheet
from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.simulation.scenario.model import ByColumn, Data, Setup

__all__ = [
    "Cohort",
    "Tables",
    "load_cohort",
    "read_hospitals",
    "read_tables",
    "row_hashes",
    "split_tables",
    "tables_key",
]


@dataclass(frozen=True)
class Tables:
    """The scenario's files, read and checked."""

    train: Patients
    test: Patients | None

    @cached_property
    def digest(self) -> str:
        arrays = [a for part in (self.train, self.test) if part for a in (part.codes, part.homes, part.ids)]
        parts = [None if array is None else sha256(array.tobytes()).hexdigest() for array in arrays]
        return sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Cohort:
    hospitals: dict[str, Visits]
    test: Codes
    test_homes: Ints  # each test row's hospital, by position; -1 where nothing says
    test_patients: Ints  # a number for each test row's patient

    @cached_property
    def pooled(self) -> Codes:
        return Visits.joined(self.hospitals.values()).codes


def load_cohort(scenario: Setup) -> Cohort:
    return split_tables(scenario, read_tables(scenario))


def split_tables(scenario: Setup, tables: Tables) -> Cohort:
    data, names = scenario.data, scenario.hospitals.names
    most = scenario.privacy.hospitals_per_patient
    train, lots = _settle(_at_few_hospitals(tables.train, most), scenario)
    if tables.test is None:
        train, test = train.take(lots >= TEST_SHARE), train.take(lots < TEST_SHARE)
    else:
        test, _ = _settle(_at_few_hospitals(tables.test.without(tables.train), most), scenario)
    if not len(train.codes):
        raise InputError(f"{data.train or 'hospitals.files'}: no rows to train on. Add some.")
    patients = test.leaders if test.ids is None else np.unique_inverse(test.ids).inverse_indices
    return Cohort(_by_hospital(train, names), test.codes, test.homes, patients)


def read_hospitals(
    tables: Mapping[str, Any], data: Data, ids: str | None = None, hospitals_per_patient: int = 1
) -> dict[str, Visits]:
    """Each hospital's patients, from its frame or path, with none held out. `ids` is `hospitals.ids`."""
    sources = [as_table(table, name) for name, table in tables.items()]
    train = _read_training(sources, data, None, ids, hospitals_per_patient)
    _say_left_out(Tables(train, None), data, hospitals_per_patient)
    return _by_hospital(_at_few_hospitals(train, hospitals_per_patient), list(tables))


def _by_hospital(patients: Patients, names: list[str]) -> dict[str, Visits]:
    order = np.argsort(patients.homes, kind="stable")
    parts = np.split(order, np.searchsorted(patients.homes[order], np.arange(1, len(names))))
    return {name: patients.take(rows).visits for name, rows in zip(names, parts, strict=True)}


def tables_key(scenario: Setup) -> str:
    """Equal for scenarios that read the same tables, and ask the same questions of them."""
    hospitals, most = scenario.hospitals, scenario.privacy.hospitals_per_patient
    site = hospitals.split if isinstance(hospitals.split, ByColumn) else None
    return repr((scenario.data, hospitals.files, site, hospitals.ids, most))


def read_tables(scenario: Setup) -> Tables:
    """The scenario's tables, or else the faults of all of them at once."""
    data, hospitals, most = scenario.data, scenario.hospitals, scenario.privacy.hospitals_per_patient
    site = (hospitals.split.column, hospitals.split.names) if isinstance(hospitals.split, ByColumn) else None
    sources: list[Table] = [data.train] if data.train else [*hospitals.exports]
    faults = []
    try:
        train = _read_training(sources, data, site, hospitals.ids, most)
    except InputError as error:
        faults.append(str(error))
    try:
        test = _read_test(data.test, data, site) if data.test else None
    except InputError as error:
        faults.append(str(error))
    if faults:
        raise InputError(*faults)
    if test and hospitals.ids == "own" and (site or hospitals.files):
        test = _with_own_ids(test)
    tables = Tables(train, test)
    _say_left_out(tables, data, most)
    return tables


def _read_training(
    sources: list[Table], data: Data, site: Site | None, ids: str | None, most: int
) -> Patients:
    parts, faults = [], []
    for source in sources:
        try:
            parts.append(_read(source, data, data, site))
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError(*faults)
    if ids != "shared" and (column := parts[0].numbered_by):
        raise InputError(
            f"{sources[0]}: {data.patient_id!r} repeats, but never within one {column!r}. If each hospital "
            "numbers its own patients, replace `patient_id` with `each_row_is_a_patient: true`. "
            "If one id is one patient everywhere, say so with `hospitals.ids: shared`."
        )
    patients = _joined(parts)
    if ids == "own":
        draft = data.table_schema.draft
        if site and patients.ids is not None and draft and draft.patient_id == data.patient_id:
            require_counted_apart(patients.ids.astype(float), str(data.patient_id), str(sources[0]))
        return _with_own_ids(patients) if site or len(parts) > 1 else patients
    require_no_repeats(patients.unused_ids, "hospitals.files")
    if ids is None and (surplus := len(patients.codes) - len(_at_few_hospitals(patients, most).codes)):
        raise InputError(
            f"hospitals.ids: {surplus:,} of {len(patients.codes):,} rows have a {data.patient_id!r} that "
            "other hospitals have too. Say whether that is the same patient, with `hospitals.ids: shared`, "
            "or each hospital numbers its own patients, with `hospitals.ids: own`."
        )
    return patients


def _read(table: Table, data: Data, identity: Identity, site: Site | None) -> Patients:
    return read_patients(table, data.table_schema, identity, data.encoding, data.skip_unknown_outcomes, site)


def _read_test(table: Table, data: Data, site: Site | None) -> Patients:
    """Test patients may come from anywhere, and need no id, unless a rehearsal publishes figures on them."""
    identity: Identity = data
    if data.patient_id:
        names = open_sheet(table, data.table_schema.columns, data.encoding).names
        identity = data if locate(names, [data.patient_id], "")[0] else Identity(each_row_is_a_patient=True)
    if site:
        with suppress(InputError):
            return _read(table, data, identity, site)
    test = _read(table, data, identity, None)
    return replace(test, homes=np.full(len(test.homes), -1))


def _joined(parts: list[Patients]) -> Patients:
    """Each file is a hospital, unless a column says which."""
    ids = [part.ids for part in parts if part.ids is not None]
    unused: dict[str, list[Floats]] = {}
    for part in parts:
        for name, column in part.unused_ids.items():
            alike = next((known for known in unused if words(known) == words(name)), name)
            unused.setdefault(alike, []).append(column)
    return Patients(
        np.concatenate([part.codes for part in parts]),
        np.concatenate([part.homes + position for position, part in enumerate(parts)]),
        np.concatenate(ids) if ids else None,
        sum(part.without_outcome for part in parts),
        sum(part.repeats for part in parts),
        {name: np.concatenate(columns) for name, columns in unused.items()},
    )


def _with_own_ids(patients: Patients) -> Patients:
    """A patient is an id at a hospital. An id from no known hospital then tells nothing."""
    if patients.ids is None or (patients.homes < 0).any():
        return replace(patients, ids=None)
    return replace(patients, ids=row_hashes(patients.homes[:, None], patients.ids))


def _at_few_hospitals(patients: Patients, most: int) -> Patients:
    if patients.ids is None:
        return patients
    firsts, stays = np.unique(patients.leaders, return_inverse=True)
    ids, homes = patients.ids[firsts], patients.homes[firsts]
    return patients.take(ranks(ids, row_hashes(homes[:, None], ids))[stays] < most)


def _say_left_out(tables: Tables, data: Data, most: int) -> None:
    train, test = tables.train, tables.test
    reasons = {
        "whose id or outcome is blank, or whose outcome is not in the schema": train.without_outcome,
        f"beyond a patient's {data.kept_visits} at a hospital": train.repeats,
        "of patients at more hospitals than privacy.hospitals_per_patient": (
            len(train.codes) - len(_at_few_hospitals(train, most).codes)
        ),
        "of data.test, whose patients are also trained on": (
            len(test.codes) - len(test.without(train).codes) if test else 0
        ),
    }
    for reason, rows in reasons.items():
        if rows:
            logging.getLogger(__name__).warning(f"Left out {rows:,} row{'s' * (rows > 1)} {reason}.")


def _settle(patients: Patients, scenario: Setup) -> tuple[Patients, Floats]:
    """The patients at their hospitals, and the lots that decide which are held out."""
    hospitals, (for_test, for_home) = scenario.hospitals, patients.lots(scenario.seed)
    if hospitals.files or isinstance(hospitals.split, ByColumn):
        return patients, for_test
    schema, first = scenario.data.table_schema, patients.codes[patients.leaders]
    outcomes = schema.outcome.classify(first) if schema.target else np.zeros(len(first), np.int64)
    return replace(patients, homes=_deal(for_home, outcomes, scenario)), for_test


def _deal(lots: Floats, outcomes: Ints, scenario: Setup) -> Ints:
    """Each row's hospital. The hospitals' shares come from the seed, never from the data."""
    hospitals, schema = scenario.hospitals, scenario.data.table_schema
    if hospitals.split == "label-skew" and not schema.target:
        raise InputError("hospitals.split: `label-skew` needs a target. Use `iid` or `size-skew`.")
    kinds = len(schema.outcomes) if schema.target else 1
    count, random = len(hospitals.names), np.random.default_rng(scenario.seed)
    shares = np.full((kinds, count), 1 / count)
    if hospitals.split != "iid":
        draws = kinds if hospitals.split == "label-skew" else 1
        shares[:] = random.dirichlet(np.full(count, hospitals.concentration), draws)
    homes = np.empty(len(lots), np.int64)
    for outcome in range(kinds):
        chosen = outcomes == outcome
        homes[chosen] = np.searchsorted(np.cumsum(shares[outcome])[:-1], lots[chosen], side="right")
    return homes
