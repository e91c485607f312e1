"""The default search against brute force, and on hand-made models."""

import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppcf_fed.explain.query import Query
from tests.explain.handmade import PATIENT, ask, changes, provider

SMALL = {
    "a": {"range": [0, 24], "decimals": 0},
    "b": {"range": [0, 19], "decimals": 0, "direction": "down", "max_change": 8},
    "c": {"range": [0, 14], "decimals": 0},
    "d": {"categories": ["0", "1", "2"]},
    "e": {"categories": ["0", "1"]},
    "ill": {"categories": ["no", "yes"]},
}
EVERY_ROW = np.array(list(product(range(25), range(20), range(15), range(3), range(2), [0])))


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 5]))
def test_it_finds_an_answer_where_one_exists_and_the_first_is_nearly_the_nearest(seed, most):
    random = np.random.default_rng(seed)

    def curve(values):
        slopes = np.repeat(np.abs(random.normal(0.08, 0.06, 5)), 6)[: len(values)]
        return np.cumsum(slopes * (1 if len(values) > 3 else 5)) - 0.5

    model = provider(dict.fromkeys("abcde", curve), columns=SMALL)
    task, winning = model.task, EVERY_ROW[model.task.wins(EVERY_ROW)]
    patients = EVERY_ROW[~task.wins(EVERY_ROW)]
    patients = patients[random.permutation(len(patients))[:5]]
    answers = model.explain(pd.DataFrame(patients, columns=list(SMALL)), max_changes=most).counterfactuals
    for own, options in zip(patients, answers, strict=True):
        allowed = winning[np.isin(own[1] - winning[:, 1], range(9)) & ((winning != own).sum(axis=1) <= most)]
        query, owners = Query(task, model.request(), own[None] * 1.0, own[None], 0), 0 * allowed[:, 0]
        allowed = allowed[query.permits(owners, allowed).all(axis=1) & ~query.unusual(owners, allowed)]
        assert bool(options) == bool(len(allowed))
        if options:
            first = [
                int(options[0]["changes"].get(name, value)) for name, value in zip(SMALL, own, strict=True)
            ]
            assert task.distance(own, np.array(first)) <= 1.05 * task.distance(own, allowed).min()


def test_the_first_answer_only_just_wins_and_is_not_repeated_a_hair_further():
    answer = ask(provider({"bmi": lambda bmi: bmi - 29.96}))
    assert changes(answer) == [{"bmi": 29.9}]
    assert "No other option" in answer.reason


def test_other_categories_are_other_options_unless_they_lie_along_a_scale():
    def options(**keys):
        smoking = {"transitions": None} | keys
        return len(changes(ask(provider({"smoking": lambda s: s - 1.5}, smoking=smoking))))

    assert (options(), options(direction="down")) == (2, 1)


@pytest.mark.parametrize(("risk", "expected"), [("rises", [{"bmi": 29.9}]), ("falls", [{"bmi": 40.1}])])
def test_no_answer_goes_against_a_known_risk_whatever_the_model_says(risk, expected):
    assert (
        changes(ask(provider({"bmi": lambda bmi: 5.04 - np.abs(bmi - 35)}, bmi={"risk": risk}))) == expected
    )


def test_where_doing_more_would_lose_the_decision_the_answer_says_how_far_to_go():
    band = provider({"bmi": lambda bmi: np.abs(bmi - 25) - 4.96})
    (option,) = ask(band).counterfactuals
    assert option["changes"] == {"bmi": 29.9}
    assert 20.1 <= option["limits"]["bmi"] < 25
    assert "Taking bmi below 2" in band.describe(pd.DataFrame([PATIENT]))[0]
    assert ask(provider({"bmi": lambda bmi: bmi - 29.96})).counterfactuals[0]["limits"] == {}


def test_decisions_only_tell_nothing_of_the_boundarys_far_side():
    band = provider({"bmi": lambda bmi: np.abs(bmi - 25) - 4.96}, policy={"hide_risk": True})
    assert ask(band).counterfactuals[0]["limits"] == {}


def test_an_option_that_doing_more_would_undo_gives_way_to_one_that_is_safe_to_exceed():
    model = provider({"bmi": lambda bmi: np.abs(bmi - 33) - 3, "flag": lambda flag: 30 * flag - 30})
    assert all("flag" in option for option in changes(ask(model)))


def test_answers_differ_in_which_columns_they_change():
    model = provider(
        {
            "bmi": lambda bmi: (bmi - 22) / 15,
            "hdl": lambda hdl: (40 - hdl) / 30,
            "flag": lambda f: 0.6 * f - 0.6,
        }
    )
    assert len({tuple(answer) for answer in changes(ask(model))}) == 4


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"direction": "up"}, []),
        ({"max_change": 7}, []),
        ({"max_change": 7.1}, [{"bmi": 29.9}]),
        ({"advisable": [20, 25]}, [{"bmi": 25}]),
        ({"advisable": [30, 60]}, []),
    ],
)
def test_rules_on_numbers_hold(rule, expected):
    assert changes(ask(provider({"bmi": lambda bmi: bmi - 29.96}, bmi=rule), k=1)) == expected


def test_a_value_finer_than_the_schema_counts_towards_max_change_and_ranges():
    model = provider({"bmi": lambda bmi: bmi - 29.96}, bmi={"max_change": 7.1})
    assert changes(ask(model, {"bmi": 37.04})) == []
    assert changes(ask(model, {"hdl": 70.4}, ranges={"hdl": [50, 70]}))[0]["hdl"] <= 70


def test_no_answer_leads_to_the_catch_all_category():
    assert changes(ask(provider({"flag": lambda flag: flag - 0.5}, flag={"other": "0"}))) == []


def test_the_wanted_outcome_may_be_the_positive_one():
    assert changes(ask(provider({"bmi": lambda bmi: bmi - 40.04}, wanted="yes"), k=1)) == [{"bmi": 40.1}]


def test_weights_turn_the_answer_away_from_what_is_hard():
    model = provider({"bmi": lambda bmi: bmi - 35, "hdl": lambda hdl: (40 - hdl) / 4})
    assert list(changes(ask(model))[0]) == ["bmi"]
    assert list(changes(ask(model, weights={"BMI": 5}))[0]) == ["hdl"]


def test_a_range_that_is_enough_by_itself_is_the_answer():
    model = provider({"bmi": lambda bmi: bmi - 35})
    assert changes(ask(model, ranges={"bmi": [20, 25]}, k=1)) == [{"bmi": 25}]


def test_with_a_hidden_layer_too_a_patient_gets_the_same_answer_alone():
    model = provider(dict.fromkeys("abcde", lambda values: values / 8 - 0.7), columns=SMALL, hidden=8)
    patients = model.sample(120, seed=0)
    answers = model.explain(patients).counterfactuals
    assert answers.map(len).sum() > 100
    assert [model.explain(patients.loc[[row]]).counterfactuals[row] for row in patients.index] == list(
        answers
    )


def test_many_answers_of_many_changes_take_little_memory():
    names = [f"x{index}" for index in range(60)]
    columns = dict.fromkeys(names, SMALL["c"]) | {"ill": SMALL["ill"]}
    model = provider(dict.fromkeys(names, lambda values: values - 9), columns=columns)
    tracemalloc.start()
    try:
        answers = model.explain(pd.DataFrame([dict.fromkeys(names, 14)]), 100).counterfactuals
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(answers[0][0]["changes"]) > 20
    assert peak < 100e6
