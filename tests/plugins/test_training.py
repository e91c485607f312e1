"""A synthesizer or a classifier from outside gets the whole of the privacy machinery, and cannot leave it."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed import plugins
from ppcf_fed.errors import InputError, PluginError
from ppcf_fed.plugins import RiskModel, registry
from ppcf_fed.testing import check_classifier, check_synthesizer
from tests.support import SCHEMA, independent_epsilon, patients, scenario_for

sys.path.append(str(Path(__file__).parents[2] / "examples/plugin"))
from ppcf_example.descent import Descent
from ppcf_example.mst import Mst

TABLE = patients(3000)


def fit(settings=(), table=TABLE, **plugin):
    usual = {"hospitals.count": 3, "privacy.noise_seed": 0, "synthesizer.rows": 100}
    return ppcf_fed.fit(table, SCHEMA, settings=usual | dict(settings), **{"synthesizer": Mst} | plugin)


def acting(act):
    return type("Plugin", (), {"fit": lambda self, oracle, *rest: act(oracle)})


@pytest.mark.parametrize("synthesizer", ["dp-ctgan", Mst])
def test_synthesizers_meet_the_contract(synthesizer):
    check_synthesizer(synthesizer)


def test_the_example_classifier_meets_the_contract():
    check_classifier(Descent)


def test_the_contract_catches_a_plug_in_with_randomness_of_its_own():
    class Unrepeatable(Mst):
        def fit(self, oracle, rows, random):
            return super().fit(oracle, rows, np.random.default_rng())

    with pytest.raises(AssertionError, match="Draw only from `random`"):
        check_synthesizer(Unrepeatable)


@pytest.mark.parametrize("trust", ["secure", "local", "central", "alone", "none"])
def test_plug_ins_train_under_every_trust_and_spend_the_stated_budget(trust, tmp_path):
    table = patients(9000) if trust == "alone" else TABLE  # as many rows behind each release
    release = fit({"privacy.trust": trust, "privacy.epsilon": 3}, table, classifier=Descent)
    rows = release.sample(5000, seed=0)
    assert rows.age.corr(rows.ill == "yes") > 0.2
    release.save(tmp_path / "release")
    if trust != "none":
        entries = next(iter(json.loads((tmp_path / "release/ledger.json").read_text())["hospitals"].values()))
        assert 2.95 < independent_epsilon(entries, 1e-6) <= 3


def test_a_plug_ins_release_serves_everything_without_it(tmp_path):
    fit(classifier=Descent).save(tmp_path / "release")
    assert "Mst" not in registry.names("synthesizers")
    release = ppcf_fed.load(tmp_path)
    assert release.manifest.synthesizer == "Mst"
    assert set(release.sample(100, where={"smoking": "former"}).smoking) == {"former"}
    assert release.explain(TABLE[:50]).counterfactuals.map(len).sum() > 0


def test_what_trains_again_uses_the_releases_own_plug_ins_or_refuses(tmp_path):
    class Counted(Descent):
        def fit(self, oracle, random):
            fits.append(oracle.rows)
            return super().fit(oracle, random)

    class Shadowing:
        def run(self, stage):
            stage.shadows([stage.outsiders])
            return plugins.Finding({}, "Nothing was tried")

    fits = []
    release = fit(classifier=Counted())
    ppcf_fed.evaluate(release, TABLE[:1000], TABLE[:100])
    ppcf_fed.attack(release, TABLE[:300], TABLE[300:900], [Shadowing()])
    assert fits == pytest.approx([3000, 1000, 600], abs=250)

    release.save(tmp_path / "release")
    with pytest.raises(InputError, match="classifier 'Counted' is not installed"):
        ppcf_fed.evaluate(ppcf_fed.load(tmp_path), TABLE, TABLE)


def test_the_oracles_answers_are_what_it_says():
    seen = {}

    def look(oracle):
        random, cells = np.random.default_rng(0), oracle.synthetic(10)
        width = oracle.one_hot(cells).shape[1]
        seen["sigma"] = oracle.noise(0.5, 2)
        seen["marginals"] = oracle.marginals([("smoking", "ill"), ("ill",)], 0.5)
        seen["model"] = RiskModel(-1, *(random.normal(0, 0.2, s) for s in (width, (width, 3), 3, 3)))
        seen["gradient"], seen["oracle"] = oracle.gradient(seen["model"], 0.5, clip=10), oracle
        return seen["model"]

    release = fit({"privacy.epsilon": 20}, classifier=acting(look))
    pair, oracle, model = seen["marginals"][0], seen["oracle"], seen["model"]
    exact = pd.crosstab(TABLE.smoking, TABLE.ill).loc[["never", "former", "current"]].to_numpy()
    assert np.abs(pair.counts - exact).max() < 4 * pair.sigma
    assert pair.sigma == pytest.approx(seen["sigma"], rel=1e-3)
    codes = oracle.schema.codes(release.read(TABLE))
    cells = pd.DataFrame(
        {n: c.encode(v) for n, c, v in zip(oracle.sizes, oracle.encoding, codes.T, strict=True)}
    )
    x = oracle.one_hot(cells)
    units = np.maximum(x @ model.hidden + model.hidden_bias, 0)
    risks = 1 / (1 + np.exp(1 - x @ model.weights - units @ model.output))
    assert release.predict_proba(TABLE)[:, 1] == pytest.approx(risks)
    exact = (risks - (TABLE.ill == "yes")).to_numpy() @ np.c_[np.ones(len(x)), x, units]
    assert np.std(seen["gradient"].values - exact) == pytest.approx(seen["gradient"].sigma, rel=0.3)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda o: [o.marginals([["age"]], 0.6) for _ in range(2)], "has 0.4 left"),
        (lambda o: o.marginals([["age"]], float("nan")), "share of nan"),
        (lambda o: o.marginals([["agee"]], 0.1), "Did you mean 'age'"),
        (lambda o: o.marginals(["age"], 0.1), "not a clique"),
        (lambda o: [o.discretize(0.1) for _ in range(2)], "before any other question"),
        (lambda o: o.synthetic(1), "only a classifier"),
        (lambda o: None, "must give a frame"),
        (lambda o: pd.DataFrame(dict.fromkeys(o.sizes, (0, 99))), "must hold cells"),
    ],
)
def test_a_synthesizer_that_breaks_the_contract_is_told_how(act, message):
    with pytest.raises(PluginError, match=message):
        fit(synthesizer=acting(act))


@pytest.mark.parametrize("model", [None, RiskModel(0, [1.0]), RiskModel(float("nan"), None)])
def test_a_classifier_must_give_a_sound_model(model):
    with pytest.raises(PluginError, match="RiskModel"):
        fit(classifier=acting(lambda oracle: model))


def test_a_scenario_names_a_plug_in_with_options_and_can_import_nothing(table, monkeypatch):
    monkeypatch.setitem(registry._registered, "synthesizers", {})
    plugins.register("synthesizers", "mst", Mst)
    assert registry.build("synthesizers", "mst", {"selection": "0.2"}).selection == 0.2
    assert "No faults" in ppcf_fed.check(scenario_for(table, synthesizer={"kind": "mst"}))
    for synthesizer, message in [
        ({"kind": "antigravity:fly"}, "not a built-in or installed synthesizer"),
        ({"kind": "mts"}, "Did you mean 'mst'"),
        ({"kind": "mst", "options": {"selektion": 1}}, "Its options are: selection"),
        ({"kind": "mst", "options": {"selection": "much"}}, "valid number"),
    ]:
        with pytest.raises(ppcf_fed.InputError, match=message):
            ppcf_fed.check(scenario_for(table, synthesizer=synthesizer))
    assert "antigravity" not in sys.modules
