"""Explaining a model of the user's own, in Python and from an ONNX file."""

import json
import os
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ppcf_fed import Explainer, InputError
from ppcf_fed.explain.wording import OUTSIDE
from ppcf_fed.serving.app import create_app
from tests.explain.handmade import COLUMNS, PATIENT, ask, changes, provider

RELEASE = provider({})
ROWS = RELEASE.sample(600, seed=0).drop(columns="ill")
ILL = (ROWS.age - 56) / 30 + (ROWS.bmi - 35) / 6 + ROWS.flag + (ROWS.smoking == "current") > 1
MODELS = {
    "boosted": GradientBoostingClassifier(n_estimators=30, random_state=0),
    "forest": RandomForestClassifier(20, max_depth=6, random_state=0),
    "network": MLPClassifier([8], solver="lbfgs", tol=0.01, random_state=0),
}


def fitted(classifier, labels=None):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer(
        (OneHotEncoder(), ["smoking", "flag"]), (numbers, ["age", "bmi", "hdl"])
    )
    # In another order than the schema's.
    return make_pipeline(encoder, classifier).fit(
        ROWS.iloc[:, ::-1], ILL.astype(int) if labels is None else labels
    )


def model_of(function, **attributes):
    return SimpleNamespace(predict_proba=function, **attributes)


def by_bmi(rows):
    return np.column_stack([rows.bmi < 30, rows.bmi >= 30]).astype(float)


@pytest.mark.parametrize("kind", MODELS)
def test_every_answer_is_valid_for_the_users_own_rows_and_calls_are_batched(kind):
    pipeline, calls = fitted(MODELS[kind]), []
    counted = model_of(lambda rows: calls.append(1) or pipeline.predict_proba(rows))
    counted.feature_names_in_ = pipeline.feature_names_in_
    patients = ROWS[:60].assign(age=ROWS.age.clip(upper=90) + 0.4).iloc[:, ::-1]  # finer than the schema
    answers = Explainer(counted, RELEASE, threshold=0.2).explain(patients)
    assert answers.risk.tolist() == pytest.approx(pipeline.predict_proba(patients)[:, 1])
    assert answers.counterfactuals.map(bool).tolist() == (answers.risk >= 0.2).tolist()
    found = answers.counterfactuals.explode().dropna()
    rows = pd.DataFrame([patients.loc[row].to_dict() | option["changes"] for row, option in found.items()])
    risks = pipeline.predict_proba(rows.astype({"flag": int}))[:, 1]
    assert risks.tolist() == pytest.approx([option["risk"] for option in found])
    assert risks.max() < 0.2
    assert len(calls) < 80


def test_changes_that_help_only_together_are_found_and_none_overshoots():
    model = model_of(lambda rows: 1.0 - ((rows.bmi < 30) & (rows.hdl > 55) & (rows.flag == 0)))
    assert changes(ask(Explainer(model, RELEASE)))[0] == {"bmi": 29.9, "hdl": 56, "flag": "0"}


@pytest.mark.parametrize("classes", [["no", "yes"], [0, 1], [False, True], [0.0, 1.0], [-1, 1], None])
def test_the_positive_class_is_found_however_it_is_named(classes):
    assert (
        Explainer(model_of(by_bmi, classes_=classes), RELEASE).predict(pd.DataFrame([PATIENT])).risk[0] == 1
    )


def test_classes_in_another_order_are_followed():
    explainer, patient = Explainer(model_of(by_bmi, classes_=["yes", "no"]), RELEASE), pd.DataFrame([PATIENT])
    assert explainer.predict(patient).risk[0] == 0
    assert explainer.predict_proba(patient).tolist() == [[1, 0]]


def test_numbered_classes_that_could_mean_either_outcome_must_be_named():
    release = provider({}, columns=COLUMNS | {"ill": {"categories": ["zero", "yes"]}})
    with pytest.raises(InputError, match="more than one order"):
        Explainer(model_of(by_bmi, classes_=[0, 1]), release)
    assert ask(Explainer(model_of(by_bmi, classes_=[0, 1]), release, classes=["zero", "yes"])).risk == 1


def test_with_three_classes_the_patient_is_led_to_the_wanted_one():
    def chances(rows):
        return np.column_stack([rows.bmi > 30, rows.bmi < 20, rows.bmi.between(20, 30)]).astype(float)

    release = provider(
        {}, wanted="normal", columns=COLUMNS | {"ill": {"categories": ["low", "normal", "yes"]}}
    )
    explainer = Explainer(model_of(chances, classes_=["yes", "low", "normal"]), release)
    assert [changes(ask(explainer, {"bmi": bmi})) for bmi in (15, 37)] == [[{"bmi": 20}], [{"bmi": 30}]]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (object(), "has no `predict_proba`"),
        (LogisticRegression(), "raised NotFittedError"),
        (model_of(lambda rows: rows.weight, feature_names_in_=["weight"]), "fitted with 'weight'"),
        (model_of(lambda rows: by_bmi(rows)[:1]), r"shape \(1, 2\) for 3 patients"),
        (model_of(lambda rows: by_bmi(rows) * np.nan), "not probabilities"),
        (model_of(lambda rows: rows.bmi), "not probabilities"),
        (model_of(lambda rows: rows.smoking), "not of numbers"),
        (model_of(by_bmi, classes_=["cat", "dog"]), r"\(cat, dog\) are not the outcomes of 'ill'"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_at_once(model, message):
    with pytest.raises(InputError, match=message):
        Explainer(model, RELEASE)


def test_a_threshold_in_percent_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        Explainer(model_of(by_bmi), RELEASE, threshold=20)


def test_the_words_the_replies_and_the_page_say_what_the_promise_covers():
    explainer = Explainer(model_of(by_bmi), RELEASE, threshold=0.2)
    (words,) = explainer.describe(pd.DataFrame([PATIENT]))
    assert OUTSIDE in words
    assert "its threshold is 20.0%" in words
    assert ask(explainer).notice == OUTSIDE
    for served, told in ((explainer, True), (RELEASE, False)):
        client = TestClient(create_app(served), "http://localhost")
        replies = [client.post(path, json={"patients": [PATIENT]}) for path in ("/predict", "/explain")]
        assert [OUTSIDE in reply.text for reply in (*replies, client.get("/"))] == [told] * 3


def exported(path, model, example, **options):
    from skl2onnx import to_onnx

    path.write_bytes(to_onnx(model, example, options={id(model): options}).SerializeToString())
    return path


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("labels", [ILL.astype(int), np.where(ILL, "yes", "no")], ids=["numbers", "names"])
def test_an_exported_pipeline_predicts_as_it_did(tmp_path, labels, zipmap):
    pipeline = fitted(LogisticRegression(), labels)
    example = ROWS.astype(dict.fromkeys(["age", "bmi", "hdl"], "float32") | {"smoking": object})[:1]
    explainer = Explainer(exported(tmp_path / "model.onnx", pipeline, example, zipmap=zipmap), RELEASE)
    assert explainer.predict(ROWS).risk.tolist() == pytest.approx(
        pipeline.predict_proba(ROWS)[:, 1], abs=1e-4
    )
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_an_exported_encoder_gets_blanks_and_numerals_as_it_was_fitted_to_them(tmp_path):
    release = provider(
        {}, columns={name: COLUMNS[name] for name in ("bmi", "flag", "ill")}, flag={"missing": True}
    )
    rows = pd.DataFrame(
        {"bmi": ROWS.bmi.astype("float32"), "flag": ROWS.flag.astype(str).astype(object).where(ROWS.age < 70)}
    )
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["flag"]), remainder=StandardScaler()
    )
    pipeline = make_pipeline(encoder, LogisticRegression()).fit(rows, ILL.astype(int))
    explainer = Explainer(exported(tmp_path / "model.onnx", pipeline, rows.dropna()[:1]), release)
    assert explainer.predict(rows).risk.tolist() == pytest.approx(
        pipeline.predict_proba(rows)[:, 1], abs=1e-4
    )


@pytest.fixture
def matrix(tmp_path, monkeypatch):
    """A release of numbers only, and a model that takes them as one matrix."""
    release = provider({}, columns={name: COLUMNS[name] for name in ("age", "bmi", "flag", "ill")})
    monkeypatch.setattr("ppcf_fed.provider.open_release", lambda _: release.release)
    inputs = ROWS[["age", "bmi", "flag"]].to_numpy("float32")
    return exported(tmp_path / "model.onnx", LogisticRegression().fit(inputs, ILL.astype(int)), inputs[:1])


def test_the_command_explains_an_onnx_file(ppcf, matrix, tmp_path):
    pd.DataFrame([PATIENT]).to_csv(tmp_path / "patient.csv", index=False)
    command = "explain", tmp_path / "release", tmp_path / "patient.csv", "--json", "--threshold", 0.2
    code, line, _ = ppcf(*command, "--model", matrix)
    answer = json.loads(line)
    assert (code, answer["notice"]) == (0, OUTSIDE)
    assert 0.18 < answer["counterfactuals"][0]["risk"] < 0.2
    assert "Give it with --model" in ppcf(*command)[2]


def test_a_matrix_of_other_columns_is_refused(matrix):
    with pytest.raises(InputError, match="3 columns, for the schema's 5 predictors"):
        Explainer(matrix, RELEASE)


def test_a_pickle_is_never_opened(tmp_path):
    (tmp_path / "model.onnx").write_bytes(pickle.dumps(LogisticRegression()))
    with pytest.raises(InputError, match="A pickle is never opened"):
        Explainer(tmp_path / "model.onnx", RELEASE)


def test_a_model_cannot_read_another_file(matrix, tmp_path, monkeypatch):
    import onnx
    from onnx import helper, numpy_helper

    nodes = [
        helper.make_node("MatMul", ["X", "W"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["P"]),
    ]
    ends = ([helper.make_tensor_value_info(name, 1, [None, width])] for name, width in (("X", 3), ("P", 2)))
    graph = helper.make_graph(nodes, "g", *ends, [numpy_helper.from_array(np.zeros((3, 2), "float32"), "W")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "whole.onnx")
    assert ask(Explainer("whole.onnx", "release")).risk == 0.5
    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with pytest.raises(InputError, match="in one file"):
        Explainer("split.onnx", "release")
