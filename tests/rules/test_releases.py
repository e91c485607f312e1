"""Rules from the table to the release: reading, training, sampling and reports."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

import ppcf_fed
from ppcf_clients.hospital import Hospital
from ppcf_clients.settings import Settings
from ppcf_fed.data.readers.named import NamedFrame
from ppcf_fed.data.readers.patients import read_patients
from ppcf_fed.data.readers.tables import read_frame, read_records
from ppcf_fed.data.schema import Schema
from ppcf_fed.errors import InputError
from ppcf_fed.federation.messages import RoundRequest, Sum
from ppcf_fed.federation.queries import Counts
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.frozen import pack
from ppcf_fed.privacy.ledger import RefusalError
from ppcf_fed.provider import Provider
from tests.support import record, scenario_for

WARDS = {"I21": "heart", "I50": "heart", "J18": "lung", "K35": "gut"}
SCHEMA = {
    "target": "ill",
    "positive": "yes",
    "columns": {
        "bmi": {"range": [12, 60], "decimals": 1, "formula": "weight / (height / 100) ** 2"},
        "height": {"range": [130, 210], "decimals": 0, "mutable": False},
        "weight": {"range": [30, 220], "decimals": 0},
        "obese": {"categories": ["no", "yes"], "formula": "'yes' if bmi >= 30 else 'no'"},
        "code": {"categories": list(WARDS), "mutable": False},
        "ward": {"categories": ["gut", "heart", "lung"], "lookup": {"column": "code"}},
        "admitted": {"range": [2020, 2024], "date": "year"},
        "left": {"range": [2020, 2024], "date": "year"},
        "stay": {"range": [0, 60], "decimals": 0, "formula": "days(admitted, left)"},
        "icu": {"range": [0, 60], "decimals": 0},
        "ill": {"categories": ["no", "yes"]},
    },
    "rules": ["code != 'K35' or weight < 100", "ill == 'no' or height > 155"],
}
COLUMNS = Schema.model_validate(SCHEMA).predictor_columns


def patients(count):
    random = np.random.default_rng(0)
    height, code = random.normal(170, 9, count).round(), random.choice(list(WARDS), count)
    weight = (
        (random.normal(28, 4, count) * height**2 / 1e4).round().clip(40, np.where(code == "K35", 99, 200))
    )
    admitted = np.datetime64("2020-01-01") + random.integers(1400, size=count)
    stay = random.geometric(0.15, count).clip(max=60)
    ill = (random.logistic(size=count) < weight / height**2 * 5e3 - 15 + stay / 8) & (height > 155)
    columns = {"height": height, "weight": weight, "code": code, "ward": [WARDS[c] for c in code]}
    columns |= {"admitted": admitted.astype(str), "left": (admitted + stay).astype(str)}
    return pd.DataFrame(columns | {"icu": random.binomial(stay, 0.5), "ill": np.where(ill, "yes", "no")})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "rows.csv"
    patients(5000).to_csv(path, index=False)
    return record(scenario_for(path, SCHEMA, privacy={"noise_seed": 0}))


@pytest.fixture(scope="module")
def provider(run):
    return Provider(run.release)


PATIENT = {"height": 200, "weight": 120, "code": "I21", "ward": "heart", "icu": 0}
PATIENT |= {"admitted": "2020-12-30", "left": "2021-01-04"}


def read(**changes):
    return dict(zip(COLUMNS, read_frame(pd.DataFrame([PATIENT | changes]), COLUMNS)[0], strict=True))


def test_derived_columns_may_be_left_out_of_a_file_or_a_request():
    assert {name: read()[name] for name in ("bmi", "obese", "stay")} == {"bmi": 30, "obese": 1, "stay": 5}
    assert read_records([PATIENT], COLUMNS).tolist() == [list(read().values())]


@pytest.mark.parametrize(("bmi", "noted"), [(30.1, False), (22, True), ("#DIV/0!", False), ("", False)])
def test_the_formula_replaces_a_files_own_value(bmi, noted, caplog):
    assert read(bmi=bmi)["bmi"] == 30
    assert ("replaces it" in caplog.text) == noted


def test_days_need_dates_unless_the_file_has_them_worked_out():
    assert read(admitted=2020, left=2020, stay=9)["stay"] == 9
    for admitted in (2020, "03/04/2020"):
        with pytest.raises(InputError, match="'stay': cannot be worked out"):
            read(admitted=admitted)


def test_rows_that_break_a_rule_are_reported_and_never_refused(caplog):
    frame = patients(50).assign(code="K35")
    frame.loc[:2, ["weight", "height"]] = 220, 160
    with caplog.at_level(logging.WARNING):
        codes = read_patients(NamedFrame(frame, "rows"), Schema.model_validate(SCHEMA), tolerance=0).codes
    assert len(codes) == 50
    assert "'bmi': in 3 of the rows" in caplog.text
    assert f"{(frame.weight >= 100).sum()} of the rows break the rule" in caplog.text


def queries(run, kind):
    firsts = (next(iter(asked.values())) for asked, _ in run.grid.exchanges)
    return [task for task in firsts if isinstance(task, Sum) and isinstance(task.query, kind)]


def test_no_marginal_reads_a_derived_column(run):
    order = run.scenario.data.table_schema.free_first
    asked = [task.query for task in queries(run, Counts) if max(s.size for s in task.query.axes) > 1]
    assert {order[c] if q.free_first else c for q in asked for c in q.columns} == {1, 2, *range(4, 11)}


@pytest.mark.parametrize("where", [{}, {"obese": "yes"}, {"ward": "gut", "ill": "yes"}, {"code": "K35"}])
def test_synthetic_rows_keep_declared_learned_and_found_rules(provider, where):
    rows = provider.sample(2000, seed=0, where=where)
    assert len(rows) == 2000
    assert all((rows[name] == value).all() for name, value in where.items())
    assert (rows.bmi - rows.weight / (rows.height / 100) ** 2).abs().max() < 0.0501
    assert ((rows.obese == "yes") == (rows.bmi >= 30)).all()
    assert (rows.ward.astype(str) == rows.code.astype(str).map(WARDS)).all()
    assert (rows.left - rows.admitted).isin([0, 1]).all()
    assert (rows.weight[rows.code == "K35"] < 100).all()
    assert (rows.height[rows.ill == "yes"] > 155).all()
    assert (rows.icu <= rows.stay).all()


def test_rows_that_the_rules_forbid_cannot_be_asked_for(provider):
    with pytest.raises(InputError, match="hardly any"):
        provider.sample(5, where={"code": "K35", "ward": "lung"})


def test_the_classifier_sees_derived_columns_that_a_patient_left_out(provider):
    test = patients(1000)
    risks = provider.predict(test.drop(columns=["ward", "ill"])).risk
    assert np.corrcoef(risks, test.weight / test.height**2)[0, 1] > 0.8


def test_a_saved_release_lists_its_rules_and_keeps_them(provider, tmp_path):
    provider.save(tmp_path / "release")
    summary = (tmp_path / "release/summary.txt").read_text()
    assert "- icu is never above stay." in summary
    assert "- bmi = weight / (height / 100) ** 2" in summary
    assert json.loads((tmp_path / "release/manifest.json").read_text())["found_rules"]
    assert ppcf_fed.load(tmp_path / "release").sample(50, seed=1).equals(provider.sample(50, seed=1))


def test_a_hospital_refuses_a_faulty_condition_before_it_pays(run):
    context = next(iter(run.grid.contexts.values()))
    task = queries(run, Tallies)[0].model_copy(update={"query": Tallies(tallies=["wait > 3"])})
    hospital = Hospital(Settings.model_validate_json(context.node_config["hospital"]), context.state)
    before = hospital._recall()
    with pytest.raises(RefusalError, match="do not fit"):
        hospital.answer(pack(RoundRequest(run=before.run, round=99, task=task)))
    assert hospital._recall() == before


def test_the_metrics_and_the_report_give_the_rows_that_break_each_rule(tmp_path):
    frame = patients(300)[["height", "weight", "ill"]]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    columns = {name: SCHEMA["columns"][name] for name in frame}
    schema = SCHEMA | {"columns": columns, "rules": ["weight < 100"]}
    scenario = scenario_for(tmp_path / "rows.csv", schema, evaluation={"without_noise": False})
    scenario["data"]["test"] = str(tmp_path / "rows.csv")
    (rule,) = ppcf_fed.run(scenario, tmp_path / "out", progress=False).metrics["rules"]
    assert rule == {
        "rule": "weight < 100",
        "found": False,
        "real": (frame.weight >= 100).mean(),
        "synthetic": 0,
    }
    assert "<td>weight &lt; 100</td>" in (tmp_path / "out/report.html").read_text()


class Independent:
    """A plug-in that knows each column by itself."""

    def fit(self, oracle, rows, random):
        assert {"bmi", "obese"}.isdisjoint(oracle.schema.names)
        shares = {m.clique[0]: m.counts.clip(min=1e-9) for m in oracle.discretize(1.0)}
        return pd.DataFrame({name: random.choice(len(p), rows, p=p / p.sum()) for name, p in shares.items()})


def test_rules_wrap_a_plug_ins_rows(tmp_path):
    ppcf_fed.fit(patients(3000), SCHEMA, synthesizer=Independent, settings={"privacy.noise_seed": 0}).save(
        tmp_path / "release"
    )
    rows = ppcf_fed.load(tmp_path / "release").sample(500, seed=0)
    assert (rows.bmi - rows.weight / (rows.height / 100) ** 2).abs().max() < 0.0501
    assert (rows.ward.astype(str) == rows.code.astype(str).map(WARDS)).all()
    assert (rows.weight[rows.code == "K35"] < 100).all()
