"""A hospital adapts a release to its own patients."""

import json

import numpy as np
import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed import InputError
from ppcf_fed.deployment import hospital
from ppcf_fed.serving.hosting import serve
from ppcf_fed.simulation.scenario.loading import BUNDLED
from tests.deployment.consortia import edit
from tests.support import files


def unlike(release, part, seed):
    """Patients at twice the odds, among whom men are at far more risk than the release says."""
    table = pd.read_csv(BUNDLED / f"nhanes/{part}.csv")
    risks = release.predict(table).risk
    log_odds = np.log(risks / (1 - risks)) + 0.7 + 1.5 * ((table.sex == "Male") - 0.5)
    return table.assign(
        diabetes=np.where(np.random.default_rng(seed).logistic(size=len(table)) < log_odds, "yes", "no")
    )


def log_loss(release, table):
    return -np.log(release.predict_proba(table)[np.arange(len(table)), 1 * (table.diabetes == "yes")]).mean()


@pytest.fixture(scope="module")
def own(quickstart):
    return unlike(quickstart, "train", 0)[:1500]


@pytest.fixture(scope="module")
def ours(quickstart, own):
    return ppcf_fed.adapt(quickstart, own)


def test_an_unlike_hospital_gains_on_other_patients_of_its_own(quickstart, ours):
    test = unlike(quickstart, "test", 1)
    gain = log_loss(quickstart, test) - log_loss(ours, test)
    assert gain > 0.04
    assert ours.figures["released"]["log_loss"] - ours.figures["adapted"]["log_loss"] == pytest.approx(
        gain, abs=0.03
    )
    assert ours.predict(test).risk.mean() == pytest.approx((test.diabetes == "yes").mean(), abs=0.03)
    assert ours.explain(test[:20]).counterfactuals.map(len).sum()


def test_a_small_hospital_like_the_others_loses_next_to_nothing(quickstart):
    train, test = (pd.read_csv(BUNDLED / f"nhanes/{part}.csv") for part in ("train", "test"))
    losses = [
        log_loss(ppcf_fed.adapt(quickstart, train[start : start + 100]), test) for start in range(0, 500, 100)
    ]
    assert np.mean(losses) < log_loss(quickstart, test) + 0.01


def test_a_known_direction_of_risk_outlasts_patients_who_speak_against_it(quickstart, own):
    against = ppcf_fed.adapt(quickstart, own.assign(diabetes=np.where(own.bmi < 26, "yes", "no")))
    risks = against.predict(own.iloc[[0] * 40].assign(bmi=range(15, 55))).risk
    assert (np.diff(risks) > -1e-12).all()


def test_an_adapted_release_never_passes_for_a_private_one(quickstart, own, tmp_path):
    manifest = quickstart.manifest.model_copy(update={"private": True})
    private = type(quickstart.release)(manifest, quickstart.release.model, quickstart.release.records)
    ppcf_fed.adapt(ppcf_fed.provider.Provider(private), own).save(tmp_path / "ours")
    stored, opened = files(tmp_path / "ours"), ppcf_fed.load(tmp_path / "ours")
    for name in ("manifest.json", "ledger.json"):
        assert (json.loads(stored[name])["private"], json.loads(stored[name])["epsilon"]) == (False, None)
    assert stored["summary.txt"].startswith(b"NOT PRIVATE: this model was adapted")
    assert "ε" not in stored["summary.txt"].decode()
    assert not any(
        path.stat().st_mode & 0o077 for path in [tmp_path / "ours", *(tmp_path / "ours").iterdir()]
    )
    with pytest.raises(InputError, match="not private"):
        serve(opened, "127.0.0.1", 0)
    for again in (lambda: opened.interval(len), lambda: ppcf_fed.attack(opened, own, own)):
        with pytest.raises(InputError, match="adapted"):
            again()


def test_the_command_reads_a_hospitals_folder_through_its_mapping_and_spends_nothing(
    quickstart, own, ours, ppcf, tmp_path
):
    own.rename(columns={"bmi": "KMI"}).to_csv(tmp_path / "own.csv", index=False)
    hospital.create(
        home := tmp_path / "home", hospital.first_terms("north", tmp_path / "own.csv", 1, 1, None)
    )
    edit(home / "hospital.yaml", columns={"bmi": {"from": "KMI"}})
    before = files(home)
    code, printed, _ = ppcf("adapt", quickstart.folder, home, "--out", tmp_path / "ours")
    assert (code, files(home)) == (0, before)
    assert printed.startswith(str(ours))
    assert ppcf_fed.load(tmp_path / "ours").id == ours.id


def test_too_few_patients_are_refused(quickstart, own):
    with pytest.raises(InputError, match="20 or more"):
        ppcf_fed.adapt(quickstart, own[:60].assign(mrn=np.arange(60) // 4), patient_id="mrn")
