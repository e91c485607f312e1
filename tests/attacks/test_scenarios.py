"""Attacks as a user asks for them, and what the run then writes."""

import html
import json
import sys

import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed import InputError
from ppcf_fed.serving.hosting import serve
from ppcf_fed.simulation.scenario import Scenario, load_scenario, load_variants
from tests.processes import family, run_command
from tests.support import files, patients, scenario_for

SMALL = {
    "membership": {"shadows": 2, "queries": 300},
    "linkage": {"queries": 100},
    "extraction": {"variants": "boundary", "queries": 30},
    "audit": {"shadows": 1, "canaries": 20},
}
QUICK = {"synthesizer.discriminators": "wide", "hospitals.count": 2, "privacy.noise_seed": 0}


def attacks(*settings):
    return load_scenario("quickstart", settings).attacks


@pytest.mark.parametrize(
    "written",
    [
        ["linkage", "audit"],
        "linkage, audit",
        {"linkage": None, "audit": {}},
        {"linkage": "true", "audit": {"shadows": "8"}, "membership": "false"},
        ["linkage", {"audit": {"shadows": 8}}],
    ],
)
def test_a_list_and_a_mapping_say_the_same(written):
    assert attacks(("attacks", written)) == attacks(("attacks", ["audit", "linkage"]))
    assert attacks(("attacks", written)).names() == ["linkage", "audit"]


def test_setting_or_sweeping_one_attack_keeps_the_others():
    variants = load_variants("leaks", [("attacks.audit.shadows", 2), ("sweep.attacks.linkage.k", [1, 2])])
    assert [len(variant.scenario.attacks.names()) for variant in variants] == [5, 5]
    assert [variant.scenario.attacks.linkage.k for variant in variants] == [1, 2]


def test_writing_a_scenario_down_adds_no_attack():
    scenario = load_scenario("quickstart", [("attacks", "audit")])
    assert Scenario.model_validate_json(scenario.model_dump_json()).attacks.names() == ["audit"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attacks": ["membreship"]}, "Did you mean 'membership'"),
        ({"attacks.extraction.variants": ["clamp"]}, "'clamping'"),
        ({"attacks.membership.shadows": 10**6}, "256"),
        ({"attacks.property.column": "age"}, "not a column of categories"),
        ({"attacks.property": {"column": "sex", "category": "female"}}, "Did you mean 'Female'"),
        ({"attacks.linkage.hidden": "diabetes"}, "answers have no 'diabetes'"),
        ({"attacks.linkage.querys": 20}, "attacks.linkage.querys: unknown key. Did you mean 'queries'"),
        ({"attacks": ["os:system"]}, "attacks.os:system: unknown key"),
        ({"explanations.model": "overfit"}, "Did you mean 'overfitted'"),
        ({"explanations.model": "ours.onnx"}, "only attacks meet it"),
        ({"explanations.model": "ours.onnx", "attacks": "linkage", "data.test": None}, "Give those patients"),
        ({"explanations.threshold": 0.2}, "classifier.threshold"),
        ({"attacks.over": "http", "explanations.source": "real"}, "never served"),
    ],
)
def test_faults_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        attacks(*settings.items())


def test_too_few_test_rows_are_refused_before_training(tmp_path):
    patients(100).to_csv(tmp_path / "few.csv", index=False)
    with pytest.raises(InputError, match="test rows are too few"):
        ppcf_fed.run(scenario_for(tmp_path / "few.csv", attacks=["linkage"]), tmp_path / "out")


@pytest.mark.usefixtures("hasty_server")
def test_attacks_give_a_verdict_and_leave_the_release_as_it_was(table, tmp_path):
    plain = ppcf_fed.run(scenario_for(table), tmp_path / "plain", QUICK)
    run = ppcf_fed.run(scenario_for(table, attacks=SMALL), tmp_path / "attacked", QUICK)
    assert files(run.folder / "release") == files(plain.folder / "release")
    found = json.loads((run.folder / "metrics.json").read_text())["attacks"]
    figures = {
        "membership": "auc",
        "linkage": "risk",
        "extraction": "fidelity",
        "audit": "epsilon_lower_bound",
    }
    assert all(0 <= found[name][key] <= 1 for name, key in figures.items())
    page = html.unescape((run.folder / "report.html").read_text())
    for text in ("The audit found no fault", "Differential privacy protects patients"):
        assert text in " ".join(str(run).split())
        assert text in page
    assert all(text in page for text in ("ledger's limit", "Fidelity against queries", "smallest fault"))


@pytest.mark.usefixtures("hasty_server")
def test_a_sweep_shows_the_attacks_and_a_baseline_is_never_a_private_release(table, tmp_path):
    sweep = {"privacy.epsilon": [1, 4], "explanations.source": ["synthetic", "real"]}
    scenario = scenario_for(
        table, attacks={name: SMALL[name] for name in ("linkage", "extraction")}, sweep=sweep
    )
    result = ppcf_fed.run(scenario, tmp_path, {"synthesizer.discriminators": "wide", "hospitals.count": 2})
    runs = pd.read_csv(tmp_path / "sweep.csv")
    real = runs["explanations.source"] == "real"
    assert runs["attacks.linkage.risk"][real].min() > 0.6
    assert [ppcf_fed.load(tmp_path / folder).manifest.private for folder in runs.folder] == list(~real)
    baseline = tmp_path / runs.folder[1] / "release"
    assert "NOT PRIVATE" in (baseline / "summary.txt").read_text()
    with pytest.raises(InputError, match="not private"):
        serve(ppcf_fed.load(baseline), "127.0.0.1", 0)
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Linkage risk", "(leaked)", "Sharing all 2 private releases"))
    for told in (" ".join(str(result).split()), page):
        assert told.index("PATIENTS GOT OUT in 2 of 4 runs") < told.index("The answers were real rows")
        assert "With explanations.source = real: PATIENTS GOT OUT: answers" in told
    # The release's own figures are not those of a baseline.
    quality = page[page.index("classifier, synthetic rows and explanations") : page.index("Every run, with")]
    assert "with real" not in quality
    assert "explanations.source" not in quality


# Only a worker that is sent a shadow's task unpickles its function.
NOTE_A_TASK = """
import pathlib, sys

def note(event, arguments):
    if event == "pickle.find_class" and arguments[1] == "_on_one_thread":
        pathlib.Path(__file__).with_name("task").touch()

sys.addaudithook(note)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.xdist_group("ray")
def test_a_sweep_on_ray_trains_its_shadows_as_tasks(table, tmp_path):
    scenario = scenario_for(table, hospitals={"count": 2}, runtime="ray", ray={"workers": 1})
    scenario["synthesizer"]["discriminators"] = "wide"
    scenario |= {
        "attacks": {"membership": SMALL["membership"] | {"variants": "likelihood"}},
        "sweep": {"repeats": 1},
    }
    (tmp_path / "sitecustomize.py").write_text(NOTE_A_TASK)
    with family(run_command(tmp_path, scenario), PYTHONPATH=str(tmp_path)) as run:
        assert run.process.wait() == 0
    assert (tmp_path / "task").exists()
    assert pd.read_csv(tmp_path / "out/sweep.csv")["attacks.membership.auc"].between(0.3, 0.7).all()
