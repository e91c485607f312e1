"""The simulation's patients: which are held out, and which hospital has each of the rest."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array

from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.inputs.tables import read_table
from ppcf_fed.scenario import ByColumn, Scenario
from ppcf_fed.schema import Category, Codes, Column, Rows

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Tables:
    """The scenario's files, read and checked. With a split by a column, that column comes last."""

    train: list[Rows]
    test: Rows | None

    @cached_property
    def digest(self) -> str:
        parts = [
            None if rows is None else sha256(rows.tobytes()).hexdigest() for rows in (*self.train, self.test)
        ]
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
    codes, homes, lots = _settle(tables.train, scenario)
    if tables.test is None:
        held_out = lots < TEST_SHARE
        test, test_homes, codes, homes = codes[held_out], homes[held_out], codes[~held_out], homes[~held_out]
    else:
        test, test_homes, _ = _settle([tables.test], scenario)
        if scenario.hospitals.files:
            test_homes[:] = -1
    if not len(codes):
        raise InputError(f"{data.train or 'hospitals.files'}: no rows to train on. Add some.")
    order = np.argsort(homes, kind="stable")
    parts = np.split(codes[order], np.searchsorted(homes[order], np.arange(1, len(names))))
    return Cohort(dict(zip(names, parts, strict=True)), test, test_homes)


def read_tables(scenario: Scenario) -> Tables:
    """The scenario's tables, or else the faults of all of them at once."""
    data, split, schema = scenario.data, scenario.hospitals.split, scenario.data.table_schema
    faults = []

    def read(path: Path | None, columns: dict[str, Column]) -> Rows | None:
        try:
            return None if path is None else read_table(path, columns)
        except InputError as error:
            faults.append(str(error))
            return None

    with_site = dict(schema.columns)
    if isinstance(split, ByColumn):
        # The space keeps it apart from the same column in the schema.
        with_site[f" {split.column}"] = Category.model_construct(categories=split.names)
    tables = [read(path, with_site) for path in scenario.hospitals.files or [data.train]]
    test = read(data.test, schema.columns)
    if data.test and isinstance(split, ByColumn):
        with suppress(InputError):  # test patients may come from anywhere
            test = read_table(data.test, with_site)
    if faults:
        raise InputError(*faults)
    return Tables([table for table in tables if table is not None], test)


def _settle(tables: list[Rows], scenario: Scenario) -> tuple[Codes, Ints, Floats]:
    """The rows' codes, their hospitals, and the lots that decide which are held out."""
    schema, hospitals = scenario.data.table_schema, scenario.hospitals
    rows = np.concatenate(tables)
    codes = schema.codes(rows)
    homes = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    if isinstance(hospitals.split, ByColumn):
        has_site = rows.shape[1] > codes.shape[1]
        homes = rows[:, -1].astype(np.int64) if has_site else np.full(len(rows), -1)
    for_test, for_home = _lots(np.c_[codes, homes], scenario.seed)
    if not hospitals.files and not isinstance(hospitals.split, ByColumn):
        homes = _deal(for_home, codes[:, schema.target_index], scenario)
    return codes, homes, for_test


def row_hashes(codes: Codes, seed: int) -> NDArray[np.uint64]:
    hashes = hash_array(np.full(len(codes), seed, np.uint64))
    for column in codes.T:
        hashes = hash_array(hashes + column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15))
    return hashes


def _lots(codes: Codes, seed: int) -> tuple[Floats, Floats]:
    """Two even draws for each row, from a hash of that row alone. A shuffle would let one move the rest.

    Identical rows are told apart by their number among their twins, so that they can part ways.
    Removing one of them then removes only the last of those draws.
    """
    hashes = row_hashes(codes, seed)
    twins = pd.Series(hashes).groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
    hashes = hash_array(hashes + twins)
    return (hashes >> 32) / 2**32, (hashes & 0xFFFFFFFF) / 2**32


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
