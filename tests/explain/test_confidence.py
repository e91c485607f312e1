"""Answers that outlast retraining, on models whose noise is known exactly."""

import pandas as pd
import pytest

from ppcf_fed import InputError
from tests.explain.handmade import PATIENT, ask, changes, doubting, provider

METHODS = ["search", "wachter", "dice", "moc", "nearest"]
CURVES = {"bmi": lambda bmi: (bmi - 29.96) / 5}
ONE = pd.DataFrame([PATIENT])


def noisy(**keys):
    """A BMI that is 2.5 lower is one standard deviation surer."""
    return doubting(provider(CURVES, **keys), lambda _: 0.5)


@pytest.mark.parametrize(("confidence", "bmi"), [(None, 26.7), (0.99, 24.1), (0.5, 29.9), (0, 29.9)])
def test_the_answer_is_the_nearest_that_reaches_the_confidence(confidence, bmi):
    (option,) = ask(noisy(), confidence=confidence).counterfactuals
    assert option["changes"]["bmi"] == pytest.approx(bmi, abs=0.11)
    assert option["confidence"] == pytest.approx(
        0.9 if confidence is None else max(confidence, 0.5), abs=0.015
    )
    assert option["fragile"] == (confidence == 0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_reaches_it(method):
    options = ask(noisy(), method=method).counterfactuals
    assert options
    assert all(option["confidence"] >= 0.9 for option in options)


def test_an_answer_makes_up_for_what_another_run_is_expected_to_take_back():
    model = doubting(provider(CURVES), lambda _: 0.5, drift=0.4)
    assert changes(ask(model))[0]["bmi"] == pytest.approx(26.7 - 0.4 * 5, abs=0.11)


def test_a_change_that_the_model_is_unsure_of_gives_way_to_a_surer_one():
    model = provider(CURVES | {"hdl": lambda hdl: (40 - hdl) / 4})
    doubting(model, lambda rows: 0.1 + abs(rows[:, 2] - 40) / 4)
    assert list(changes(ask(model, confidence=0))[0]) == ["hdl"]
    assert list(changes(ask(model))[0]) == ["bmi"]


def test_where_none_can_reach_it_nearly_the_surest_is_given_and_called_fragile():
    model = noisy(bmi={"max_change": 9})  # a BMI of 28 has a confidence of 0.78
    (option,) = ask(model).counterfactuals
    assert option["fragile"]
    assert 0.73 < option["confidence"] < 0.79
    assert "fragile" in model.describe(ONE)[0]


@pytest.mark.parametrize(("bmi", "close"), [(37, False), (31, True), (29, True), (22, False)])
def test_a_patient_is_told_if_their_own_decision_is_too_close_to_call(bmi, close):
    assert ask(noisy(), {"bmi": bmi}).close_call == close
    assert ("too close to call" in noisy().describe(ONE.assign(bmi=bmi))[0]) == close


def test_a_release_that_kept_no_uncertainty_says_so():
    answer = ask(provider(CURVES))
    assert (answer.close_call, answer.counterfactuals[0]["confidence"]) == (None, None)
    assert "Confidence is unknown" in provider(CURVES).describe(ONE)[0]


def test_the_policy_gives_the_default():
    assert changes(ask(noisy(policy={"confidence": 0}))) == [{"bmi": 29.9}]


def test_a_hidden_risk_hides_every_figure_that_would_give_it_away():
    model, patient = noisy(policy={"hide_risk": True}), ONE.assign(bmi=31, hdl=None)
    (record,) = (explanation.as_dict() for explanation in model.explanations(patient))
    assert [record[key] for key in ("confidence", "close_call")] == [None, None]
    assert (record["factors"], record["worth_measuring"], record["blanks"]) == ([], [], ["hdl"])
    assert record["counterfactuals"][0]["confidence"] is None
    assert "%" not in model.describe(patient)[0]
    with pytest.raises(InputError, match=r"Give 0\.9 or 0"):
        ask(model, confidence=0.7)
