from collections import Counter

import numpy as np
import pandas as pd
import pytest

from ppcf_fed import InputError
from ppcf_fed.scenario import load_scenario
from ppcf_fed.simulation.cohort import load_cohort
from tests.support import SCHEMA, patients, scenario_for

SITES = {"column": "site", "names": ["north", "south", "east"]}


def cohort(table, **sections):
    return load_cohort(load_scenario(scenario_for(table, **sections)))


def placements(cohort):
    groups = {**cohort.hospitals, "test": cohort.test}
    return Counter((name, *row) for name, codes in groups.items() for row in codes.tolist())


@pytest.mark.parametrize("split", ["iid", "label-skew", "size-skew", SITES])
def test_removing_a_patient_moves_nobody_else_even_among_twins(tmp_path, split):
    frame = pd.concat([patients(100)] * 3, ignore_index=True)
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame.drop(7).sample(frac=1, random_state=0).to_csv(tmp_path / "fewer.csv", index=False)
    before, after = (
        placements(cohort(tmp_path / f"{n}.csv", hospitals={"split": split})) for n in ("all", "fewer")
    )
    assert ((before - after).total(), (after - before).total()) == (1, 0)


def test_each_split_has_its_character(table):
    def sizes_and_rates(split):
        parts = cohort(table, hospitals={"split": split}).hospitals.values()
        return np.array([len(p) for p in parts]), np.array([p[:, -1].mean() for p in parts if len(p) > 200])

    (even, rates), (uneven, same_rates), (_, skewed) = map(
        sizes_and_rates, ["iid", "size-skew", "label-skew"]
    )
    assert even == pytest.approx(800, rel=0.1)
    assert uneven.max() > 3 * uneven.min()
    assert max(np.ptp(rates), np.ptp(same_rates)) < 0.1 < np.ptp(skewed)


def test_a_fifth_is_held_out_even_if_all_rows_are_alike(tmp_path):
    pd.concat([patients(1)] * 2000).to_csv(tmp_path / "same.csv", index=False)
    assert len(cohort(tmp_path / "same.csv").test) == pytest.approx(400, rel=0.15)


def test_a_file_each_is_the_same_as_a_column(table, tmp_path):
    for site, rows in pd.read_csv(table).groupby("site"):
        rows.to_csv(tmp_path / f"{site}.csv", index=False)
    files = [tmp_path / f"{site}.csv" for site in SITES["names"]]
    from_files = load_cohort(load_scenario({"data": {"schema": SCHEMA}, "hospitals": {"files": files}}))
    assert placements(from_files) == placements(cohort(table, hospitals={"split": SITES}))


def test_hospitals_names_are_never_read_from_the_data(table):
    with pytest.raises(InputError, match="names"):
        cohort(table, hospitals={"split": {"column": "site"}})
    with pytest.raises(InputError, match="column 'site': 'east'"):
        cohort(table, hospitals={"split": {"column": "site", "names": ["north", "south"]}})


def test_the_column_that_names_the_hospital_may_be_in_the_schema_too(table):
    schema = SCHEMA | {"columns": SCHEMA["columns"] | {"site": {"categories": SITES["names"]}}}
    split = cohort(table, schema=schema, hospitals={"split": SITES})
    assert [set(codes[:, -1]) for codes in split.hospitals.values()] == [{0}, {1}, {2}]
