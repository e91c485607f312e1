import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

import ppcf_fed
from ppcf_fed import InputError
from ppcf_fed.inference import populations, replicates, reruns
from ppcf_fed.inference.intervals import half_width
from ppcf_fed.provider import Provider
from ppcf_fed.release.frames import to_frame
from ppcf_fed.release.procedure import trained_alike


def summary(rows):
    ill = rows.ill == "yes"
    figures = {"age": rows.age.mean(), "bmi": rows.bmi.mean(), "blank": rows.bmi.isna().mean()}
    return pd.Series(figures | {"ill": ill.mean(), "r": rows.age.corr(rows.bmi), "gap": rows.age.corr(ill)})


def triple(rows):
    scores = pd.DataFrame({"age": rows.age, "bmi": rows.bmi, "heart": rows.ward == "heart"}, dtype=float)
    return ((scores - scores.mean()) / scores.std()).prod(axis=1, skipna=False).mean()


def altered(release, **changes):
    return Provider(replace(release.release, manifest=release.manifest.model_copy(update=changes)))


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(reruns, "federate", None)


def test_intervals_cover_and_are_wider_than_sampling_alone_makes_them(stored, population):
    found, truth = stored[1].interval(summary, level=0.99), summary(population)
    assert list(found) == ["estimate", "low", "high"]
    assert ((found.low < truth) & (truth < found.high)).all()
    sampling = pd.DataFrame(
        summary(population[start : start + 2000]) for start in range(0, 100_000, 2000)
    ).std()
    assert ((found.high - found.estimate) / (2.58 * sampling)).between(0.9, 12).all()
    assert found.low["gap"] > 0


def test_what_is_seldom_measured_varies_among_populations_however_little_the_noise(train, monkeypatch):
    release, random = train(epsilon=50, settings={"synthesizer.find_rules": False}), np.random.default_rng(0)
    schema = release.task.schema
    rows = schema.codes(release.read(release.sample(20_000, seed=0)))

    def spread():
        made_up = (populations.perturbed(release.release, rows, random) for _ in range(30))
        return np.std([triple(to_frame(schema, table)) for table in made_up])

    usual = spread()
    monkeypatch.setattr(populations, "TRIPLE", 0)
    assert usual > 0.02 > 3 * spread()


def test_the_half_width_covers_normal_errors_at_its_level():
    *errors, own = np.random.default_rng(0).normal(size=(13, 40_000))
    for level in (0.5, 0.95):
        assert np.mean(np.abs(own) < half_width(np.array(errors), level)) == pytest.approx(level, abs=0.006)


def test_the_files_give_the_same_intervals_by_the_formula(stored):
    folder, release = stored

    def of(name):
        return summary(pd.read_csv(folder / f"replicates/{name}.csv"))

    errors = pd.DataFrame(of(f"rerun-{n}") - of(f"population-{n}") for n in range(1, 13))
    half = t.ppf(0.975, 12) * (errors**2).mean() ** 0.5
    expected = pd.DataFrame({"estimate": 0, "low": -half, "high": half}).add(of("estimate"), axis=0)
    pd.testing.assert_frame_equal(release.interval(summary), expected, rtol=1e-12)
    assert "'=other" in (folder / "replicates/estimate.csv").read_text()
    assert not (folder / "replicates").stat().st_mode & 0o077  # the release has a noise_seed


def test_a_folder_is_reused_without_the_training_libraries(stored):
    folder, release = stored
    script = (
        "import sys, ppcf_fed\n"
        "release = ppcf_fed.load('release')\n"
        "found = release.interval(lambda rows: (rows.ward == '=other').mean(), replicates='replicates')\n"
        "print(found.high[0], {'torch', 'flwr'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert printed == f"{release.interval(lambda rows: (rows.ward == '=other').mean()).high[0]} set()\n"


def test_a_stored_release_makes_the_same_replicates_again(stored):
    folder, release = stored
    kept = release._intervals._replicates.tables
    for again, table in zip(islice(reruns.tables(ppcf_fed.load(folder).release, 12), 3), kept, strict=False):
        assert (again == table).all()


def test_a_rerun_has_the_settings_and_the_noise_of_the_release(train):
    settings = {
        "privacy.trust": "local",
        "privacy.hospitals_per_patient": 2,
        "classifier.kind": "logistic",
        "classifier.threshold": 0.3,
        "synthesizer.find_rules": False,
    }
    schema = train().manifest.table_schema.model_dump() | {"draft": {"noise_multiplier": 20, "delta": 1e-8}}
    release = train(settings, schema=schema, epsilon=2, delta=1e-5)
    manifest = release.manifest
    with trained_alike(release.release) as keys:
        setup = reruns._setup(manifest, keys)
    cohort = np.zeros((100, 4), np.int64)
    again = reruns.federate(setup, dict.fromkeys(setup.hospitals.names, cohort)).release.manifest
    assert again.procedure == manifest.procedure
    assert manifest.procedure.noise > 2 * 3**0.5 * 2  # for two visits, three hospitals and this ε


def test_the_manifest_has_the_noisy_count_and_the_file_as_many_rows(stored, train):
    folder, release = stored
    counts = {release.manifest.patients, train({"seed": 1}, epsilon=0.5).manifest.patients}
    assert len(counts) == 2
    assert all(abs(count - 2000) < 200 for count in counts)
    assert len(pd.read_csv(folder / "release/synthetic.csv")) == release.manifest.patients


@pytest.mark.parametrize(
    ("statistic", "entries"),
    [
        (lambda rows: rows.age.mean(), [0]),
        (lambda rows: {"age": rows.pop("age").mean()}, ["age"]),
        (lambda rows: np.quantile(rows.age, [0.1, 0.9]), [0, 1]),
        (lambda rows: rows.groupby("ill")[["age"]].mean(), [("no", "age"), ("yes", "age")]),
    ],
)
def test_a_statistic_may_give_any_shape_and_change_its_frame(stored, no_training, statistic, entries):
    found = stored[1].interval(statistic)
    assert list(found.index) == entries
    assert found.notna().all(axis=None)


def test_entries_are_matched_by_name_and_one_that_is_lacking_gets_no_interval(stored, caplog):
    calls = iter(range(25))

    def shares(rows):
        call, found = next(calls), rows.ward.value_counts(normalize=True)
        return found.drop(["lung"] * (call == 4)).sample(frac=1, random_state=call)

    found = stored[1].interval(shares)
    plain = stored[1].interval(lambda rows: (rows.ward == "heart").mean())
    assert found.loc["heart"].tolist() == pytest.approx(plain.iloc[0].tolist())
    assert found.loc["lung"].isna().tolist() == [False, True, True]
    assert "for lung on 1 of 25 tables, the first being the replicate rerun-2" in caplog.text


@pytest.mark.parametrize(
    ("statistic", "level", "message"),
    [
        (lambda rows: rows.agee.mean(), 0.95, "failed on the release's own rows with AttributeError"),
        (lambda rows: rows.age[rows.age > 200].mean(), 0.95, "no finite number on 25 of 25"),
        (lambda rows: np.inf, 0.95, "no finite number"),
        (lambda rows: None, 0.95, "gave NoneType"),
        (lambda rows: rows.ward.mode(), 0.95, "Give a number"),
        ("age", 0.95, "give a function"),
        (len, 95, "Write 0.95"),
    ],
)
def test_a_faulty_statistic_is_named(stored, statistic, level, message):
    with pytest.raises(InputError, match=message):
        stored[1].interval(statistic, level)


def test_a_release_that_cannot_be_run_again_says_why(stored, no_training):
    old = ppcf_fed.load(Path(__file__).parents[1] / "formats/format-1/release")
    procedure = stored[1].manifest.procedure
    named = procedure.model_copy(update={"synthesizer": {"kind": "this"}})
    for release, message in [
        (old, "earlier version"),
        (altered(stored[1], synthesizer="this", procedure=named), "synthesizer 'this' is not installed"),
        (altered(stored[1], procedure=named), "cannot be run here"),
    ]:
        with pytest.raises(InputError, match=message):
            release.interval(len)
    assert "this" not in sys.modules


def test_the_command_writes_a_new_folder_and_touches_no_other(stored, ppcf, tmp_path, monkeypatch):
    folder, release = stored
    before = {path.name: path.read_bytes() for path in (folder / "release").iterdir()}
    monkeypatch.setattr(replicates.Replicates, "of", lambda _: release._intervals._replicates)
    code, printed, _ = ppcf("replicates", folder, "--out", tmp_path / "new")
    assert (code, "NOT PRIVATE" in printed) == (0, True)
    assert (tmp_path / "new/SHA256SUMS").read_text() == (folder / "replicates/SHA256SUMS").read_text()
    for out, message in [(tmp_path, "exists already"), (folder / "release/more", "inside a release")]:
        code, _, said = ppcf("replicates", folder, "--out", out)
        assert (code, message in said) == (2, True)
    assert before == {path.name: path.read_bytes() for path in (folder / "release").iterdir()}


def test_a_changed_folder_or_that_of_another_release_is_refused(stored, tmp_path, no_training):
    folder, release = stored
    with pytest.raises(InputError, match="of another release"):
        altered(release, seed=7).interval(len, replicates=folder / "replicates")
    copy = shutil.copytree(folder / "replicates", tmp_path / "copy")
    shutil.copy(copy / "rerun-1.csv", copy / "population-1.csv")
    with pytest.raises(InputError, match=r"population-1\.csv: it does not match"):
        ppcf_fed.load(folder).interval(len, replicates=copy)
