import io
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import yaml

import ppcf_fed
from ppcf_fed.simulation.scenario import BUNDLED
from tests.support import patients, scenario_for

TEST_ROWS, PATIENT = BUNDLED / "nhanes/test.csv", BUNDLED / "nhanes/patient.csv"


def test_predict_prints_what_python_gives(ppcf, quickstart):
    code, out, _ = ppcf("predict", quickstart.folder / "release", TEST_ROWS)
    assert (code, out.splitlines()[0]) == (0, "row,risk,decision")
    expected = ppcf_fed.load(quickstart.folder).predict(pd.read_csv(TEST_ROWS))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), expected)


def test_explain_speaks_plain_words_or_json(ppcf, quickstart):
    _, words, _ = ppcf("explain", quickstart.folder, PATIENT, "-k", 2)
    assert words.startswith("Patient 0: flagged. The model puts the risk of diabetes at ")
    assert words.count(". If ") == 2
    _, line, _ = ppcf("explain", quickstart.folder, PATIENT, "--json")
    assert set(json.loads(line)) > {"row", "risk", "decision", "reason", "counterfactuals", "factors"}
    assert [json.loads(line)] == [found.as_dict() for found in quickstart.explanations(pd.read_csv(PATIENT))]


def test_sample_gives_new_rows_each_time_unless_seeded(ppcf, quickstart):
    def sample(*options):
        return pd.read_csv(io.StringIO(ppcf("sample", quickstart.folder, "-n", 50, *options)[1]))

    assert not sample().equals(sample())
    pd.testing.assert_frame_equal(sample("--seed", 1), quickstart.sample(50, seed=1), check_dtype=False)
    chosen = sample("--where", "diabetes=YES", "--where", "diet=very good")
    assert chosen[["diabetes", "diet"]].value_counts().to_dict() == {("yes", "very good"): 50}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.train=absent.csv", "absent.csv: No such file"),
        ("privacy.epsilom=1", "Did you mean 'epsilon'?"),
        ("privacy.epsilon=0", "privacy.epsilon: '0' should be greater than 0"),
        ("privacy.epsilon=-1", "greater than 0"),
        ("privacy.epsilon=.nan", "privacy.epsilon"),
        ("data.schema.columns.age.range=[18, 60]", "column 'age'"),
        ("classifier.threshold=15", "a risk between 0 and 1"),
        ("privacy", "KEY=VALUE"),
    ],
)
def test_bad_input_is_named_before_anything_is_spent(ppcf, tmp_path, setting, message):
    patients(50).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(scenario_for("rows.csv")))
    code, out, err = ppcf("run", tmp_path / "run.yaml", "--out", tmp_path / "out", "--set", setting)
    assert (code, out) == (2, "")
    assert message in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("explain", PATIENT, "-k", 0),
        ("explain", PATIENT, "--method", "guess"),
        ("predict", "absent.csv"),
        ("sample", "-n", -1),
        ("sample", "--where", "age=500"),
        ("sample", "--where", "diet=bad"),
    ],
)
def test_a_bad_request_exits_with_2(ppcf, quickstart, arguments):
    code, out, err = ppcf(arguments[0], quickstart.folder, *arguments[1:])
    assert (code, out, len(err.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", "cut short", "damaged"),
        ("manifest.json", "[]", "damaged"),
        ("manifest.json", '{"format_version": 99}', "Upgrade"),
    ],
)
def test_a_damaged_or_newer_release_is_refused(ppcf, quickstart, tmp_path, name, content, message):
    release = shutil.copytree(quickstart.folder / "release", tmp_path / "release")
    (release / name).write_text(content)
    code, _, err = ppcf("predict", release, PATIENT)
    assert code == 2
    assert message in err


def test_help_imports_no_heavy_library():
    script = "import sys, ppcf_fed.cli; print({'numpy', 'pandas', 'torch', 'flwr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
