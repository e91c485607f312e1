"""Tables that are awkward, and outcomes that no pair of columns shows."""

import numpy as np
import pandas as pd
import pytest

import ppcf_fed
from benchmarks.made_up import tables
from ppcf_fed.evaluation import metrics as evaluation
from ppcf_fed.explain.task import Task
from ppcf_fed.release.sampling import sample_batches
from tests.support import SCHEMA, independent_epsilon, patients, record, scenario_for

BINARY = {"categories": ["0", "1"]}


def trained(tmp_path, frame, schema, **settings):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return record(scenario_for(tmp_path / "rows.csv", schema), {"privacy.noise_seed": 0} | settings)


def auc(run):
    return evaluation.auc(Task(run.release), run.cohort.test)


def exclusive_or(rows=10_000):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(2, size=(rows, 5)), columns=list("abcde"))
    frame["y"] = frame.a ^ frame.b ^ (random.random(rows) < 0.1)
    return frame, {"target": "y", "positive": "1", "columns": dict.fromkeys(frame, BINARY)}


@pytest.mark.parametrize("seed", range(4))
def test_an_exclusive_or_reaches_the_classifier_and_the_synthetic_rows(tmp_path, seed):
    run = trained(tmp_path, *exclusive_or(), seed=seed)
    rows = next(sample_batches(run.release, 20_000, 0, {}))
    assert auc(run) > 0.85
    assert (rows[:, 0] ^ rows[:, 1] == rows[:, 5]).mean() == pytest.approx(0.9, abs=0.03)


def test_the_classifiers_kind_is_obeyed(tmp_path, recording, table):
    assert auc(trained(tmp_path, *exclusive_or(), **{"classifier.kind": "logistic"})) < 0.6
    assert not recording.release.model.classifier.hidden.size  # nothing interacts there
    forced = record(scenario_for(table, classifier={"kind": "mlp"}, privacy={"noise_seed": 0}))
    assert forced.release.model.classifier.hidden.size
    assert auc(forced) > 0.83


@pytest.mark.parametrize("name", ["valley", "crossed", "product", "reversal", "three-parity"])
def test_outcomes_that_are_not_linear_in_numbers_are_learned_and_calibrated(tmp_path, name):
    frame, schema = next(table for key, *table in tables() if key == name)
    run = trained(tmp_path, frame, schema)
    risks, ill = run.release.model.classifier.risk(run.cohort.test), run.cohort.test[:, -1]
    assert auc(run) > 0.83
    for third in np.array_split(np.argsort(risks), 3):
        assert risks[third].mean() == pytest.approx(ill[third].mean(), abs=0.08)


@pytest.mark.parametrize("kind", ["dp-gan", "dp-wgan", "dp-cgan"])
@pytest.mark.parametrize("trust", ["secure", "central"])
def test_the_baselines_learn_within_their_epsilon(table, kind, trust):
    settings = {
        "synthesizer.kind": kind,
        "hospitals.count": 2 if trust == "secure" else 1,
        "privacy.trust": trust,
    }
    run = record(scenario_for(table, privacy={"noise_seed": 0, "epsilon": 2}), settings)
    rows = run.scenario.data.table_schema.rows(next(sample_batches(run.release, 5000, 0, {})))
    assert (rows[:, 2] > 2500).mean() < 0.25  # half of the range, where no patient is
    if kind == "dp-cgan":  # the others count no outcomes, and swing around their true share
        assert rows[:, 4].mean() == pytest.approx(run.cohort.pooled[:, 4].mean(), abs=0.1)
    charges = [charge.model_dump() for charge in run.federation.charges["hospital-1"]]
    assert independent_epsilon(charges, 1e-6) <= 2


def awkward(name):
    random, frame, columns = np.random.default_rng(0), patients(4000), dict(SCHEMA["columns"])

    def add(column, values, **spec):
        frame[column], columns[column] = values, spec

    if name == "60 columns":
        for n in range(55):
            add(f"x{n}", (frame.age * (n % 3) + random.integers(0, 99, 4000)), range=[0, 400], decimals=0)
    elif name == "500 categories":
        add("code", random.zipf(1.3, 4000) % 500, categories=[str(n) for n in range(500)])
    elif name == "1% outcome":
        frame = patients(4000, base_rate=-6.4)
    elif name == "degenerate columns":
        add("constant", 7, range=[0, 100], decimals=0)
        add("point", 1.5, range=[1.5, 1.5], decimals=1)
        add("only", "x", categories=["x"])
        add("zeros", np.where(random.random(4000) < 0.9, 0, random.normal(0, 1e6, 4000)), range=[-1e9, 1e9])
        add("blanks", np.where(random.random(4000) < 0.9, np.nan, frame.age), range=[0, 99], missing=True)
        add("empty", np.nan, range=[0, 1], decimals=4, missing=True)
    elif name == "three outcomes":
        add("ill", frame.ill.mask(frame.age < 30, "unknown"), categories=["no", "yes", "unknown"])
    elif name == "one predictor":
        columns = {key: columns[key] for key in ("age", "ill")}
    elif name == "odd hospitals":
        frame["site"] = np.select([frame.index < 3, frame.ill == "no"], ["north", "south"], "east")
    elif name == "six rows":
        frame = frame.head(6)
    elif name == "nobody ill":
        frame["ill"] = "no"
    return frame, SCHEMA | {"columns": columns}


@pytest.mark.parametrize(
    ("name", "least_auc", "warned"),
    [
        ("60 columns", 0.7, False),
        ("500 categories", 0.8, False),
        ("1% outcome", None, True),
        ("degenerate columns", 0.8, False),
        ("three outcomes", 0.8, False),
        ("one predictor", 0.75, False),
        ("odd hospitals", 0.8, False),
        ("six rows", None, True),
        ("nobody ill", None, True),
    ],
)
def test_an_awkward_table_trains_and_gives_rows_that_obey_the_schema(tmp_path, name, least_auc, warned):
    frame, schema = awkward(name)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    hospitals = {"split": {"column": "site", "names": ["north", "south", "east"]}}
    scenario = scenario_for(tmp_path / "rows.csv", schema, hospitals=hospitals, privacy={"noise_seed": 0})
    run = ppcf_fed.run(scenario, tmp_path / "out")
    synthetic = run.folder / "release/synthetic.csv"
    assert len(run.predict(synthetic)) == 4000  # the reader refuses any value outside the schema
    assert (run.manifest.warning is not None) == ("WARNING" in str(run)) == warned
    if least_auc:
        assert run.metrics["classifier"]["auc"] > least_auc
        assert run.metrics["synthetic"]["tvd1"] < 0.12
    if name == "60 columns":  # for which another process trains these two
        assert run.metrics["without_noise"]["auc"] > least_auc
        assert run.metrics["explanations"]["lasts"] is not None
