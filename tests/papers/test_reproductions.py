import json
import re

import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed import InputError
from ppcf_fed.papers.thesis import published
from ppcf_fed.simulation.cohort import load_cohort
from ppcf_fed.simulation.scenario import BUNDLED
from ppcf_fed.simulation.scenario.papers import load_paper

KAGGLE = """id,gender,age,hypertension,heart_disease,ever_married,work_type,Residence_type,avg_glucose_level,\
bmi,smoking_status,stroke
1,Male,1.32,0,0,No,children,Urban,95.12,N/A,Unknown,0
2,Other,67,0,1,Yes,Self-employed,Rural,228.69,36.6,formerly smoked,1
"""


def written(out):
    assert {path.name for path in out.iterdir()} == {".ppcf", "metrics.json", "report.html"}
    metrics, page = json.loads((out / "metrics.json").read_text()), (out / "report.html").read_text("utf-8")
    assert metrics["private"] is False and "Not private" in page and "quick trial" in page
    assert not re.search(r"https?://|<script|\bnan\b|None", page)
    return metrics, page


def test_the_quick_thesis_runs_on_the_bundled_table(ppcf, tmp_path):
    code, output, _ = ppcf("run", "thesis", "--out", tmp_path, "--set", "quick=true")
    metrics, page = written(tmp_path)
    assert code == 0 and "NOT PRIVATE" in output and "nhanes table stands in" in page
    by_noise = [gan for gan in metrics["gans"] if gan["kind"] == "DP-CTGAN"]
    assert [gan["thesis_epsilon"] for gan in by_noise] == pytest.approx(
        published.EPSILONS, rel=0.003, abs=0.015
    )
    assert all(gan["epsilon"] < gan["thesis_epsilon"] for gan in by_noise)
    assert [way["copied"] > 0.9 for way in metrics["classifiers"].values()] == [True, False, False]
    assert len(metrics["extraction"]) == 6 and len(metrics["explanations"]) == 7
    assert all(at["found"] > 0 for at in metrics["explanations"]["Our default, ε = 1"]["utility"])


def test_the_quick_poster_runs_on_a_given_table(tmp_path):
    table = tmp_path / "<i>.csv"
    table.write_bytes((BUNDLED / "nhanes/train.csv").read_bytes())
    settings = {"quick": True, "data.train": table, "data.schema": BUNDLED / "nhanes/columns.yaml"}
    run = ppcf_fed.run("poster", tmp_path / "out", settings, progress=False)
    metrics, page = written(run.folder)
    assert "stands in" not in page and "&lt;i&gt;.csv" in page
    assert "not comparable" in page and "Published for Adult, clamped" in page and "94.5%" in page
    assert all(curve[-1]["rows"]["mean"] > 0.6 for curve in metrics["fidelity"].values())
    copies = [at["copy"] for at in metrics["theorems"] if at["copy"]]
    assert any(copy["over_bound"] for copy in copies)
    assert not any(copy["over_bound_with_gap"] for copy in copies)


def test_kaggles_file_is_read_as_it_comes(tmp_path):
    (table := tmp_path / "stroke.csv").write_text(KAGGLE)
    scenario = load_paper("thesis", [("data.train", table), ("data.test", table)]).scenario
    assert sorted(scenario.data.table_schema.labels(load_cohort(scenario).pooled)) == [False, True]


def test_quick_lowers_only_the_amounts_that_are_not_set():
    paper = load_paper("thesis", [("quick", "true"), ("epochs", "100")])
    assert (paper.epochs, paper.gan_epochs, load_paper("thesis").gan_epochs) == (100, 2, 1_000)
    assert load_paper("quickstart") is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paper": "thessis"}, "thesis"),
        ({"gan_epoch": 5}, "gan_epochs"),
        ({"epochs": 0}, "epochs"),
        ({"sweep.seed": [0, 1]}, "cannot be swept"),
        ({"data.test": "test.csv"}, "needs data.train"),
        ({"data.train": BUNDLED / "nhanes/train.csv"}, "stroke"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        ppcf_fed.run("thesis", tmp_path / "out", settings)
    assert not (tmp_path / "out").exists()


def test_too_few_patients_are_refused(tmp_path):
    pd.read_csv(BUNDLED / "nhanes/train.csv").head(40).to_csv(table := tmp_path / "few.csv", index=False)
    with pytest.raises(InputError, match="larger table"):
        ppcf_fed.run(
            "poster", tmp_path, {"data.train": table, "data.schema": BUNDLED / "nhanes/columns.yaml"}
        )


def test_a_release_is_not_replaced(quickstart):
    with pytest.raises(InputError, match="another folder"):
        ppcf_fed.run("poster", quickstart.folder)
    assert (quickstart.folder / "release/manifest.json").exists()
