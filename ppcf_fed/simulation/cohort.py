"""The simulation's patients: which are held out, and which hospital has each of the rest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.util import hash_array

from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.inputs.tables import read_csv
from ppcf_fed.scenario import ByColumn, Scenario
from ppcf_fed.schema import Category, Codes, Column, Rows

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Cohort:
    hospitals: dict[str, Codes]
    test: Codes
    examples: Rows | None  # the scenario's own patients to explain, without the target

    @property
    def pooled(self) -> Codes:
        return np.concatenate(list(self.hospitals.values()))


def load_cohort(scenario: Scenario) -> Cohort:
    """Read and check every file of the scenario, and report all of their faults at once."""
    data, hospitals, schema = scenario.data, scenario.hospitals, scenario.data.table_schema
    names = hospitals.names
    faults = []

    def read(path: Path | None, columns: dict[str, Column]) -> Rows:
        try:
            if path is not None:
                if len(rows := read_csv(path, columns)) or path in (hospitals.files or ()):
                    return rows
                faults.append(f"{path}: no rows under the header. Add some.")
        except InputError as error:
            faults.append(str(error))
        return np.empty((0, len(columns)))

    columns = dict(schema.columns)
    if isinstance(hospitals.split, ByColumn):
        # Under another key, because the same column may also be in the schema.
        columns[f" {hospitals.split.column}"] = Category.model_construct(categories=tuple(names))
    tables = [read(path, columns) for path in hospitals.files or [data.train]]
    test = schema.codes(read(data.test, schema.columns))
    examples = read(data.examples, schema.predictor_columns)
    if faults:
        raise InputError(*faults)

    rows = np.concatenate(tables)
    codes = schema.codes(rows)
    if hospitals.files:
        homes = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    elif isinstance(hospitals.split, ByColumn):
        homes = rows[:, -1].astype(np.int64)
    else:
        homes = np.zeros(len(rows), np.int64)
    for_test, for_home = _lots(np.c_[codes, homes], scenario.seed)
    if not hospitals.files and not isinstance(hospitals.split, ByColumn):
        homes = _deal(for_home, codes[:, schema.target_index], scenario)
    if data.test is None:
        held_out = for_test < TEST_SHARE
        test, codes, homes = codes[held_out], codes[~held_out], homes[~held_out]
    order = np.argsort(homes, kind="stable")
    parts = np.split(codes[order], np.searchsorted(homes[order], np.arange(1, len(names))))
    return Cohort(dict(zip(names, parts, strict=True)), test, examples if data.examples else None)


def _lots(codes: Codes, seed: int) -> tuple[Floats, Floats]:
    """Two even draws for each row, from a hash of that row alone. A shuffle would let one move the rest.

    Identical rows are told apart by their number among their twins, so that they can part ways.
    Removing one of them then removes only the last of those draws.
    """
    hashes = hash_array(np.full(len(codes), seed, np.uint64))
    for column in codes.T:
        hashes = hash_array(hashes + column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15))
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
