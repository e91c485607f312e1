"""Answers describe someone who could exist: linked values follow, and every rule holds."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ppcf_fed import Explainer
from ppcf_fed.explain.answers import answer
from ppcf_fed.explain.metrics import answer_figures
from ppcf_fed.explain.population import Links, Residuals
from ppcf_fed.explain.query import Query
from tests.explain.handmade import provider

METHODS = ["search", "wachter", "dice", "moc", "nearest"]
ILL = {"ill": {"categories": ["no", "yes"]}}


def number(low, high, decimals=0, **keys):
    return {"range": [low, high], "decimals": decimals} | keys


def options(model, patient, **request):
    return model.explain(pd.DataFrame([patient]), **request).counterfactuals[0]


def bodies(curves, **keys):
    """A population in which the waist is 30 + 2.4 BMI, give or take 4, and HDL is independent."""
    columns = {"bmi": number(10, 60, 1), "waist": number(50, 180, missing=True), "hdl": number(5, 120)}
    model, random = provider(curves, columns=columns | ILL, **keys), np.random.default_rng(0)
    bmi = random.uniform(18, 45, 4000)
    waist = np.where(random.random(4000) < 0.3, np.nan, 30 + 2.4 * bmi + random.normal(0, 4, 4000))
    model.task.synthetic = model.task.schema.codes(np.c_[bmi, waist, random.normal(50, 10, 4000), 0 * bmi])
    return model


WAIST = {"waist": lambda waist: (waist - 100.5) / 10}
BODY = {"bmi": 38, "waist": 121, "hdl": 50}


def test_the_regressions_find_the_true_slopes_and_residuals_despite_blanks():
    task = bodies({}).task
    residuals = Residuals(task.schema, task.synthetic, [0, 1, 2], np.arange(3))
    links = Links(residuals)
    assert links.linked.tolist() == [[False, True, False], [True, False, False], [False] * 3]
    assert links.slopes[0, 1] == pytest.approx(0.24, rel=0.03)  # BMI's codes are tenths
    low, high = residuals.central(0.025)
    assert [low[1], high[1], high[2]] == pytest.approx([-1.96 * 4, 1.96 * 4, 1.96 * 10], rel=0.08)


@pytest.mark.parametrize("method", METHODS)
def test_linked_values_move_together(method):
    found = options(bodies(WAIST), BODY, method=method)
    assert found
    for option in found:
        assert abs(option["changes"]["waist"] - 30 - 2.4 * option["changes"]["bmi"]) < 12
        assert not option["unusual"]


def test_the_words_tell_what_is_done_from_what_follows():
    model = bodies({"bmi": lambda bmi: bmi - 29.96}, waist={"max_change": 19})
    (option,) = options(model, BODY)
    assert (option["changes"], option["follows"]) == ({"bmi": 29.9, "waist": 102}, ["waist"])
    (words,) = model.describe(pd.DataFrame([BODY]))
    assert "If bmi were 29.9 instead of 38 (waist would fall to about 102)." in words


def test_where_a_value_cannot_follow_only_a_change_that_stays_usual_is_given():
    assert options(bodies(WAIST), BODY, fixed=["bmi"]) == []
    (option,) = options(bodies(WAIST), {"bmi": 31, "waist": 105, "hdl": 50}, max_changes=1)
    assert option["changes"] == {"waist": 100}


def test_a_usual_answer_beats_a_nearer_unusual_one():
    model = bodies(WAIST | {"hdl": lambda hdl: (50 - hdl) / 9})
    assert options(model, BODY, fixed=["bmi"], weights={"hdl": 5})[0]["changes"]["hdl"] > 55


def test_for_an_outside_model_an_unusual_answer_is_the_last_resort_and_is_called_so():
    release = bodies({})
    explainer = Explainer(SimpleNamespace(predict_proba=lambda rows: rows.waist > 100), release)
    explainer.task.synthetic = release.task.synthetic
    assert not options(explainer, BODY)[0]["unusual"]
    (option,) = options(explainer, BODY, fixed=["bmi"])
    assert (option["changes"], option["unusual"]) == ({"waist": 100}, True)


def test_real_rows_and_not_synthetic_ones_judge_plausibility():
    careless, real = (
        provider(WAIST, columns=bodies({}).task.schema.model_dump()["columns"]),
        bodies({}).task.synthetic,
    )
    own = real[(real[:, 1] > 65) & (real[:, 1] < 131)][:50]
    for model, low, high in ((careless, 0, 0.3), (bodies(WAIST), 0.95, 1)):
        query = Query(model.task, model.request(), model.task.schema.rows(own), own, 0)
        assert low <= answer_figures(query, *answer(query), real)["plausibility"] <= high


def test_a_blank_does_not_follow():
    (option,) = options(bodies({"bmi": lambda bmi: bmi - 29.96}), BODY | {"waist": None})
    assert option["changes"] == {"bmi": 29.9}


def weighing(**bmi):
    columns = {
        "height": number(150, 200, mutable=False),
        "weight": number(40, 130, 1),
        "bmi": number(10, 60, 1, formula="weight / (height / 100) ** 2", **bmi),
    }
    return provider({"bmi": lambda bmi: (bmi - 24.96) / 3}, columns=columns | ILL)


HEAVY = {"height": 200, "weight": 120, "bmi": 30}


@pytest.mark.parametrize("method", METHODS)
def test_a_derived_value_is_worked_out_anew(method):
    found = options(weighing(), HEAVY, method=method)
    assert found
    for option in found:
        assert option["follows"] == ["bmi"]
        assert option["changes"]["bmi"] == pytest.approx(option["changes"]["weight"] / 4, abs=0.051)


@pytest.mark.parametrize(
    ("rules", "request_", "bmi"),
    [
        ({"max_change": 5.2}, {}, [24.9]),
        ({"max_change": 4}, {}, []),
        ({"mutable": False}, {}, []),
        ({}, {"fixed": ["bmi"]}, []),
        ({}, {"max_changes": 1}, []),
        ({}, {"ranges": {"bmi": [20, 22]}}, [22]),
    ],
    ids=str,
)
def test_a_derived_value_keeps_its_own_rules_and_the_requests(rules, request_, bmi):
    found = options(weighing(**rules), HEAVY, **request_)
    assert [option["changes"]["bmi"] for option in found] == pytest.approx(bmi, abs=0.11)


def smoking():
    columns = {"smoker": {"categories": ["no", "yes"]}, "cigarettes": number(1, 60, missing=True)}
    curves = {"smoker": lambda smoker: 2 * smoker - 1}
    return provider(curves, columns=columns | ILL, rules=["(smoker == 'yes') != blank(cigarettes)"])


@pytest.mark.parametrize("method", METHODS)
def test_who_stops_smoking_has_no_cigarettes(method):
    (option,) = options(smoking(), {"smoker": "yes", "cigarettes": 20}, method=method)
    assert (option["changes"], option["follows"]) == ({"smoker": "no", "cigarettes": None}, ["cigarettes"])


def test_a_blank_that_a_rule_calls_for_is_not_unknown():
    assert smoking().explain(pd.DataFrame([{"smoker": "no", "cigarettes": None}])).blanks[0] == []


@pytest.mark.parametrize("method", METHODS)
def test_an_order_is_kept_by_moving_the_other_value_and_never_by_emptying_it(method):
    columns = {"systolic": number(60, 200), "diastolic": number(30, 150, missing=True)}
    curves = {"systolic": lambda systolic: (systolic - 120.5) / 10}
    model = provider(curves, columns=columns | ILL, rules=["diastolic < systolic"])
    patient = {"systolic": 160, "diastolic": 125}
    found = [patient | option["changes"] for option in options(model, patient, method=method)]
    assert found
    assert all(row["diastolic"] < row["systolic"] <= 120 for row in found)
    assert not options(model, patient, method=method, fixed=["diastolic"])


@pytest.mark.parametrize("method", METHODS)
def test_a_number_moves_only_to_values_that_its_rule_allows(method):
    model = provider(
        {"dose": lambda dose: (25 - dose) / 9},
        columns={"dose": number(0, 100)} | ILL,
        rules=["dose in [5, 10, 20, 40, 80]"],
    )
    assert [option["changes"] for option in options(model, {"dose": 10}, method=method)] in (
        [{"dose": 40}],
        [{"dose": 80}] * (method == "dice"),
    )


def test_a_range_is_entered_at_a_value_that_the_rule_allows():
    columns = {"dose": number(0, 100), "bmi": number(10, 60)} | ILL
    model = provider({"bmi": lambda bmi: bmi - 29.5}, columns=columns, rules=["dose in [5, 10, 20, 40, 80]"])
    (option,) = options(model, {"dose": 10, "bmi": 35}, ranges={"dose": [25, 90]})
    assert option["changes"] == {"dose": 40, "bmi": 29}


def test_one_of_a_group_of_flags_is_swapped_for_another():
    columns = dict.fromkeys("abc", number(0, 1))
    model = provider(
        {"a": lambda a: a, "b": lambda b: -b, "c": lambda c: c},
        columns=columns | ILL,
        rules=["a + b + c == 1"],
    )
    for own in "ac":
        (option,) = options(model, dict.fromkeys("abc", 0) | {own: 1})
        assert option["changes"] == {own: 0, "b": 1}
