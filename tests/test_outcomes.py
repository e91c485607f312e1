"""Three or more classes, a number, the time to an event and no target, each from a table to its report."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import yaml
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import log_loss, r2_score, roc_auc_score

import ppcf_fed
from ppcf_clients.records import HELD_OUT, store_records
from ppcf_clients.statistics import statistic
from ppcf_fed.data.readers.tables import read_frame
from ppcf_fed.data.schema import Schema
from ppcf_fed.deployment.hospital import Terms, _patients
from ppcf_fed.errors import InputError, TrainingError
from ppcf_fed.evaluation import scores
from ppcf_fed.evaluation.attacks.audit.checks import extreme_rows
from ppcf_fed.evaluation.classifier import classifier_figures
from ppcf_fed.evaluation.metrics import header, release_figures
from ppcf_fed.evaluation.outcomes import outcome_figures
from ppcf_fed.evaluation.reports.run import write_run_report
from ppcf_fed.federation.messages import Sum
from ppcf_fed.federation.pacing import allowed_seconds
from ppcf_fed.federation.queries import Gradient, Losses, Risks
from ppcf_fed.federation.responses import Curve, Response
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.features import Features
from ppcf_fed.models.heads import ClassOdds
from ppcf_fed.models.survival import kaplan_meier
from ppcf_fed.provider import Provider
from ppcf_fed.serving.app import create_app
from ppcf_server.evaluation import evaluate
from tests.support import SCHEMA, independent_epsilon, patients, record, scenario_for

PREDICTORS = {name: keys for name, keys in SCHEMA["columns"].items() if name != "ill"}
STATES = ["well", "=mild, or so", "severe", "dead"]
STAY = {"range": [0, 1e9], "decimals": 0, "unit": "days"}
SCHEMAS = {
    "classes": {"target": "state", "wanted": STATES[:2], "columns": {"state": {"categories": STATES}}},
    "number": {"target": "stay", "wanted": [None, 9], "columns": {"stay": STAY | {"range": [0, 365]}}},
    "time": {
        "target": "died",
        "time": "days",
        "horizon": 100,
        "columns": {"days": STAY | {"range": [0, 1000]}, "died": {"categories": [0, 1]}},
    },
    "none": {"columns": {}},
}
SCHEMAS = {kind: keys | {"columns": PREDICTORS | keys["columns"]} for kind, keys in SCHEMAS.items()}
MODELLED = ["classes", "number", "time"]


def cohort(count, seed=0):
    """With each outcome, and what a perfect model would say of it."""
    frame, random = patients(count, seed), np.random.default_rng(seed + 1)
    harm = ((frame.age - 55) / 25 + (frame.bmi.fillna(27.5) - 27.5) / 7).to_numpy()
    odds = np.exp(np.outer(harm, [-1, 0, 0.3, 1.2]))
    chances = odds / odds.sum(axis=1, keepdims=True)
    rate, mean = np.exp(0.7 * harm) / 200, np.exp(1.9 + 0.3 * harm)
    # The young leave early, and over a third of all are censored before the horizon.
    event, leaving = random.exponential(1 / rate), random.uniform(0, 2.5 * frame.age + 60)
    return frame.assign(
        state=np.array(STATES)[(chances.cumsum(axis=1) < random.random((count, 1))).sum(axis=1)],
        stay=random.poisson(mean),
        days=np.ceil(np.minimum(event, leaving)).astype(int),
        died=(event < leaving).astype(int),
        true_event=event <= 100,
        true_mean=mean,
        true_risk=1 - np.exp(-100 * rate),
        **{f"true_{name}": chance for name, chance in zip(STATES, chances.T, strict=True)},
    )


OTHERS = cohort(4000, seed=5)


@pytest.fixture(scope="module")
def cohort_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("outcomes") / "cohort.csv"
    cohort(6000).filter(regex="^(?!true)").to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def trained(cohort_file):
    @cache
    def train(kind):
        settings = {"synthesizer.discriminators": "wide", "hospitals.count": 2, "privacy.noise_seed": 0}
        run = record(scenario_for(cohort_file, SCHEMAS[kind]), settings)
        return run, Provider(run.release)

    return train


def test_each_class_gets_its_chance_and_the_unwanted_ones_make_up_the_risk(trained):
    release = trained("classes")[1]
    told = release.predict(OTHERS)
    assert list(told) == ["row", "risk", "decision", *(f"p_{name}" for name in STATES)]
    assert np.allclose(told.p_severe + told.p_dead, told.risk)
    assert np.allclose(told.filter(like="p_").sum(axis=1), 1)
    best = log_loss(OTHERS.state, OTHERS[[f"true_{name}" for name in release.classes_]])
    assert log_loss(OTHERS.state, release.predict_proba(OTHERS)) < best + 0.03


def test_a_number_gets_its_mean_and_the_risk_of_falling_outside(trained):
    release = trained("number")[1]
    told = release.predict(OTHERS)
    assert r2_score(OTHERS.stay, told.prediction) > r2_score(OTHERS.stay, OTHERS.true_mean) - 0.03
    assert np.abs(told.risk - stats.poisson.sf(9, OTHERS.true_mean)).mean() < 0.04
    assert re.search(r"stay being over 9 days .* about \d+\.\d days\.", release.describe(OTHERS[:1])[0])


def test_censored_patients_count_neither_as_survivors_nor_as_nobody(trained):
    risks = trained("time")[1].predict(OTHERS.drop(columns=["days", "died"])).risk
    event, known = (OTHERS.died == 1) & (OTHERS.days <= 100), (OTHERS.died == 1) | (OTHERS.days >= 100)
    truth = OTHERS.true_risk.mean()
    assert event.mean() + 0.05 < truth < event[known].mean() - 0.05
    assert risks.mean() == pytest.approx(truth, abs=0.02)
    assert np.abs(risks - OTHERS.true_risk).mean() < 0.04


@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_release_is_stored_measured_and_reported(trained, kind, tmp_path):
    run, release = trained(kind)
    release.save(tmp_path / "release")
    again = ppcf_fed.load(tmp_path)
    assert again.sample(50, seed=1).equals(release.sample(50, seed=1))
    ledger = json.loads((tmp_path / "release/ledger.json").read_text())
    assert 0.93 < independent_epsilon(ledger["hospitals"]["hospital-1"], ledger["delta"]) <= 1
    rows = run.cohort.pooled[:1500], run.cohort.test
    metrics = header(*rows) | release_figures(again, *rows, None, ("smoking",))
    metrics |= {"federation": {"hospitals": 2, "exchanges": 1, "hospitals_lost": 0}, "seconds": {"train": 1}}
    write_run_report(tmp_path, again, json.loads(json.dumps(metrics)))
    words = {
        "classes": "<td>Log loss",
        "number": "<td>R²",
        "time": "<td>Concordance",
        "none": "synthetic rows</h1>",
    }
    assert words[kind] in (tmp_path / "report.html").read_text()
    assert metrics["synthetic"]["tvd2"] < 0.15
    if kind == "time":  # censoring depends on age here, which the weights do not know
        assert metrics["classifier"]["positive_share"] == pytest.approx(OTHERS.true_risk.mean(), abs=0.05)
        assert metrics["synthetic"]["survival_gap"] < 0.05


@pytest.mark.parametrize("kind", MODELLED)
def test_answers_lower_the_risk_with_confidence_and_leave_the_outcome_alone(trained, kind):
    release = trained(kind)[1]
    told = release.explain(OTHERS[:30])
    options = [option for options in told.counterfactuals for option in options]
    assert options
    assert all(option["risk"] < release.manifest.threshold and option["confidence"] for option in options)
    assert {name for option in options for name in option["changes"]} <= {"bmi", "dose", "smoking"}
    predicted = release.predict(OTHERS[:30])
    assert told[predicted.columns].equals(predicted)


@pytest.mark.parametrize("kind", MODELLED)
def test_the_page_asks_for_no_outcome_and_a_hidden_risk_hides_the_estimates(trained, kind):
    body = {"patients": [{"age": 80, "bmi": 35, "dose": 0, "smoking": "current"}]}
    for hidden in (False, True):
        release = Provider(trained(kind)[0].release, ppcf_fed.policy.Policy(hide_risk=hidden))
        client = TestClient(create_app(release), base_url="http://localhost")
        assert release.schema.outcome.risk_of in client.get("/").text.replace("&#39;", "'")
        (predicted,) = client.post("/predict", json=body).json()["results"]
        explained = client.post("/explain", json=body | {"words": True}).json()
        assert {key: explained["results"][0].get(key) for key in predicted} == predicted
        assert all((predicted[key] is None) == hidden for key in predicted.keys() - {"row", "decision"})
        assert bool(re.search(r"\d%|about \d", explained["words"][0]["score"])) != hidden


def test_without_a_target_only_rows_are_given(trained, tmp_path, ppcf):
    run, release = trained("none")
    release.save(tmp_path / "release")
    OTHERS[:2].to_csv(tmp_path / "new.csv", index=False)
    assert not any(charge.purpose == "classifier" for charge in run.federation.charges["hospital-1"])
    assert ppcf("sample", tmp_path, "-n", 3, "--where", "age=60:70")[0] == 0
    for command in (["predict", tmp_path, tmp_path / "new.csv"], ["explain", tmp_path, tmp_path / "new.csv"]):
        code, printed, message = ppcf(*command)
        assert (code, printed) == (2, "")
        assert "synthetic rows only" in message
    with pytest.raises(InputError, match="synthetic rows only"):
        create_app(release)
    with pytest.raises(InputError, match="no `target` to predict"):
        ppcf_fed.fit(OTHERS, SCHEMAS["none"], classifier="mlp")


@pytest.mark.parametrize(("kind", "kept"), [("none", 1), ("time", 0.8)])
def test_a_hospital_holds_out_patients_only_for_a_model(cohort_file, kind, kept):
    terms = Terms.model_construct(table=cohort_file, each_row_is_a_patient=True)
    parts = _patients(cohort_file.parent, terms, Schema.model_validate(SCHEMAS[kind]), 0.0, True)
    assert [len(part.codes) / 6000 for part in parts] == pytest.approx([kept, 1 - kept], abs=0.02)


def test_a_class_with_a_comma_stays_one_column(trained, tmp_path, ppcf):
    trained("classes")[1].save(tmp_path / "release")
    OTHERS[:3].assign(age=[50, "old", 60]).to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "told.csv").write_text(ppcf("predict", tmp_path, tmp_path / "new.csv")[1])
    assert pd.read_csv(tmp_path / "told.csv")["p_=mild, or so"].isna().tolist() == [False, True, False]


def held_out(run):
    schema = run.scenario.data.table_schema
    return schema.codes(read_frame(OTHERS, schema.columns))


@pytest.fixture(scope="module")
def evaluated(trained):
    """As a deployment evaluates, on the same hospitals."""

    @cache
    def ask(kind):
        run = trained(kind)[0]
        for half, context in enumerate(run.grid.contexts.values()):
            store_records(context.state, held_out(run)[half::2], HELD_OUT)
        return evaluate(run.federation, run.release)

    return ask


@pytest.mark.parametrize(
    ("kind", "names"),
    [("classes", ["log_loss", "accuracy"]), ("number", ["r2", "mean_absolute_error"]), ("time", [])],
)
def test_a_deployments_private_figures_are_near_the_exact_ones(trained, evaluated, kind, names):
    (run, release), private = trained(kind), evaluated(kind)
    exact = classifier_figures(release.task, held_out(run)) | outcome_figures(release, held_out(run))
    if kind == "time":  # against the events that censoring hid, too
        exact["auc"] = roc_auc_score(OTHERS.true_event, release.predict(OTHERS).risk)
    assert private.patients.value == pytest.approx(len(OTHERS), abs=4 * private.patients.noise)
    for name in ["auc", *names]:
        found = getattr(private, name)
        assert found.noise < 0.15 * exact[name]
        assert found.value == pytest.approx(exact[name], abs=3 * found.noise + 0.02)


def largest_move(run):
    """That an extreme row gives any sum of the run, over its sensitivity, by the kind of query."""
    schema, moves = run.scenario.data.table_schema, {}
    rows = extreme_rows(schema, np.random.default_rng(0))
    for asked, _ in run.grid.exchanges:
        if isinstance(task := next(iter(asked.values())), Sum):
            lengths = (np.linalg.norm(statistic(task.query, row[None], schema)) for row in rows)
            moves[task.query.kind] = max(moves.get(task.query.kind, 0), max(lengths) / task.query.sensitivity)
    return moves


@pytest.mark.parametrize("kind", MODELLED)
def test_no_extreme_number_or_time_moves_a_message_past_its_sensitivity(trained, evaluated, kind):
    evaluated(kind)
    moves = largest_move(trained(kind)[0])
    assert moves.keys() >= {"counts", "gradient", "risks"} | ({"losses"} if kind != "time" else set())
    assert max(moves.values()) <= 1
    assert min(moves["gradient"], moves["risks"], moves.get("losses", 1)) > 0.7


def test_the_audit_reads_the_questions_about_a_number(trained):
    keys = {"audit": {"canaries": 10, "shadows": 1}}
    assert ppcf_fed.attack(trained("number")[1], OTHERS[:300], OTHERS[300:400], keys)["audit"]["passed"]


def test_that_check_catches_a_number_that_is_not_trimmed(trained, evaluated, monkeypatch):
    evaluated("number")
    monkeypatch.setattr(Response, "of", lambda _, schema, codes, risks: (codes[:, 4] / 20, risks * 0 + 1))
    monkeypatch.setattr(np, "fmin", lambda losses, caps: losses)
    moves = largest_move(trained("number")[0])
    assert min(moves["gradient"], moves["losses"]) > 2


CURVES = st.none() | st.dictionaries(st.integers(-(2**52), 2**52), st.floats(0, 1), min_size=1).map(
    lambda points: Curve(column=4, knots=np.array(sorted(points)), heights=np.array(list(points.values())))
)


@given(
    labels=CURVES,
    weights=CURVES,
    seen=CURVES,
    reach=st.floats(0.01, 1),
    scale=st.sampled_from([0, 1, 1e5]),
    cap=st.floats(1e-30, 1e30),
)
def test_no_response_or_cap_takes_a_row_past_its_sensitivity(
    trained, labels, weights, seen, reach, scale, cap
):
    release = trained("number")[0].release
    keys = SCHEMAS["number"]
    schema = Schema.model_validate(keys | {"columns": keys["columns"] | {"stay": STAY}})
    classifier = release.classifier.model_copy(update={"weights": scale * release.classifier.weights})
    terms = {
        "classifier": classifier,
        "response": Response(labels=labels, weights=weights, seen=seen, reach=reach),
    }
    for query in (
        Gradient(**terms, projection=np.ones((len(classifier.weights), 2)), clip=0.1),
        Risks(**terms, cuts=np.array([0.5])),
        Losses(**terms, head=release.model.head, caps=np.full(3, cap)),
    ):
        rows = extreme_rows(schema, np.random.default_rng(0))[:8]
        each = np.array([statistic(query, row[None], schema) for row in rows])
        assert np.linalg.norm(each, axis=1).max() <= query.sensitivity
        assert (each.sum(axis=0) == statistic(query, rows, schema)).all()


def tied_classes():
    """Each wanted class is as likely as an unwanted one, so that rounding decides which is likeliest."""
    random, names = np.random.default_rng(0), [f"class {at}" for at in range(24)]
    columns = {"age": {"range": [0, 99], "decimals": 0}, "y": {"categories": names}}
    schema = Schema.model_validate({"columns": columns, "target": "y", "wanted": names[:12]})
    features = Features(knots={0: np.array([0, 99])})
    even = Classifier(features=features, hidden=np.zeros((2, 0)), weights=np.zeros(2))
    odds = [even.changed(weights=random.normal(size=2)) for _ in range(12)]
    head = ClassOdds(against_reference=dict(enumerate(odds + odds[::-1])))
    return schema, Losses(classifier=even, head=head, caps=np.ones(2))


def test_a_row_has_the_same_losses_alone_as_among_others():
    schema, query = tied_classes()
    rows = np.random.default_rng(0).integers(schema.levels, size=(500, 2))
    assert (sum(statistic(query, row[None], schema) for row in rows) == statistic(query, rows, schema)).all()


def test_time_is_allowed_for_the_most_classes_even_where_none_has_odds():
    query = tied_classes()[1].model_copy(update={"head": ClassOdds(against_reference={})})
    rows, measured = 2**23, 2.5e-6  # seconds for a row among 100 classes
    assert allowed_seconds(Sum(purpose="any", noise_multiplier=1, query=query), rows) > 3 * measured * rows


@pytest.mark.parametrize("heights", [[0, 1.01], [-0.01, 1], [0.5]])
def test_a_response_beyond_zero_and_one_is_malformed(heights):
    with pytest.raises(ValueError, match="height"):
        Curve(column=0, knots=np.array([0, 9]), heights=np.array(heights))


@pytest.mark.parametrize("kind", ["classes", "none"])
def test_a_hospital_refuses_a_question_about_another_outcome(trained, kind):
    other, federation = trained("number")[0].release, trained(kind)[0].federation
    query = Losses(classifier=other.classifier, head=other.model.head, caps=np.ones(3))
    federation.turn_to_held_out()
    with pytest.raises(TrainingError, match="another outcome"):
        federation.sum("evaluation", query, 0.01)
    trained(kind)[0].grid.exchanges.pop()


@pytest.mark.parametrize(
    ("kind", "keys", "fault"),
    [
        ("classes", {"wanted": None}, "with `positive`, or name the `wanted`"),
        ("classes", {"wanted": STATES}, "every class"),
        ("classes", {"wanted": ["well", "sever"]}, "Did you mean 'severe'"),
        ("number", {"wanted": None}, "needs `wanted: "),
        ("number", {"wanted": ["nan", 3]}, "needs `wanted: "),
        ("number", {"wanted": [9, 3]}, "holds no value"),
        ("number", {"wanted": [None, None]}, "whole range"),
        ("number", {"positive": 3}, "Replace `positive`"),
        ("number", {"target": "bmi"}, "no blanks"),
        ("time", {"horizon": None}, "both `time` and `horizon`"),
        ("time", {"horizon": 2000}, "inside the range"),
        ("time", {"time": "smoking"}, "must be a number"),
        ("time", {"time": "day"}, "Did you mean 'days'"),
        ("time", {"target": "smoking"}, "which category"),
        ("time", {"wanted": 0}, "Remove `wanted`"),
        ("none", {"horizon": 5}, "needs a `target`"),
    ],
)
def test_a_faulty_outcome_is_refused_with_its_remedy(cohort_file, kind, keys, fault):
    with pytest.raises(InputError, match=fault):
        ppcf_fed.check(scenario_for(cohort_file, SCHEMAS[kind] | keys))


@pytest.mark.parametrize("kind", SCHEMAS)
def test_check_plans_each_outcome_and_leaves_out_rows_that_lack_it(kind):
    frame = cohort(300).astype({"state": object, "stay": object, "days": object})
    frame.loc[:9, ["state", "stay", "days"]] = [[None] * 3, ["unknown"] * 3] * 5
    data = {"train": frame, "test": cohort(60), "schema": SCHEMAS[kind], "skip_unknown_outcomes": True}
    plan = ppcf_fed.check({"data": data})
    assert f"{300 if kind == 'none' else 290} rows at" in plan
    assert sum(map(float, re.findall(r"^ +([\d.]+)%  ", plan, re.M))) == pytest.approx(100, abs=0.3)


@pytest.mark.parametrize(
    ("target", "options", "condition"),
    [
        ("state", {"wanted": ["well", "severe"]}, "state = =mild, or so or dead"),
        ("state", {"wanted": "well, severe"}, "state = =mild, or so or dead"),
        ("stay", {"wanted": "3:9"}, "stay under 3 or over 9"),
        ("stay", {"wanted": [None, 900]}, "stay over 900"),
        ("stay", {}, "stay over [5-8]"),
        ("died", {"time": "days", "horizon": 2000}, "died = 1 within 2000 days"),
        ("survived", {"time": "days", "horizon": 100}, "survived = no within 100 days"),
    ],
)
def test_init_drafts_each_outcome(target, options, condition):
    frame = OTHERS.assign(survived=np.where(OTHERS.died, "no", "yes"))
    text = ppcf_fed.init(frame, target, columns=["age"], epsilon=4, **options)
    schema = Schema.model_validate(yaml.safe_load(text)["data"]["schema"])
    assert re.fullmatch(condition, schema.outcome.condition)


def test_init_needs_no_target_and_still_publishes_no_patient_as_a_header(tmp_path):
    OTHERS[["smoking", "state"]].to_csv(tmp_path / "a.csv", index=False)
    ppcf_fed.init(tmp_path / "a.csv", out=tmp_path / "a.yaml", epsilon=4)
    assert "there is no target" in ppcf_fed.check(tmp_path / "a.yaml")
    OTHERS[["smoking", "state"]].to_csv(tmp_path / "b.csv", index=False, header=False)
    with pytest.raises(InputError, match="looks like a patient's row"):
        ppcf_fed.init(tmp_path / "b.csv")


@given(st.integers(0, 100))
def test_the_scores_agree_with_other_implementations(seed):
    random = np.random.default_rng(seed)
    times, events, risks = random.integers(9, size=40), random.random(40) < 0.6, random.integers(6, size=40)
    theirs = stats.ecdf(stats.CensoredData.right_censored(times, ~events)).sf.evaluate(np.arange(-1, 10))
    assert kaplan_meier(times, events, np.arange(-1, 10)) == pytest.approx(theirs)
    weights = random.random(40)
    assert scores.auc(events, risks, weights) == pytest.approx(
        roc_auc_score(events, risks, sample_weight=weights)
    )
    # With no censoring, concordance is Somers' D on the scale of an AUC.
    somers = stats.somersd(times, -risks).statistic
    assert scores.concordance(times, events | True, risks) == pytest.approx((1 + somers) / 2)
