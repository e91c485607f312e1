"""The simulation's patients: which are held out, and which hospital has each of the rest."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np

from ppcf_fed.data.readers.patients import TEST_SHARE, Patients, Site, ranks, read_patients, row_hashes
from ppcf_fed.data.readers.tables import locate, open_sheet
from ppcf_fed.data.schema import Codes
from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.simulation.scenario.model import ByColumn, Data, Scenario

__all__ = ["Cohort", "Tables", "load_cohort", "read_tables", "row_hashes", "split_tables", "tables_key"]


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
    hospitals: dict[str, Codes]
    test: Codes
    test_homes: Ints  # each test row's hospital, by position; -1 where nothing says

    @cached_property
    def pooled(self) -> Codes:
        return np.concatenate(list(self.hospitals.values()))


def load_cohort(scenario: Scenario) -> Cohort:
    return split_tables(scenario, read_tables(scenario))


def split_tables(scenario: Scenario, tables: Tables) -> Cohort:
    data, names = scenario.data, scenario.hospitals.names
    train, lots = _settle(_at_few_hospitals(tables.train, scenario), scenario)
    if tables.test is None:
        train, test = train.take(lots >= TEST_SHARE), train.take(lots < TEST_SHARE)
    else:
        test, _ = _settle(_at_few_hospitals(tables.test.without(tables.train), scenario), scenario)
    if not len(train.codes):
        raise InputError(f"{data.train or 'hospitals.files'}: no rows to train on. Add some.")
    order = np.argsort(train.homes, kind="stable")
    parts = np.split(train.codes[order], np.searchsorted(train.homes[order], np.arange(1, len(names))))
    return Cohort(dict(zip(names, parts, strict=True)), test.codes, test.homes)


def tables_key(scenario: Scenario) -> str:
    """Equal for scenarios that read the same tables."""
    split = scenario.hospitals.split
    return repr((scenario.data, scenario.hospitals.files, split if isinstance(split, ByColumn) else None))


def read_tables(scenario: Scenario) -> Tables:
    """The scenario's tables, or else the faults of all of them at once."""
    data, split = scenario.data, scenario.hospitals.split
    site = (split.column, split.names) if isinstance(split, ByColumn) else None
    parts, faults, test = [], [], None
    for path in filter(None, scenario.hospitals.files or [data.train]):
        try:
            parts.append(_read(path, data, data.patient_id, site))
        except InputError as error:
            faults.append(str(error))
    try:
        test = _read_test(data.test, data, site) if data.test else None
    except InputError as error:
        faults.append(str(error))
    if faults:
        raise InputError(*faults)
    tables = Tables(_joined(parts), test)
    for note in _left_out(scenario, tables):
        logging.getLogger(__name__).warning(note)
    return tables


def _read(path: Path, data: Data, patient_id: str | None, site: Site | None) -> Patients:
    return read_patients(path, data.table_schema, patient_id, data.encoding, data.skip_unknown_outcomes, site)


def _read_test(path: Path, data: Data, site: Site | None) -> Patients:
    """Test patients may come from anywhere, and need no id, unless a rehearsal publishes figures on them."""
    if patient_id := data.patient_id:
        names = open_sheet(path, data.table_schema.columns, data.encoding).names
        patient_id = patient_id if locate(names, [patient_id], "")[0] else None
    if site:
        with suppress(InputError):
            return _read(path, data, patient_id, site)
    test = _read(path, data, patient_id, None)
    return replace(test, homes=np.full(len(test.homes), -1))


def _joined(parts: list[Patients]) -> Patients:
    """Each file is a hospital, unless a column says which."""
    ids = [part.ids for part in parts if part.ids is not None]
    return Patients(
        np.concatenate([part.codes for part in parts]),
        np.concatenate([part.homes + position for position, part in enumerate(parts)]),
        np.concatenate(ids) if ids else None,
        sum(part.without_outcome for part in parts),
        sum(part.repeats for part in parts),
    )


def _at_few_hospitals(patients: Patients, scenario: Scenario) -> Patients:
    if patients.ids is None:
        return patients
    places = ranks(patients.ids, row_hashes(patients.homes[:, None], patients.ids))
    return patients.take(places < scenario.privacy.hospitals_per_patient)


def _left_out(scenario: Scenario, tables: Tables) -> list[str]:
    train, test = tables.train, tables.test
    reasons = {
        "whose id or outcome is blank, or whose outcome is not in the schema": train.without_outcome,
        "as each patient counts once at a hospital": train.repeats,
        "of patients at more hospitals than privacy.hospitals_per_patient. If each hospital numbers its own "
        "patients, make their ids differ": len(train.codes) - len(_at_few_hospitals(train, scenario).codes),
        "of data.test, whose patients are also trained on": (
            len(test.codes) - len(test.without(train).codes) if test else 0
        ),
    }
    return [f"Left out {n:,} row{'s' * (n > 1)} {reason}." for reason, n in reasons.items() if n]


def _settle(patients: Patients, scenario: Scenario) -> tuple[Patients, Floats]:
    """The patients at their hospitals, and the lots that decide which are held out."""
    hospitals, (for_test, for_home) = scenario.hospitals, patients.lots(scenario.seed)
    if hospitals.files or isinstance(hospitals.split, ByColumn):
        return patients, for_test
    outcomes = patients.codes[:, scenario.data.table_schema.target_index]
    return replace(patients, homes=_deal(for_home, outcomes, scenario)), for_test


def _deal(lots: Floats, outcomes: Ints, scenario: Scenario) -> Ints:
    """Each row's hospital. The hospitals' shares come from the seed, never from the data."""
    hospitals, kinds = scenario.hospitals, len(scenario.data.table_schema.outcomes)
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
