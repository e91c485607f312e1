"""The attacks against a model that the user trained, which no ε covers."""

import numpy as np
import pytest
import yaml
from skl2onnx import to_onnx
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

import ppcf_fed
from ppcf_fed import InputError
from tests.support import SCHEMA, patients

pytestmark = pytest.mark.usefixtures("hasty_server")

COLUMNS = ["age", "dose"]
NUMBERS = SCHEMA | {"columns": {name: SCHEMA["columns"][name] for name in (*COLUMNS, "ill")}}
TRAIN, TEST = (
    patients(600, seed).assign(dose=np.random.default_rng(seed + 9).integers(5000, size=600))
    for seed in (1, 2)
)
QUICK = {"synthesizer.discriminators": "wide", "hospitals.count": 2}
MEMBERSHIP = {"membership": {"shadows": 2, "k": 1, "variants": ["shadow", "likelihood"]}}


def memorising(rows):
    return ExtraTreesClassifier(10, random_state=0).fit(rows[COLUMNS], rows.ill)


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "risk.onnx").write_bytes(
        to_onnx(memorising(TRAIN), TRAIN[COLUMNS][:1].to_numpy(np.float32)).SerializeToString()
    )
    for name, rows in (("train", TRAIN), ("test", TEST)):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    keys = {
        "data": {"train": "train.csv", "test": "test.csv", "schema": NUMBERS, "each_row_is_a_patient": True},
        "explanations": {"model": "risk.onnx", "threshold": 0.3},
        "attacks": MEMBERSHIP | {"extraction": {"queries": 25, "variants": "labels"}},
    }
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    return tmp_path / "own.yaml"


@pytest.mark.parametrize("over", ["process", "http"])
def test_a_scenario_attacks_an_onnx_file_and_claims_no_limit_for_it(scenario, tmp_path, over):
    run = ppcf_fed.run(scenario, tmp_path / "out", QUICK | {"attacks.over": over})
    found = run.metrics["attacks"]["membership"]
    assert found["auc"] > 0.65
    assert (found["limit_auc"], found["limit_roc"], found["beats_limit"]) == (None, [], None)
    flagged = (memorising(TRAIN).predict_proba(TRAIN[COLUMNS])[:, 1] >= 0.3).mean()
    assert run.metrics["attacks"]["extraction"]["guessing"] == pytest.approx(1 - flagged, abs=0.01)
    assert run.manifest.private
    for told in (" ".join(str(run).split()), (run.folder / "report.html").read_text()):
        assert "PATIENTS GOT OUT" in told
        assert "your own, risk.onnx. The promise covers the synthetic rows and not that model" in told
        assert "ledger allows" not in told
        assert "A copy of a private model" not in told


def test_a_file_that_is_no_model_is_refused_before_training(scenario, tmp_path):
    (tmp_path / "risk.onnx").write_text("not a model")
    with pytest.raises(InputError, match="not an ONNX model"):
        ppcf_fed.run(scenario, tmp_path / "out", QUICK)
    assert not list(tmp_path.glob("out/**/manifest.json"))
    (tmp_path / "risk.onnx").unlink()
    with pytest.raises(InputError, match="there is no file"):
        ppcf_fed.check(scenario)


def test_from_python_a_model_that_memorises_leaks_and_a_plain_one_does_not():
    release = ppcf_fed.fit(TRAIN, NUMBERS, settings=QUICK | {"privacy.noise_seed": 0})

    def attacked(target):
        return ppcf_fed.attack(target, TRAIN, TEST, MEMBERSHIP, QUICK | {"privacy.noise_seed": 0})

    leaky = attacked(ppcf_fed.Explainer(memorising(TRAIN), release, 0.3))
    assert leaky["membership"]["leaked"]
    assert str(leaky).startswith("PATIENTS GOT OUT.\nThe model was your own.")
    plain = attacked(ppcf_fed.Explainer(LogisticRegression().fit(TRAIN[COLUMNS], TRAIN.ill), release, 0.3))
    assert (plain["membership"]["leaked"], plain["membership"]["limit_auc"]) == (False, None)
    assert plain.verdict.headline == "No patient got out, beyond what chance allows."
    assert attacked(release)["membership"]["limit_auc"] == pytest.approx(0.5665, abs=0.001)
