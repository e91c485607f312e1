"""What a decision rests on: its factors and its blanks."""

import numpy as np
import pandas as pd
import pytest

from tests.explain.handmade import PATIENT, ask, changes, provider


def test_factors_are_what_raises_the_risk_against_the_population_worst_first():
    curves = {
        "age": lambda age: (age - 56) / 10,
        "flag": lambda flag: 2 * flag - 1,
        "hdl": lambda hdl: hdl / 99,
    }
    answer = ask(provider(curves), {"age": 90}, fixed=["flag"])
    assert changes(answer) == []
    assert [factor["column"] for factor in answer.factors] == ["age", "flag"]  # this HDL lowers the risk


def test_an_effect_is_the_risk_less_its_mean_over_the_populations_values():
    answer = ask(provider({"flag": lambda flag: np.log(3) * (2 * flag - 1)}))
    assert answer.factors == [{"column": "flag", "effect": pytest.approx(0.75 - (0.75 + 0.25) / 2, abs=0.01)}]


def test_where_the_outcome_is_wanted_factors_are_what_lowers_its_chance():
    (factor,) = ask(provider({"flag": lambda flag: 1 - 2 * flag}, wanted="yes")).factors
    assert factor["effect"] < 0


@pytest.mark.parametrize(("bmi", "decisive"), [(29, True), (12, False)])
def test_a_blank_is_named_with_whether_measuring_it_could_change_the_decision(bmi, decisive):
    model = provider({"bmi": lambda bmi: bmi - 30, "hdl": lambda hdl: (60 - hdl) / 20})
    patient = pd.DataFrame([PATIENT | {"bmi": bmi, "hdl": None}])
    answer = model.explain(patient).iloc[0]
    assert (answer.decision, answer.blanks, answer.worth_measuring) == (0, ["hdl"], ["hdl"] * decisive)
    assert ("could change it" in model.describe(patient)[0]) == decisive
    assert ask(model).blanks == []


def test_changes_that_would_get_a_patient_flagged_do_not_read_as_advice():
    model = provider({"bmi": lambda bmi: bmi - 40}, policy={"both_outcomes": True})
    assert "This is not advice" in model.describe(pd.DataFrame([PATIENT]))[0]


def test_a_warning_may_undo_what_the_rules_advise_but_only_where_the_risk_is_known():
    def warnings(**keys):
        curves = {"bmi": lambda bmi: bmi - 39.96, "smoking": lambda smoking: 4 * (smoking == 2)}
        bmi = {"direction": "down", "advisable": [20, 30]} | keys
        model = provider(curves, policy={"both_outcomes": True}, bmi=bmi, smoking=keys)
        return changes(ask(model, {"smoking": "former"}, k=2))

    assert warnings(risk="rises") == [{"bmi": 40}, {"smoking": "current"}]
    assert warnings() == []
