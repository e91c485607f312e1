"""`ppcf init` gives a scenario that runs, and nothing in it tells of one patient."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import ppcf_fed
from ppcf_fed import InputError
from ppcf_fed.data.drafting import headings, survey
from ppcf_fed.data.drafting.draft import init
from ppcf_fed.privacy import noise
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.scenario import load_scenario, load_variants
from tests.drafting.conftest import every_kind, seeded_generator
from tests.support import files, independent_epsilon, patients

SECRETS = ["Zebra", "987654", "Eve Smith"]


def export(size=4000):
    """As a hospital system would give it, with one patient who stands out in every way."""
    frame, random = patients(size, base_rate=-4), np.random.default_rng(1)
    frame.insert(0, "Patient ID", [f"P{n:05}" for n in range(size)])
    frame["name"] = [f"Person {n}" for n in range(size)]
    frame["letter"] = [f"Seen in room {n}" for n in range(size)]
    frame["born"] = [
        f"{day}/{day % 12 + 1}/{2020 - age}"
        for day, age in zip(random.integers(1, 29, size), frame.age, strict=True)
    ]
    frame["pain"] = random.choice(["None", "=severe()", "N/A"], size)
    frame["flag"] = (random.random(size) < 0.01).astype(float)
    frame.loc[0, ["smoking", "dose", "name", "born"]] = ["Zebra", 987654, "Eve Smith", "1/1/1871"]
    frame.loc[1:2, "ill"] = ["Zebra", None]
    return frame


def drafted(folder, frame, target="ill", **options):
    frame.to_csv(folder / "table.csv", index=False)
    return yaml.safe_load(init(folder / "table.csv", target, **options))["data"]


def test_the_draft_runs_as_it_stands_and_its_cost_is_on_the_ledger(tmp_path, ppcf):
    export().to_csv(table := tmp_path / "table.csv", index=False, sep=";", decimal=",")
    draft, out = tmp_path / "draft.yaml", tmp_path / "run"
    assert ppcf("init", table, "--target", "ILL", "--out", draft)[:2] == (0, "")
    assert "drafting the schema" in ppcf("check", draft)[1]
    run = ppcf_fed.run(draft, out, {"privacy.noise_seed": 0, "synthesizer.rows": 2000}, progress=False)
    assert run.metrics["classifier"]["auc"] > run.metrics["without_noise"]["auc"] - 0.05 > 0.7
    assert len(run.predict(table)) == 4000
    export(3).to_csv(tmp_path / "few.csv")
    code, explained, _ = ppcf("explain", out, tmp_path / "few.csv")
    assert (code, explained.count("Patient "), explained.count("'987654' is far outside")) == (2, 3, 1)

    release = files(out / "release")
    published = draft.read_text().replace(str(tmp_path), "") + release["synthetic.csv"].decode()
    published += json.dumps(json.loads(release["manifest.json"])["schema"])
    assert not [secret for secret in SECRETS if secret in published]
    assert ",'=severe()" in release["synthetic.csv"].decode()
    ledger = json.loads(release["ledger.json"])
    entries, *others = ledger["hospitals"].values()
    assert [each[0]["purpose"] for each in (entries, *others)] == ["drafting the schema"] * 5
    assert 0.98 < independent_epsilon(entries, ledger["delta"] - entries[0]["threshold_delta"]) <= 1


def test_what_a_draft_finds(tmp_path):
    data = drafted(tmp_path, export())
    columns = data["schema"]["columns"]
    assert (data["patient_id"], data["schema"]["positive"]) == ("Patient ID", "yes")
    assert list(columns) == ["site", "age", "bmi", "dose", "smoking", "ill", "born", "pain", "flag"]
    assert columns["smoking"]["categories"] == ["never", "former", "current", "other"]
    assert columns["pain"]["categories"] == ["=severe()", "None", "other"]
    assert columns["flag"]["categories"] == ["0", "1", "other"]
    assert [columns[name]["decimals"] for name in ("age", "bmi")] == [0, 1]
    assert columns["born"]["date"] == "year"
    assert columns["age"]["mutable"] is False
    for name, (low, high) in {
        "age": (20, 89),
        "bmi": (20, 45),
        "dose": (0, 899),
        "born": (1935, 2000),
    }.items():
        assert columns[name]["range"][0] <= low < high <= columns[name]["range"][1] <= 6 * high


def leaks(tmp_path, frame, runs):
    frame.to_csv(tmp_path / "table.csv", index=False)
    found = 0
    for _ in range(runs):
        columns = yaml.safe_load(init(tmp_path / "table.csv", "ill"))["data"]["schema"]["columns"]
        ranges = columns["dose"].get("range", [0, 0])[1], columns["born"]["range"][0]
        found += "Zebra" in str(columns) or ranges[0] > 100_000 or ranges[1] < 1895
    return found


def test_one_patient_shows_in_no_draft_however_many_rows_they_have(tmp_path):
    frame = export(1500).drop(columns=["letter", "pain", "flag", "site"])
    assert leaks(tmp_path, pd.concat([frame, frame.iloc[[0] * 500]]), runs=60) == 0


def test_that_check_catches_rows_that_are_not_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(survey.Survey, "keep_one_row_each", lambda *_: None)
    frame = export(1500)
    assert leaks(tmp_path, pd.concat([frame, frame.iloc[[0] * 500]]), runs=1) == 1


def counted(tmp_path, frame, monkeypatch, options, replies=None):
    """Each question's exact counts and cost. Given `replies`, the draft asks the same questions again."""
    asked, sound, again = [], survey.Survey._noisy, iter(replies or ())

    def spy(self, counts, texts, cost, *threshold):
        reply = sound(self, counts, texts, cost, *threshold)
        asked.append((dict(enumerate(counts)) | texts, cost, reply))
        return next(again, reply)

    with monkeypatch.context() as patch:
        patch.setattr(survey.Survey, "_noisy", spy)
        return drafted(tmp_path, frame, **options)["schema"], asked


@pytest.mark.parametrize(("table", "patient"), [("export", 0), ("export", 5), ("every kind", 3)])
def test_a_patient_moves_one_count_of_each_question_and_the_record_covers_them_all(
    tmp_path, monkeypatch, table, patient
):
    frame, options = (export(1500), {}) if table == "export" else (every_kind(2000), {"epsilon": 8})
    schema, asked = counted(tmp_path, frame, monkeypatch, options)
    same, fewer = counted(tmp_path, frame.drop(patient), monkeypatch, options, [reply for *_, reply in asked])
    same["draft"]["id"] = schema["draft"]["id"]
    assert same == schema  # so the schema follows from the noisy replies alone
    for (before, *_), (after, *_) in zip(asked, fewer, strict=True):
        uncounted = survey.FEWEST - 1  # that such a text is shown at all is what δ covers
        assert sum(abs(count - after.get(key, uncounted)) for key, count in before.items()) <= 1
        assert after.keys() <= before.keys()
    spent = sum(cost for _, cost, _ in asked)
    assert spent <= schema["draft"]["noise_multiplier"] ** -2 < 1.001 * spent
    errors = [(n - exact[at]) * math.sqrt(cost) for exact, cost, r in asked for at, n in enumerate(r.counts)]
    assert np.std(errors) == pytest.approx(1, abs=0.12)


def test_the_threshold_fails_as_seldom_as_the_record_says():
    texts = [f"kind {n}" for n in range(20_000)]
    cells = survey.Cells(texts, np.repeat(np.arange(len(texts)), survey.FEWEST))
    shown = len(survey.Survey({"a": cells, "b": cells}, ".", delta=0.02).values("a", cost=0.01).texts)
    assert stats.binomtest(shown, len(texts), 0.01 * survey.MAIN_LIST).pvalue > 1e-4


def test_the_draft_does_not_depend_on_the_files_form(tmp_path, monkeypatch):
    monkeypatch.setattr(noise, "secure_generator", lambda: seeded_generator("same"))
    frame = export(1500).drop(columns="letter").replace("=severe()", "severe")
    expected = drafted(tmp_path, frame)["schema"]
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    text = frame[::-1].to_csv(index=False, sep=";", decimal=",", na_rep="?", lineterminator="\r\n")
    (tmp_path / "a.csv").write_bytes(f"\ufeffill\r\n\r\n{text};;\r\n".encode())
    for name in "a.parquet", "a.xlsx", "a.csv":
        assert yaml.safe_load(init(tmp_path / name, "ill"))["data"]["schema"] == expected


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [(0, 1, "1"), ("No", "Yes", "Yes"), (1, 2, "other"), ("well", "ill", "other")],
)
def test_an_outcome_too_rare_to_read_is_still_learned(tmp_path, common, rare, positive):
    patients(1000).assign(ill=[rare] * 20 + [common] * 980).to_csv(tmp_path / "a.csv", index=False)
    init(tmp_path / "a.csv", "ill", tmp_path / "a.yaml")
    scenario = load_scenario(tmp_path / "a.yaml")
    schema, cohort = scenario.data.table_schema, load_cohort(scenario)
    assert (schema.positive, schema.labels(np.r_[cohort.pooled, cohort.test]).sum()) == (positive, 20)


def test_a_first_column_of_codes_is_the_patients_id_whatever_its_heading(tmp_path, caplog):
    frame = export(2000).rename(columns={"Patient ID": "Fallnummer"})
    assert drafted(tmp_path, frame)["patient_id"] == "Fallnummer"
    assert not caplog.text
    assert "patient_id" not in drafted(tmp_path, frame.iloc[:, 1:])
    assert "Found no patient id" in caplog.text


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["encounter_id", "patient_nbr", "admission_type_id"], "patient_nbr"),
        (["id", "PatientID"], "PatientID"),
        (["hospital_id", "age", "ID"], "ID"),
        (["visit_id", "age"], None),
        (["hospital_id", "thyroid", "paid", "patient_age"], None),
    ],
)
def test_the_patients_id_by_its_heading(names, expected):
    assert headings.patient_id(names) == expected


def test_odd_headings_and_categories_stay_text(tmp_path):
    odd = ["a: b # c", "no", "1e3", "two\nlines", "[x]", "null", "\x1b[2Jgone"]
    frame = patients(3000)[["ill"]].assign(**dict.fromkeys(odd, ["null: ~ #", '"a", b}'] * 1500))
    frame.to_csv(tmp_path / "a b#.csv", index=False)
    assert "\x1b" not in init(tmp_path / "a b#.csv", "ill", tmp_path / "a.yaml")
    schema = load_scenario(tmp_path / "a.yaml").data.table_schema
    assert schema.names == ["ill", "a: b # c", "no", "1e3", "two lines", "[x]", "null"]
    assert schema.columns["no"].categories == ('"a", b}', "null: ~ #", "other")


@pytest.mark.parametrize(
    ("size", "target", "options", "message"),
    [
        (2000, "il", {}, "there is no column 'il'. Did you mean 'ill'?"),
        (2000, "bmi", {"positive": "30"}, "too few patients share an outcome"),
        (2000, "bmi", {"wanted": "30:20"}, "runs backwards"),
        (2000, "ill", {"time": "smoking", "horizon": 3}, "no numbers were found"),
        (20, "ill", {"time": "age"}, "needs --horizon"),
        (20, None, {"positive": "yes"}, "--target"),
        (0, "ill", {}, "too few patients"),
        (20, "ill", {}, "too few patients"),
        (20, "ill", {"epsilon": -1}, "privacy.epsilon"),
        (20, "ill", {"patient_id": "ill"}, "cannot be both"),
        (20, "ill", {"columns": ["agee"]}, "Did you mean 'age'"),
    ],
)
def test_what_cannot_be_drafted(tmp_path, size, target, options, message):
    with pytest.raises(InputError) as caught:
        drafted(tmp_path, patients(size), target, out=tmp_path / "a.yaml", **options)
    assert message in str(caught.value)
    assert not (tmp_path / "a.yaml").exists()


def test_a_draft_is_not_overwritten_and_no_run_escapes_its_cost(tmp_path):
    patients(2000).assign(bed=np.arange(2000) // 2).to_csv(tmp_path / "a.csv", index=False)
    init(tmp_path / "a.csv", "ill", draft := tmp_path / "a.yaml", columns=["age", "smoking"])
    with pytest.raises(InputError, match="exists already"):
        init(tmp_path / "a.csv", "ill", draft)
    assert len(load_variants(draft, [("sweep.privacy.epsilon", [0.6, 1, 4])])) == 3
    for setting in ("sweep.privacy.epsilon", [1, 0.2]), ("privacy.delta", 1e-8):
        with pytest.raises(InputError, match="drafting the schema spent ε"):
            load_variants(draft, [setting])
    with pytest.raises(InputError, match="--patient-id bed"):
        load_cohort(load_scenario(draft, [("data.patient_id", "bed")]))


def test_what_may_be_thousands_is_drafted_only_where_other_numbers_settle_it(tmp_path):
    amounts = np.random.default_rng(0).integers(200, 3000, 3000)
    frame = patients(3000)[["ill"]].assign(
        cost=[f"{n:,}" for n in amounts], level=[f"{n / 1000:g}".replace(".", ",") for n in amounts]
    )
    frame.to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    text = init(tmp_path / "a.tsv", "ill")
    cost, level = (yaml.safe_load(text)["data"]["schema"]["columns"][name] for name in ("cost", "level"))
    assert (cost["decimal_mark"], level["decimal_mark"]) == (".", ",")
    assert 3 <= level["range"][1] < 100 < 3000 <= cost["range"][1]
    dotted = frame.assign(cost=[f"{n + 1000:,}".replace(",", ".") for n in amounts])
    dotted.to_csv(tmp_path / "a.csv", sep=";", index=False)
    assert "Left out 'cost': its numbers, such as 1.234" in init(tmp_path / "a.csv", "ill")


def test_many_rare_outcomes_are_kept_as_other(tmp_path):
    frame = patients(3000).assign(ill=["no", "yes", "no", "no"] * 600 + [f"kind {n}" for n in range(600)])
    schema = drafted(tmp_path, frame)["schema"]
    assert schema["columns"]["ill"] == {"categories": ["no", "other", "yes"], "other": "other"}
    assert schema["positive"] == "yes"


def test_no_advice_leads_to_unknown_or_back_to_never(tmp_path):
    frame = patients(3000).rename(columns={"smoking": "habit"})
    unknown = frame.replace({"habit": {"current": "Unknown", "never": "no"}})
    habit = drafted(tmp_path, unknown, mutable=["habit"])["schema"]["columns"]["habit"]
    assert "Unknown" in habit["categories"]
    assert habit["transitions"] == {"former": ["no"], "no": ["former"]}
    moves = drafted(tmp_path, frame, mutable=["habit"])["schema"]["columns"]["habit"]["transitions"]
    assert moves == {"current": ["former"], "former": ["current"], "never": ["current", "former"]}


@pytest.mark.parametrize("save", ["to_csv", "to_excel"])
def test_a_patients_row_is_never_taken_for_the_header(tmp_path, save):
    path = tmp_path / ("a.csv" if save == "to_csv" else "a.xlsx")
    getattr(patients(1000), save)(path)
    with pytest.raises(InputError, match=r"there is no column 'never'\. Name a column of its header"):
        init(path, "never")
    getattr(patients(1000), save)(path, header=False)
    with pytest.raises(InputError, match="looks like a patient's row"):
        init(path, patients(1000).ill[0])


def test_a_cell_that_names_the_target_does_not_move_the_header(tmp_path):
    patients(2000).assign(history=["pain, ill, cough", *[""] * 1999]).to_csv(tmp_path / "a.csv", sep=";")
    assert "smoking" in yaml.safe_load(init(tmp_path / "a.csv", "ill"))["data"]["schema"]["columns"]


def test_ids_are_found_behind_row_numbers_and_among_columns_that_are_not_chosen(tmp_path):
    frame = export(2000).rename(columns={"Patient ID": "Fallnummer"})
    assert drafted(tmp_path, frame, columns=["age"])["patient_id"] == "Fallnummer"
    assert drafted(tmp_path, frame.reset_index())["patient_id"] == "Fallnummer"
    padded = frame.assign(Fallnummer=[f"{n:06}" for n in range(2000)])
    assert drafted(tmp_path, padded)["patient_id"] == "Fallnummer"
    assert "patient_id" not in drafted(tmp_path, frame.rename(columns={"Fallnummer": "ICD10"}))


@pytest.mark.parametrize("counted_by", ["", "id"])
def test_a_draft_that_counted_visits_is_refused_for_patients(tmp_path, counted_by):
    frame = patients(2000).assign(id=range(2000), who=[0] * 500 + list(range(1, 1501)))
    frame.loc[1:499, "ill"] = None  # the draft counted these visits, though no run would
    frame.to_csv(tmp_path / "a.csv", index=False)
    init(tmp_path / "a.csv", "ill", draft := tmp_path / "a.yaml", patient_id=counted_by, columns=["age"])
    with pytest.raises(InputError, match="--patient-id who"):
        load_cohort(load_scenario(draft, [("data.patient_id", "who")]))


def test_another_hospital_may_head_its_ids_otherwise(tmp_path):
    patients(2000).assign(mrn=range(2000)).to_csv(tmp_path / "a.csv")
    init(tmp_path / "a.csv", "ill", draft := tmp_path / "a.yaml")
    patients(2000).assign(who=np.arange(2000) // 2).to_csv(tmp_path / "a.csv")
    cohort = load_cohort(load_scenario(draft, [("data.patient_id", "who")]))
    assert sum(len(v.counts) for v in cohort.hospitals.values()) + len(set(cohort.test_patients)) == 1000


def test_a_patient_with_an_id_at_each_hospital_pays_for_the_draft_at_each(tmp_path):
    patients(2000).assign(mrn=range(2000)).to_csv(tmp_path / "a.csv")
    init(tmp_path / "a.csv", "ill", draft := tmp_path / "a.yaml", epsilon=0.5)
    limit = load_scenario(draft, [("privacy.epsilon", 1), ("privacy.hospitals_per_patient", 2)]).limit
    assert limit.published([])[0].noise_multiplier == limit.draft.noise_multiplier / 2


def test_stray_cells_do_not_stop_a_draft_from_running(tmp_path):
    frame = export(2000).astype({"bmi": object})
    frame.loc[10:12, "bmi"], frame.loc[13, "born"] = ["12 kg", "<5", "#DIV/0!"], "00/00/0000"
    frame.loc[14:15, "Patient ID"], frame.loc[16, "smoking"] = None, "nevr"
    frame.to_csv(tmp_path / "a.csv", index=False)
    init(tmp_path / "a.csv", "ill", tmp_path / "a.yaml")
    cohort = load_cohort(load_scenario(tmp_path / "a.yaml"))
    assert len(cohort.pooled) + len(cohort.test) == 2000 - 2 - 2  # with no id, and with no outcome


def test_the_positive_outcome_is_neither_unknown_nor_a_slip(tmp_path):
    frame = patients(3000).assign(ill=["home", "home", "home", "rehab", "rehab", "Unknown"] * 500)
    schema = drafted(tmp_path, frame)["schema"]
    assert (schema["positive"], schema["columns"]["ill"]) == ("rehab", {"categories": ["home", "rehab"]})
    with pytest.raises(InputError, match="Did you mean 'rehab'"):
        drafted(tmp_path, frame, positive="rehba")


def test_a_range_crosses_zero_where_a_small_table_does(tmp_path):
    frame = patients(600)[["ill"]].assign(
        **{f"excess {n}": np.random.default_rng(n).normal(-1, 4, 600).round(1) for n in range(12)}
    )
    columns = drafted(tmp_path, frame)["schema"]["columns"].values()
    highs = [keys["range"][1] for keys in columns if "range" in keys and keys["range"][0] < 0]
    assert len(highs) > 5
    assert np.mean(np.greater(highs, 0)) > 0.8


def test_no_advice_changes_a_diagnosis_code(tmp_path):
    columns = drafted(tmp_path, patients(2000).rename(columns={"smoking": "Main ICD10"}))["schema"]["columns"]
    assert columns["Main ICD10"]["mutable"] is False
