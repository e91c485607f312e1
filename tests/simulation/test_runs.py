import html
import json
import re

import pandas as pd
import pytest

import ppcf_fed
import ppcf_server.protocol
from ppcf_fed.simulation.scenario import BUNDLED
from tests.support import SCHEMA, files, independent_epsilon, patients, scenario_for


@pytest.mark.parametrize(
    ("trust", "ledgers", "members"),
    [("secure", 3, 3), ("local", 3, 1), ("central", 1, 1), ("alone", 1, 1), ("none", 3, 3)],
)
def test_every_trust_gives_a_release_that_says_what_it_is(table, tmp_path, trust, ledgers, members):
    scenario = scenario_for(table, hospitals={"count": 3}, privacy={"trust": trust, "epsilon": 2})
    run = ppcf_fed.run(scenario, tmp_path)
    assert run.manifest.private == (trust != "none")
    assert ("NOT PRIVATE" in (tmp_path / "release/summary.txt").read_text()) == (trust == "none")
    assert len(list(tmp_path.rglob("manifest.json"))) == (3 if trust == "alone" else 1)
    assert run.metrics["classifier"]["auc"] > 0.75
    hospitals = json.loads((tmp_path / "release/ledger.json").read_text())["hospitals"]
    assert [entries[0]["members"] for entries in hospitals.values()] == [members] * ledgers
    if trust != "none":
        assert independent_epsilon(next(iter(hospitals.values())), 1e-6) <= 2


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_failed_run_leaves_the_earlier_one_as_it_was(quickstart, table, monkeypatch, failure):
    def fail(*_):
        raise failure

    before = files(quickstart.folder)
    monkeypatch.setattr(ppcf_server.protocol, "as_fitted", fail)
    with pytest.raises(failure):
        ppcf_fed.run(scenario_for(table), quickstart.folder)
    assert files(quickstart.folder) == before


def test_the_release_holds_only_what_it_should(quickstart):
    release = files(quickstart.folder / "release")
    assert set(release) == {
        *("manifest.json", "ledger.json", "summary.txt", "SHA256SUMS"),
        *("synthetic.csv", "model.json", "model.safetensors"),
    }
    for name in ("manifest.json", "summary.txt", "model.json"):
        assert not any(secret in release[name] for secret in (b"4136", b"4,136", b"train.csv", b"auc"))
    synthetic = quickstart.folder / "release/synthetic.csv"
    assert len(quickstart.predict(synthetic)) == quickstart.manifest.patients  # so every row obeys the schema
    assert list(pd.read_csv(synthetic)) == list(pd.read_csv(BUNDLED / "nhanes/train.csv"))


def test_the_report_is_whole_and_offline(quickstart):
    page = (quickstart.folder / "report.html").read_text()
    auc, baseline = (f"{quickstart.metrics[key]['auc']:.3f}" for key in ("classifier", "without_noise"))
    for text in (
        auc,
        baseline,
        "Wide discriminators",
        "Synthetic patient 1",
        "instead of",
        "HDL cholesterol",
    ):
        assert text in page
    assert not re.search(r'https?:|src=|href="[^#]|<script', page)


def test_users_text_stays_text(tmp_path):
    name, formula = "<img src=x onerror=alert(1)>", "=cmd|' /C calc'!A0"
    frame = patients(1500).rename(columns={"smoking": name}).replace({"current": formula})
    frame.to_csv(tmp_path / "odd.csv", index=False)
    columns = {key: spec for key, spec in SCHEMA["columns"].items() if key != "smoking"}
    schema = SCHEMA | {"columns": columns | {name: {"categories": ["never", "former", formula]}}}
    run = ppcf_fed.run(scenario_for(tmp_path / "odd.csv", schema), tmp_path / "out")
    page = (run.folder / "report.html").read_text()
    assert name not in page
    assert html.escape(name) in page
    synthetic = run.folder / "release/synthetic.csv"
    assert set(pd.read_csv(synthetic)[name]) == {"never", "former", f"'{formula}"}
    assert len(run.predict(synthetic)) == 4000


def test_the_release_is_whole_before_it_is_measured(table, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ppcf_fed.simulation.experiment.without_noise", interrupt)
    scenario = scenario_for(table, synthesizer={"discriminators": "wide", "rows": 100})
    first = ppcf_fed.run(scenario, tmp_path, {"evaluation.without_noise": False})
    assert "without_noise" not in first.metrics
    assert "(may be shared)" in str(first)
    assert (tmp_path / "release/synthetic.csv").stat().st_mode & 0o044
    with pytest.raises(KeyboardInterrupt):
        ppcf_fed.run(scenario, tmp_path)
    assert ppcf_fed.load(tmp_path).id != first.id
    assert not (tmp_path / "metrics.json").exists()  # they were the first release's


def test_what_is_not_private_is_for_its_owner_alone_and_says_so(quickstart):
    for name in ("metrics.json", "report.html", "release", "release/synthetic.csv"):  # it has a noise_seed
        assert not (quickstart.folder / name).stat().st_mode & 0o077
    assert str(quickstart).count("NOT PRIVATE: only you can read it") == 3
