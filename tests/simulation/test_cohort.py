from collections import Counter

import numpy as np
import pandas as pd
import pytest
import yaml

from ppcf_fed import InputError, init
from ppcf_fed.simulation.cohort import load_cohort, read_hospitals
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.simulation.scenario.model import Data
from tests.support import SCHEMA, patients, scenario_for

SITES = {"column": "site", "names": ["north", "south", "east"]}


def cohort(table, **sections):
    return load_cohort(load_scenario(scenario_for("", **sections), [("data.train", table)]))


def placements(cohort):
    groups = {name: visits.codes for name, visits in cohort.hospitals.items()} | {"test": cohort.test}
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
        parts = [visits.codes for visits in cohort(table, hospitals={"split": split}).hospitals.values()]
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_hospitals_names_may_come_from_a_file(table, tmp_path, encoding):
    (names := tmp_path / "names.txt").write_text('north \r\n\r\n"south"\neast', encoding)
    listed = cohort(table, hospitals={"split": SITES | {"names": names}})
    assert placements(listed) == placements(cohort(table, hospitals={"split": SITES}))
    names.write_text("north\n\nso\auth", encoding)
    with pytest.raises(InputError, match=r"names.txt, line 3"):
        cohort(table, hospitals={"split": SITES | {"names": names}})


def test_the_column_that_names_the_hospital_may_be_in_the_schema_too(table):
    schema = SCHEMA | {"columns": SCHEMA["columns"] | {"site": {"categories": SITES["names"]}}}
    split = cohort(table, schema=schema, hospitals={"split": SITES})
    assert [set(visits.codes[:, -1]) for visits in split.hospitals.values()] == [{0}, {1}, {2}]


def visits(count=300):
    """Patients with one to five rows each, at any site. Only `dose` says whose a row is."""
    ids = np.repeat(np.arange(count), 1 + np.arange(count) % 5)
    return patients(len(ids)).assign(mrn=ids, dose=ids)


def by_patient(tmp_path, frame, split="iid", **settings):
    frame.to_csv(tmp_path / "visits.csv", index=False)
    scenario = scenario_for(tmp_path / "visits.csv", hospitals={"split": split, "ids": "shared"})
    return load_cohort(load_scenario(scenario, [("data.patient_id", "MRN"), *settings.items()]))


@pytest.mark.parametrize("split", ["iid", "label-skew", SITES])
def test_a_patient_is_in_one_place_whoever_else_is_there(tmp_path, split):
    frame = visits()
    before = placements(by_patient(tmp_path, frame, split))
    assert sorted(patient for patient, _ in {(place[3], place[0]) for place in before}) == list(range(300))
    assert before.total() == len(frame) or split == SITES
    fewer = frame[frame.mrn != 4].sample(frac=1, random_state=0)
    fewer["mrn"] = [f"{mrn:05}" if n % 2 else f"{mrn}.0" for n, mrn in enumerate(fewer.mrn)]
    after = placements(by_patient(tmp_path, fewer, split))
    assert ({place[3] for place in before - after}, (after - before).total()) == ({4}, 0)


@pytest.mark.parametrize("which", ["first", "last"])
def test_the_first_or_last_visit_is_that_in_the_table(tmp_path, which, caplog):
    frame = visits().sample(frac=1, random_state=0)
    kept = by_patient(tmp_path, frame, data={"visits": which})
    assert placements(kept) == placements(by_patient(tmp_path, frame.drop_duplicates("mrn", keep=which)))
    assert f"600 rows beyond a patient's {which} visit" in caplog.text


def test_a_patient_keeps_a_hundred_visits_at_most(caplog):
    (north,) = hospitals({"north": patients(151).assign(mrn=[1] * 150 + [2])}, patient_id="mrn").values()
    assert north.counts.tolist() == [100, 1]
    assert "50 rows beyond a patient's 100 visits" in caplog.text


def test_a_patient_attends_as_many_hospitals_as_allowed_and_stays_on_one_side(tmp_path):
    split = by_patient(tmp_path, visits(), SITES, privacy={"hospitals_per_patient": 2})
    stays = [set(one.codes[:, 2]) for visits in split.hospitals.values() for one in visits.apart()]
    assert max(map(len, stays)) == 1
    assert max(Counter(stay.pop() for stay in stays).values()) == 2
    assert not set(split.pooled[:, 2]) & set(split.test[:, 2])


def test_a_test_file_loses_the_patients_who_are_trained_on(tmp_path):
    frame = visits()
    frame[frame.mrn >= 200].to_csv(tmp_path / "test.csv", index=False)
    split = by_patient(tmp_path, frame[frame.mrn < 250], data={"test": tmp_path / "test.csv"})
    assert sorted(split.test[:, 2]) == frame.mrn[frame.mrn >= 250].tolist()
    assert len(set(zip(split.test[:, 2], split.test_patients, strict=True))) == 50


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


def hospitals(tables, ids=None, most=1, schema=SCHEMA, **keys):
    return read_hospitals(tables, Data(schema=schema, **keys), ids, most)


def sizes(tables, *args, **keys):
    return [len(visits.counts) for visits in hospitals(tables, *args, **keys).values()]


@pytest.mark.parametrize("heading", ["patient_id", "PatientNr", "MRN", "subject_id", "record_id", "id"])
def test_nothing_goes_on_while_an_unused_id_repeats(heading):
    frame = patients(60).assign(study_id=range(60), **{heading: [99] * 30 + list(range(30))})
    with pytest.raises(InputError, match=f"north: the column '{heading}' .* one id has 30 rows"):
        hospitals({"north": frame})
    assert sizes({"north": frame}, patient_id=heading) == [31]
    assert sizes({"north": frame}, each_row_is_a_patient=True) == [60]
    assert sizes({"north": frame[30:]}) == [30]


def test_an_id_is_known_by_its_cells_or_as_a_frames_index():
    frame = patients(1200)
    frame.insert(0, "Fall", [f"K{n // 2:05}" for n in range(1200)])
    for table in (frame, frame.set_index("Fall")):
        with pytest.raises(InputError, match="'Fall' looks like a patient's id"):
            hospitals({"north": table})


def test_blank_ids_are_no_repeats():
    assert sizes({"north": patients(4).assign(mrn=[None, None, "a", "b"])}) == [4]


def test_a_drafts_id_must_be_used():
    schema = SCHEMA | {"draft": {"noise_multiplier": 20, "delta": 1e-8, "patient_id": "key"}}
    with pytest.raises(InputError, match="drafted with 'key' as the patient's id"):
        hospitals({"north": patients(9)}, schema=schema)
    assert sizes({"north": patients(9)}, schema=schema, each_row_is_a_patient=True) == [9]


@pytest.mark.parametrize("who", [{"each_row_is_a_patient": True}, {"patient_id": "mrn"}], ids=str)
def test_a_draft_that_took_several_patients_for_one_is_refused(who):
    """Without the first of them another took their place, which is more than its noise allows for."""
    schema = SCHEMA | {"draft": {"noise_multiplier": 20, "delta": 1e-8, "patient_id": "key"}}
    with pytest.raises(InputError, match="counted several patients as one"):
        hospitals({"north": patients(4).assign(mrn=range(4), key=[1, 1, 2, 3])}, schema=schema, **who)
    assert sizes({"north": patients(4).assign(mrn=range(4), key=range(4))}, schema=schema, **who) == [4]


@pytest.mark.parametrize(("drafted", "edited"), [("matters", "ignored"), ("ignored", "matters")])
def test_so_is_one_that_read_the_case_of_ids_otherwise(drafted, edited):
    frame = patients(3_000).assign(mrn=["a1", "A1", *map(str, range(2_998))])
    text = init(frame, "ill", patient_id="mrn", id_case=drafted, columns=["smoking"], epsilon=10)
    who = {"schema": SCHEMA | {"draft": yaml.safe_load(text)["data"]["schema"]["draft"]}, "patient_id": "mrn"}
    assert sizes({"north": frame}, id_case=drafted, **who) == [2_999 + (drafted == "matters")]
    with pytest.raises(InputError, match=f"drafted with `id_case: {drafted}`"):
        hospitals({"north": frame}, id_case=edited, **who)


def test_so_is_one_that_joined_the_ids_of_hospitals_that_number_their_own_patients():
    schema = SCHEMA | {"draft": {"noise_multiplier": 20, "delta": 1e-8, "patient_id": "mrn"}}
    frame = patients(6).assign(site=SITES["names"] * 2, mrn=[1, 1, 1, 2, 2, 2])
    data = {"schema": schema, "patient_id": "mrn", "train": frame}
    with pytest.raises(InputError, match="counted several patients as one"):
        load_cohort(load_scenario({"data": data, "hospitals": {"split": SITES, "ids": "own"}}))


def test_hospitals_that_number_their_own_patients_are_asked_and_lose_nobody():
    tables = {name: patients(300)[n::3].assign(mrn=range(100)) for n, name in enumerate("abc")}
    with pytest.raises(InputError, match="looks like a patient's id"):
        hospitals(tables)
    with pytest.raises(InputError, match=r"200 of 300 rows .* `hospitals.ids: own`"):
        hospitals(tables, patient_id="mrn")
    assert sizes(tables, "own", patient_id="mrn") == [100, 100, 100]
    assert sizes(tables | {"a": tables["a"][1:]}, "own", patient_id="mrn") == [99, 100, 100]
    assert sum(sizes(tables, "shared", patient_id="mrn")) == 100
    assert sum(sizes(tables, "shared", 2, patient_id="mrn")) == 200


def test_long_ids_match_however_they_are_stored(tmp_path):
    frame = patients(50).assign(mrn=12_345_678_000 + 100 * np.arange(50))
    frame.astype({"mrn": float}).to_parquet(tmp_path / "floats.parquet")
    frame.to_csv(tmp_path / "digits.csv", index=False)
    tables = {
        "a": tmp_path / "floats.parquet",
        "b": tmp_path / "digits.csv",
        "c": frame.astype({"mrn": float}),
    }
    assert sum(sizes(tables, "shared", patient_id="mrn")) == 50
    with pytest.raises(InputError, match="lost its last digits"):
        hospitals({"a": frame.assign(mrn="1.23457E+11")}, patient_id="mrn")


def test_ids_that_differ_by_case_are_asked_about():
    tables = {"north": patients(4).assign(mrn=["aB3", "Ab3", " aB3", "c"])}
    with pytest.raises(InputError, match="'aB3' and 'Ab3' differ only by case"):
        hospitals(tables, patient_id="mrn")
    assert sizes(tables, patient_id="mrn", id_case="matters") == [3]
    assert sizes(tables, patient_id="mrn", id_case="ignored") == [2]


def test_a_padded_id_is_the_same_patient_also_where_case_matters():
    tables = {"north": patients(4).assign(mrn=["7", " 7", "7 ", "'7"])}
    assert sizes(tables, patient_id="mrn", id_case="matters") == [1]


def test_frames_give_the_same_cohort_as_files(table):
    frame = pd.read_csv(table)
    assert placements(cohort(frame)) == placements(cohort(table))
    files = {name: frame[frame.site == name] for name in SITES["names"]}
    from_frames = load_cohort(load_scenario({"data": {"schema": SCHEMA}, "hospitals": {"files": files}}))
    assert placements(from_frames) == placements(cohort(table, hospitals={"split": SITES}))
    with pytest.raises(InputError, match=r"data\.train, row 0, column 'ill'"):
        cohort(frame.assign(ill="maybe"))
