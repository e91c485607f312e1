"""What a draft makes of columns as they are really exported, and who it takes for a patient."""

import inspect

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

from ppcf_fed import InputError
from ppcf_fed.data.drafting import numbers
from ppcf_fed.data.drafting.draft import init
from ppcf_fed.data.drafting.kinds import KINDS, Kind
from ppcf_fed.data.drafting.survey import Noisy, Survey
from ppcf_fed.simulation.checking import check
from ppcf_fed.simulation.cohort import read_tables
from ppcf_fed.simulation.scenario import load_scenario
from tests.drafting.conftest import every_kind
from tests.support import patients


def read_back(frame, **options):
    """The drafted schema, and the frame's values as a run would train on them."""
    scenario = load_scenario(yaml.safe_load(init(frame, "ill", **options)), [("data.train", frame)])
    schema = scenario.data.table_schema
    return schema, pd.DataFrame(schema.rows(read_tables(scenario).train.codes), columns=schema.names)


def test_each_kind_of_column_keeps_its_values():
    frame = every_kind(6000)
    schema, read = read_back(frame, epsilon=2)
    columns = schema.columns
    assert not read.isna().any().any()
    assert (read.weight == frame.weight.str[:-3].astype(float)).mean() > 0.99
    assert (read.saturation == frame.saturation.str[:-1].astype(float)).all()
    assert (read.cells == frame.cells.str.replace(",", "").astype(float)).all()
    assert ((read.marker < 3) == (frame.marker == "<3")).all()
    assert columns["dose"].listed == (2.5, 5, 10, 25)
    assert [name for name, spec in columns.items() if getattr(spec, "listed", None)] == ["dose"]
    assert read.bill.mean() > 0.88 * frame.bill.mean()
    assert columns["bill"].plausible[1] > frame.bill.max()
    assert columns["BMI"].formula == "weight / (height / 100) ** 2"

    codes = np.array(columns["diag_1"].categories)[read.diag_1.astype(int)]
    assert {"250.80", "V58", "038"} < set(codes)
    assert all(whole.startswith(code.rstrip("*")) for whole, code in zip(frame.diag_1, codes, strict=True))
    came, left = (pd.to_datetime(frame[name], dayfirst=True) for name in ("came", "left"))
    assert (read.days_came_to_left == (left - came).dt.days).all()


def test_a_date_of_birth_gives_an_age_and_one_of_death_gives_nothing():
    frame = patients(3000)
    born = pd.Timestamp("2020-03-01") - pd.to_timedelta(365.25 * frame.age, "D")
    dates = {"birth date": born.dt.date, "seen": "2020-03-20", "death": ["2021-01-02", "2020-06-07"] * 1500}
    schema, read = read_back(frame[["ill"]].assign(**dates))
    assert schema.names == ["ill", *dates, "age_at_seen"]
    assert (read.age_at_seen == frame.age).all()


def test_that_table_is_asked_every_question(monkeypatch):
    """So the test of sensitivity, which drafts such tables too, covers a new one or this fails."""
    asked, sound = set(), Survey._noisy

    def spy(*arguments):
        asked.update(frame.function for frame in inspect.stack(0)[:3])
        return sound(*arguments)

    monkeypatch.setattr(Survey, "_noisy", spy)
    init(every_kind(2000), "ill", epsilon=8)
    init(patients(2000).assign(mrn=range(2000)), "ill")
    methods = inspect.getmembers(Survey, inspect.isfunction)
    assert {n for n, f in methods if n[0] != "_" and "cost" in inspect.signature(f).parameters} <= asked


def test_heaps_and_counts_are_not_taken_for_a_few_values():
    random, size = np.random.default_rng(0), 6000
    frame = patients(size)[["ill", "dose"]].assign(
        hours=np.where(
            random.random(size) < 0.85, random.choice([20, 40], size), random.integers(1, 70, size)
        ),
        visits=random.poisson(1.2, size),
        bmi=random.normal(27, 4, size).round(1),
        weight=random.normal(80, 9, size).round(),
        height=random.normal(170, 9, size).round(),
    )
    schema, _ = read_back(frame)
    assert not [name for name, spec in schema.predictor_columns.items() if spec.listed or spec.formula]
    assert not schema.columns["weight"].mutable  # the index would stand still


def test_a_draft_sees_later_visits_and_leaves_room_for_those_who_return_most():
    counts = np.random.default_rng(0).geometric(0.6, 6_000)
    frame = patients(counts.sum())[["ill", "age"]].assign(mrn=np.arange(6_000).repeat(counts))
    frame["earlier"] = frame.groupby("mrn").cumcount()
    frame["kind"] = np.where(frame.earlier > 0, "again", "new")
    schema, read = read_back(frame)
    assert "again" in schema.columns["kind"].categories
    assert len(read) == len(frame)
    assert schema.columns["earlier"].range[1] >= np.quantile(frame.earlier, 0.99)
    schema, read = read_back(frame, visits="first")
    assert "again" not in schema.columns["kind"].categories
    assert len(read) == 6_000


def test_labels_that_begin_with_a_number_stay_categories():
    kinds = {"stage": ["1A", "2B", "3A"], "grade": ["9th", "10th", "11th"], "a1c": [">7", ">8", "Norm"]}
    schema, _ = read_back(
        patients(3000)[["ill"]].assign(**{name: cells * 1000 for name, cells in kinds.items()})
    )
    assert all(set(schema.columns[name].categories) == {*cells, "other"} for name, cells in kinds.items())


def test_the_log_normal_is_found_from_its_bins():
    edges = numbers.edges(0)[numbers.edges(0) > 0][:22]
    counts = 1000 * np.diff(stats.lognorm(1.2, scale=np.exp(6)).cdf(edges))
    mean, spread, expected = numbers.log_normal(counts, edges)
    assert (mean, spread) == pytest.approx((6, 1.2), abs=0.06)
    assert expected == pytest.approx(counts, abs=12)


def test_the_terminal_says_what_was_left_out_and_why(tmp_path, ppcf):
    frame = patients(3000).assign(
        surname="Smith",
        letter=[f"Seen in room {n}" for n in range(3000)],
        empty=None,
    )
    frame["mass"] = [f"{n % 997} {unit}" for n, unit in enumerate(["kg", "lb"] * 1500)]
    frame.to_csv(tmp_path / "a.csv", index=False)
    said = ppcf(
        "init", tmp_path / "a.csv", "--target", "ill", "--mutable", "dose=up", "--out", tmp_path / "b"
    )[2]
    assert "Left out 'surname': its heading is that of a name" in said
    assert "Left out 'letter': too few of its texts are shared" in said
    assert "Left out 'empty': nearly always blank" in said
    assert "Left out 'mass': its numbers have several units" in said
    assert "Advice may change: bmi (down), dose (up), smoking." in said


def test_help_has_no_escapes(ppcf):
    assert "  [required]" in ppcf("init", "--help")[1]


def scans():
    frame = patients(2000)
    frame.loc[:299, "smoking"] = "Zebra"
    return pd.concat(
        [pd.DataFrame({"study_id": range(2000), "patient_id": [0] * 300 + [*range(1, 1701)]}), frame], axis=1
    )


def test_the_surest_id_is_the_patients():
    text = init(scans(), "ill")
    assert yaml.safe_load(text)["data"]["patient_id"] == "patient_id"
    assert "Zebra" not in text
    assert "hold for each patient" in " ".join(check(yaml.safe_load(text), {"data.train": scans()}).split())


def test_no_draft_goes_on_while_another_id_repeats():
    frame = scans().rename(columns={"study_id": "mrn", "patient_id": "subject"})
    with pytest.raises(InputError, match=r"'subject' looks like a patient's id, .* 300 patients"):
        init(frame, "ill")
    assert "Zebra" not in init(frame, "ill", patient_id="subject")
    by_row = yaml.safe_load(init(frame, "ill", each_row_is_a_patient=True))
    assert "hold for each row" in " ".join(check(by_row, {"data.train": frame}).split())


def test_codes_too_few_to_be_found_privately_are_asked_about():
    frame = patients(900)
    frame.insert(0, "Fall", [f"K{n // 2:04}" for n in range(900)])
    with pytest.raises(InputError, match="--patient-id Fall, or --each-row-is-a-patient"):
        init(frame, "ill")


def test_one_table_of_hospitals_that_each_number_from_one_is_asked_about():
    frame = patients(3000)
    frame["mrn"] = frame.groupby("site").cumcount()
    with pytest.raises(InputError, match="'mrn' repeats, but never within one 'site'"):
        init(frame, "ill")
    draft = yaml.safe_load(init(frame, "ill", patient_id="mrn"))
    with pytest.raises(InputError, match=r"hospitals\.ids: shared"):
        check(draft, {"data.train": frame})
    assert check(draft, {"data.train": frame, "hospitals.ids": "shared"}).startswith("No faults")


def test_noise_gives_a_count_no_decimals():
    counts = np.zeros(KINDS)
    counts[[Kind.ZERO, Kind.WHOLE, Kind.WHOLE + 1]] = 9000, 700, 450
    assert numbers.places(Noisy(counts, {}, sigma=100)) == 0
    counts[Kind.WHOLE] = 50
    assert numbers.places(Noisy(counts, {}, sigma=100)) == 1
