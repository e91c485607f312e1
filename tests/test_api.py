"""The library: frames in, a release out."""

import errno
import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import ppcf_fed
from tests.support import SCHEMA, patients

QUICK = {"synthesizer.discriminators": "wide", "synthesizer.rows": 500}
CODED = SCHEMA | {
    "positive": 1,
    "columns": SCHEMA["columns"]
    | {
        "ill": {"categories": [0, 1]},
        "insured": {"categories": ["no", "yes"]},
        "ward": {"categories": ["1", "2"]},
        "grade": {"categories": [1, 2, 3], "missing": True},
    },
}


def coded(count, seed=0):
    table, random = patients(count, seed).drop(columns="site"), np.random.default_rng(seed)
    return table.assign(
        smoking=pd.Categorical(table.smoking, ["never", "former", "current"]),
        ill=(table.ill == "yes").astype(int),
        insured=random.random(count) < 0.7,
        ward=random.choice(["1", "2"], count),
        grade=pd.array(random.choice([1, 2, 3, None], count), "Int64"),
    )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    table, empty = coded(4000), tmp_path_factory.mktemp("empty")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(empty)
        patch.setattr(tempfile, "mkdtemp", None)
        release = ppcf_fed.fit(
            {"north": table[:2500], "south": table[2500:]}, CODED, epsilon=2, settings=QUICK
        )
    assert not list(empty.iterdir())
    return release, table


def test_a_pickled_release_holds_no_category_of_the_frame():
    table = patients(300)[["age", "smoking", "ill"]]
    table.loc[0, "smoking"] = "one patient's words"
    columns = {name: SCHEMA["columns"][name] for name in table}
    columns["smoking"] = {"categories": ["never", "other"], "other": "other"}
    release = ppcf_fed.fit(
        table.astype({"smoking": "category"}), SCHEMA | {"columns": columns}, settings=QUICK
    )
    assert b"one patient's words" not in pickle.dumps(release)


def test_samples_have_the_types_of_the_frame_and_a_stored_release_those_of_pandas(fitted, tmp_path):
    release, table = fitted
    assert release.sample(200).dtypes.to_dict() == table.dtypes.to_dict()
    release.save(tmp_path / "release")
    stored = ppcf_fed.load(tmp_path)
    assert (
        stored.sample(500).dtypes.to_dict()
        == pd.read_csv(tmp_path / "release/synthetic.csv").dtypes.to_dict()
    )
    assert stored.id == release.id
    assert stored.predict(release.sample(50, seed=0)).equals(release.predict(stored.sample(50, seed=0)))


def test_scikit_learn_takes_the_chances_as_they_are(fitted):
    release, test = fitted[0], coded(1000, seed=1)
    chances = release.predict_proba(test)
    assert release.classes_.tolist() == [0, 1]
    assert chances[:, 1] == pytest.approx(release.predict(test).risk)
    assert log_loss(test.ill, chances, labels=release.classes_) < 0.5


def test_evaluate_gives_the_figures_of_a_run(quickstart):
    tables = [f"{ppcf_fed.simulation.scenario.BUNDLED}/nhanes/{part}.csv" for part in ("train", "test")]
    figures = ppcf_fed.evaluate(quickstart, *tables, without_noise=False)
    assert "without_noise" not in figures
    assert figures["classifier"] == quickstart.metrics["classifier"]
    assert figures["synthetic"]["tvd2"] == quickstart.metrics["synthetic"]["tvd2"]


def test_the_promise_names_the_row_until_the_user_says_who_a_patient_is(fitted):
    table = patients(300).assign(mrn=range(300))
    assert fitted[0].manifest.unit == "row"
    assert ppcf_fed.fit(table, SCHEMA, settings=QUICK | {"data.patient_id": "mrn"}).manifest.unit == "patient"
    with pytest.raises(ppcf_fed.InputError, match="mrn"):
        ppcf_fed.fit(table.assign(mrn=table.mrn // 2), SCHEMA)


def test_saving_replaces_nothing_and_a_full_disk_is_named(fitted, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ppcf_fed.InputError, match="exists already"):
        fitted[0].save(tmp_path)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("ppcf_fed.release.writing.write_csv", full)
    with pytest.raises(OSError, match=f"No space.*{tmp_path / 'release'}"):
        fitted[0].save(tmp_path / "release")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hospitals": {}}, "at least one table"),
        ({"hospitals": {"north": [1, 2]}}, "expected a pandas DataFrame"),
        ({"epsilon": 0}, "privacy.epsilon"),
        ({"epsilon": 1, "settings": {"privacy.epsilon": 2}}, "also given by an argument"),
        ({"settings": {"privacy.turst": "local"}}, "Did you mean 'trust'"),
        ({"settings": {"runtime": "flower"}}, "ppcf_fed.run"),
        ({"synthesizer": 3}, "a class with a `fit`"),
    ],
)
def test_a_fault_of_the_arguments_is_named(arguments, message):
    with pytest.raises(ppcf_fed.InputError, match=message):
        ppcf_fed.fit(**{"hospitals": patients(20), "schema": SCHEMA} | arguments)
