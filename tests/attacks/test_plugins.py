"""Other people's attacks, and the audit of other people's synthesizers and classifiers."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed import InputError
from ppcf_fed.errors import PluginError
from ppcf_fed.evaluation.attacks.audit import Audit
from ppcf_fed.evaluation.attacks.client import Client
from ppcf_fed.evaluation.attacks.playing import attack_metrics
from ppcf_fed.evaluation.reports.verdict import verdict, verdict_over
from ppcf_fed.plugins import Finding, RiskModel, registry
from ppcf_fed.privacy import noise
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.simulation.scenario.completion import json_schema
from ppcf_fed.testing import check_attack
from tests.support import scenario_for

sys.path.append(str(Path(__file__).parents[2] / "examples/plugin"))
from ppcf_example.nearest_row import NearestRow

MARKUP = "=<script>alert(1)</script>"


@dataclass
class Counting:
    rows: int = 10
    column: str = "age"

    def check(self, schema):
        if self.column not in schema.names:
            raise ValueError("there is no such column")

    def run(self, stage):
        client = stage.client()
        flagged = client.predict(stage.members.head(client.affordable(self.rows))).decision.sum()
        figures = {"asked": client.queries, "flagged": flagged, "gap": np.nan, MARKUP: {"inner": MARKUP}}
        return Finding(figures, MARKUP, MARKUP, leaked=np.bool_(self.rows > 20))


@pytest.fixture
def counting():
    with registry.lent("attacks", Counting) as name:
        yield name


@pytest.mark.usefixtures("hasty_server")
def test_a_plug_ins_figures_reach_every_output(table, tmp_path, counting):
    scenario = scenario_for(table, attacks=[counting], sweep={"attacks.Counting.rows": ["10", "30"]})
    sweep = ppcf_fed.run(scenario, tmp_path, {"synthesizer.discriminators": "wide", "hospitals.count": 2})
    runs = pd.read_csv(tmp_path / "sweep.csv")
    assert list(runs["attacks.Counting.asked"]) == [10, 30]
    assert list(runs["attacks.Counting.leaked"]) == [False, True]
    assert set(runs["attacks.Counting.verdict"]) == {f"'{MARKUP}"}
    assert "PATIENTS GOT OUT in 1 of 2 runs" in str(sweep)
    run = tmp_path / runs.folder[1]
    assert json.loads((run / "metrics.json").read_text())["attacks"]["Counting"]["gap"] is None
    for folder in (tmp_path, run):
        page = (folder / "report.html").read_text()
        assert "&lt;script&gt;" in page
        assert "<script>alert" not in page
    assert "<td>asked</td>" in page


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"rows": "many"}, "valid integer"), ({"row": 1}, "rows, column"), ({"column": "x"}, "no such column")],
)
def test_a_plug_ins_keys_are_checked_before_training(table, counting, keys, message):
    with pytest.raises(InputError, match=f"attacks.Counting: .*{message}"):
        load_scenario(scenario_for(table, attacks={counting: keys}))


def test_reading_the_attacks_keys_imports_nothing_slow():
    script = (
        "import sys; from ppcf_fed.simulation.scenario import load_scenario; load_scenario('leaks');"
        "print({'torch', 'sklearn', 'scipy.stats'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_editors_describe_every_key_and_allow_plug_ins():
    schema = json.loads(json_schema())
    for section in ("Attacks", *map(str.capitalize, registry.BUILT_IN["attacks"])):
        assert all(key.get("description") for key in schema["$defs"][section]["properties"].values()), section
    valid = jsonschema.Draft7Validator(schema).is_valid
    data = {"data": {"train": "a.csv", "schema": "a.yaml"}}
    for attacks in (["mine", "audit"], {"mine": {"rows": 3}, "audit": None}, "mine"):
        assert valid(data | {"attacks": attacks})
    assert not valid(data | {"attacks": {"audit": {"canarys": 10}}})


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({}, "must return a Finding"),
        (Finding({"verdict": 1}, ""), "Rename"),
        (Finding({"a": {1}}, ""), "set"),
    ],
)
def test_a_result_that_cannot_be_stored_is_named(stage, result, message):
    broken = type("Broken", (), {"run": lambda *_: result})
    with pytest.raises(PluginError, match=message):
        attack_metrics(stage(), {"broken": broken()})


def test_judging_holds_scores_against_the_ledger_only_where_it_applies(stage):
    members, outsiders = np.linspace(0.03, 1.03, 20_000), np.linspace(0, 1, 20_000)
    private = stage().judge(members, outsiders)
    assert 0.5 < private.figures["interval"][0] < private.figures["limit_auc"]
    assert private.leaked is False
    assert stage().judge(members + 0.2, outsiders).leaked
    assert stage({"explanations.source": "real"}).judge(members, outsiders).leaked
    with pytest.raises(ValueError, match="finite"):
        stage().judge([np.nan], [0])


def test_the_example_attack_catches_synthetic_rows_that_are_copies(stage, monkeypatch):
    few = replace(stage(), hospitals={"north": stage().member_codes[:400]})
    assert not NearestRow().run(few).leaked
    monkeypatch.setattr(Client, "synthetic", lambda *_: few.member_codes)
    assert NearestRow().run(few).leaked


def test_a_shadow_is_trained_on_its_own_frame(stage, hasty_server):
    usual = stage({"privacy.trust": "none"})
    young, old = usual.shadows([usual.members.query("age < 40"), usual.members.query("age > 60")])
    assert young.sample(500).age.mean() < 40 < 60 < old.sample(500).age.mean()


@pytest.mark.usefixtures("hasty_server")
@pytest.mark.parametrize(
    ("attack", "keys"),
    [
        (NearestRow, {"synthetic": "500"}),
        ("membership", {"shadows": 2, "queries": 150}),
        ("linkage", {"queries": 50}),
        ("property", {"shadows": 8, "variants": "cohort"}),  # the others read masks, which no seed fixes
        ("extraction", {"queries": 20, "variants": ["boundary"]}),
        ("audit", {"shadows": 1, "canaries": 10}),
    ],
)
def test_sound_attacks_meet_the_contract(attack, keys):
    check_attack(attack, **keys)


@pytest.mark.usefixtures("hasty_server")
@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda _, stage: stage.judge(np.ones(99), np.zeros(99)), "were not trained on"),
        (lambda _, stage: Finding({"a": np.random.default_rng().random()}, "Fine"), "One seed"),
        (lambda _, stage: Finding({"a": len(stage.client().predict(stage.members))}, "Fine"), "affordable"),
    ],
)
def test_the_contract_names_what_is_wrong(run, message):
    with pytest.raises(AssertionError, match=message):
        check_attack(type("Broken", (), {"run": run}))


class Chain:
    """Asks for wide marginals, and then for others that depend on their noise."""

    def fit(self, oracle, rows, random):
        oracle.discretize(0.2)
        first, *_ = oracle.marginals([oracle.schema.names[:4], oracle.schema.names[-2:]], 0.5)
        oracle.marginals([[oracle.schema.names[first.counts.argmax() % 3]]], 0.3)
        return pd.DataFrame({name: random.integers(size, size=rows) for name, size in oracle.sizes.items()})


class Unseeded(Chain):
    def fit(self, oracle, rows, random):
        return super().fit(oracle, rows, np.random.default_rng())


class OneStep:
    def fit(self, oracle, random):
        width = oracle.one_hot(oracle.synthetic(1)).shape[1]
        layer = random.normal(size=(width, 4)), np.zeros(4), np.zeros(4)
        step = oracle.gradient(RiskModel(0, np.zeros(width), *layer), 1.0).values / -oracle.rows
        return RiskModel(step[0], step[1 : width + 1])


@pytest.mark.parametrize(("synthesizer", "scale"), [(Chain, 1), (Chain, 0.01), (Unseeded, 1)])
def test_the_audit_covers_whatever_a_plug_in_asks(stage, monkeypatch, synthesizer, scale):
    sound = noise.share_variance
    monkeypatch.setattr(noise, "share_variance", lambda z, *a, **k: sound(z * scale, *a, **k))
    with registry.lent("synthesizers", synthesizer) as kind, registry.lent("classifiers", OneStep) as model:
        plugged = stage({"synthesizer.kind": kind, "classifier.kind": model})
        metrics = attack_metrics(plugged, {"audit": Audit(shadows=1)})
    found = metrics["attacks"]["audit"]
    assert found["passed"] == (found["epsilon_lower_bound"] < 1) == (scale == 1)
    assert found["checks"]["clipping"]["passed"]
    assert ("could not check the requests" in found["verdict"]) == (synthesizer is Unseeded)
    assert ("was not tested" in verdict(metrics).headline) == (scale == 1)


def test_a_sweeps_verdict_groups_like_runs_and_puts_leaks_first():
    def run(epsilon, risk):
        text, leaked = ("OUT", True) if risk > 0.1 else ("Safe", False)
        found = {
            "risk": risk,
            "verdict": text,
            "evidence": f"risk {risk}",
            "leaked": leaked,
            "refuted": False,
        }
        provider = {"source": "synthetic", "model": "released"}
        return f"ε = {epsilon}", {"provider": provider, "attacks": {"linkage": found}}

    told = verdict_over([run(1, 0.01), run(4, 0.03), run(16, 0.5)])
    assert told.headline == "PATIENTS GOT OUT in 1 of 3 runs."
    expected = "With ε = 16: OUT (risk 0.5).\nWith ε = 1; ε = 4: Safe (linkage risk from 0.01 to 0.03)."
    assert told.lines == {"linkage": expected}
    assert verdict_over([run(1, 0.01), run(1, 0.5)]).lines["linkage"].startswith("In 1 of 2 runs, with ε = 1")
