import json

import numpy as np
import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed import InputError
from tests.explain.handmade import PATIENT, ask, changes, provider

CURVES = {"bmi": lambda bmi: (bmi - 29.96) / 5}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"k": 0}, "k: '0' should be greater"),
        ({"k": 6}, "at most 5"),
        ({"method": "serch"}, "Did you mean 'search'"),
        ({"fixd": ["bmi"]}, "Did you mean 'fixed'"),
        ({"fixed": ["bni"]}, "Did you mean 'bmi'"),
        ({"fixed": ["ill"]}, "no column 'ill'"),
        ({"ranges": {"bmi": [30, 20]}}, "the lowest and then the highest"),
        ({"ranges": {"bmi": [np.nan, 20]}}, "two numbers"),
        ({"ranges": {"smoking": ["formr"]}}, "Did you mean 'former'"),
        ({"ranges": {"smoking": [""]}}, "list at least one category, and no blank"),
        ({"ranges": {"bmi": [20, 25], "BMI": [30, 31]}}, "'bmi' appears twice"),
        ({"weights": {"bmi": 0}}, "weights.bmi"),
        ({"confidence": 90}, "confidence: '90' should be less than 1"),
        ({"margin": 0.5}, "less than 0.5"),
        ({"dice": {"variant": "random", "proximity_weight": 1}}, "only the gradient"),
    ],
)
def test_a_bad_request_names_its_fault(request_, message):
    with pytest.raises(InputError, match=message):
        ask(provider(CURVES, policy={"max_k": 5}), **request_)


def test_a_hidden_risk_is_nowhere():
    model, patients = provider(CURVES, policy={"hide_risk": True}), pd.DataFrame([PATIENT])
    answer = ask(model)
    assert np.isnan([answer.risk, model.predict(patients).risk[0]]).all()
    assert {option["risk"] for option in answer.counterfactuals} == {None}
    assert "%" not in model.describe(patients)[0]
    with pytest.raises(InputError, match="hides the risk"):
        ask(model, margin=0.1)


def test_the_operators_margin_and_cap_are_the_defaults():
    curves = CURVES | {"hdl": lambda hdl: (40 - hdl) / 10, "flag": lambda flag: flag - 1}
    answer = ask(provider(curves, policy={"margin": 0.2, "max_k": 2}), margin=0.1)
    assert [option["risk"] < 0.3 for option in answer.counterfactuals] == [True, True]


def test_the_other_outcome_is_explained_only_if_the_operator_allows_it():
    assert changes(ask(provider(CURVES), {"bmi": 25})) == []
    assert changes(ask(provider(CURVES, policy={"both_outcomes": True}), {"bmi": 25}, k=1)) == [{"bmi": 30}]


def test_a_range_may_leave_one_end_open():
    assert changes(ask(provider(CURVES), k=1, ranges={"bmi": (None, np.float32(25))})) == [{"bmi": 25}]


def test_a_bad_seed_is_named():
    with pytest.raises(InputError, match="seed: -1"):
        provider(CURVES).sample(1, seed=-1)


def test_the_command_takes_names_that_hold_its_own_separators(ppcf, monkeypatch, tmp_path):
    columns = {
        "dose": {"range": [0, 9], "decimals": 0},
        "dose=mg": {"range": [0, 9], "decimals": 0},
        "ratio": {"categories": ["1:2", "1:4", "a", "b"]},
        "ill": {"categories": ["no", "yes"]},
    }
    model = provider({"dose=mg": lambda dose: dose - 7.5, "ratio": lambda code: -code / 9}, columns=columns)
    monkeypatch.setattr(ppcf_fed, "load", lambda _: model)
    (tmp_path / "patient.csv").write_text("dose,dose=mg,ratio\n9,9,b\n")

    def first(*options):
        code, lines, message = ppcf("explain", "release", tmp_path / "patient.csv", "--json", *options)
        return message if code else json.loads(lines)["counterfactuals"][0]["changes"]

    assert first("--range", "dose=mg=:5", "--weight", "dose=mg=2") == {"dose=mg": 5}
    assert first("--range", "ratio=1:4", "--range", "ratio=1:2") == {"dose=mg": 7, "ratio": "1:4"}
    assert first("--range", "ratio=a:b") == {"dose=mg": 7}
    assert "two numbers" in first("--range", "dose=1:2", "--range", "dose=3:4")
