from collections import Counter

import numpy as np
import pandas as pd
import pytest

from ppcf_fed import InputError
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.scenario import load_scenario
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


def visits(count=300):
    """Patients with one to five rows each, at any site. Only `dose` says whose a row is."""
    ids = np.repeat(np.arange(count), 1 + np.arange(count) % 5)
    return patients(len(ids)).assign(mrn=ids, dose=ids)


def by_patient(tmp_path, frame, split="iid", **settings):
    frame.to_csv(tmp_path / "visits.csv", index=False)
    scenario = scenario_for(tmp_path / "visits.csv", hospitals={"split": split})
    return load_cohort(load_scenario(scenario, [("data.patient_id", "MRN"), *settings.items()]))


@pytest.mark.parametrize("split", ["iid", "label-skew", SITES])
def test_a_patient_has_one_row_whoever_else_is_there(tmp_path, split, caplog):
    frame = visits()
    before = placements(by_patient(tmp_path, frame, split))
    assert sorted(place[3] for place in before.elements()) == list(range(300))
    assert "as each patient counts once" in caplog.text
    fewer = frame[frame.mrn != 4].sample(frac=1, random_state=0)
    fewer["mrn"] = [f"{mrn:05}" if n % 2 else f"{mrn}.0" for n, mrn in enumerate(fewer.mrn)]
    after = placements(by_patient(tmp_path, fewer, split))
    assert ([place[3] for place in before - after], (after - before).total()) == ([4], 0)


def test_a_patient_attends_as_many_hospitals_as_allowed_and_stays_on_one_side(tmp_path):
    split = by_patient(tmp_path, visits(), SITES, privacy={"hospitals_per_patient": 2})
    assert all(len(set(codes[:, 2])) == len(codes) for codes in split.hospitals.values())
    assert np.bincount(split.pooled[:, 2]).max() == 2
    assert not set(split.pooled[:, 2]) & set(split.test[:, 2])


def test_a_test_file_loses_the_patients_who_are_trained_on(tmp_path):
    frame = visits()
    frame[frame.mrn >= 200].to_csv(tmp_path / "test.csv", index=False)
    split = by_patient(tmp_path, frame[frame.mrn < 250], data={"test": tmp_path / "test.csv"})
    assert sorted(split.test[:, 2]) == list(range(250, 300))


def test_a_row_without_an_id_is_a_fault(tmp_path):
    with pytest.raises(InputError, match="line 2, column 'MRN': '' names no patient"):
        by_patient(tmp_path, visits().replace({"mrn": {0: None}}))


def test_unknown_outcomes_are_skipped_only_if_asked(tmp_path):
    frame = patients(100).assign(mrn=range(100))
    frame.loc[:1, "ill"] = [None, "maybe"]
    with pytest.raises(InputError, match="'maybe' is not among"):
        by_patient(tmp_path, frame)
    split = by_patient(tmp_path, frame, data={"skip_unknown_outcomes": True})
    assert len(split.pooled) + len(split.test) == 98
