"""What every method promises, checked from the schema's own words and the provider's predictions."""

import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppcf_fed.data.schema import Category
from ppcf_fed.explain import explainer
from ppcf_fed.explain.methods import search
from ppcf_fed.explain.methods.dice import proposals
from ppcf_fed.explain.query import Query
from ppcf_fed.simulation.scenario import BUNDLED
from tests.explain.handmade import COLUMNS, PATIENT, ask, changes, provider

METHODS = ["search", "wachter", "dice", "moc", "nearest"]
LIMITS = {
    "fixed": ["hdl"],
    "ranges": {"systolic_bp": [110, 140], "diet": ["poor", "fair", "good", "very good"]},
    "max_changes": 3,
    "margin": 0.01,
}


@pytest.fixture(scope="module")
def flagged(quickstart):
    patients = pd.read_csv(BUNDLED / "nhanes/test.csv")
    return patients[quickstart.predict(patients).risk.between(quickstart.manifest.threshold, 0.3)]


def keeps_the_rules(spec, old, new):
    if not spec.mutable or pd.isna(old):
        return False
    if isinstance(spec, Category):
        if spec.transitions is not None:
            return new in spec.transitions.get(old, ())
        return spec.categories.index(new) > spec.categories.index(old)
    change = (new - old) * (1 if spec.direction == "up" else -1)
    return (
        0 < change <= spec.max_change + 1e-9
        and spec.advisable[0] <= new == round(new, spec.decimals) <= spec.advisable[1]
    )


def within(row, ranges):
    pressure = row["systolic_bp"]
    low, high = ranges.get("systolic_bp", [0, 999])
    return (pd.isna(pressure) or low <= pressure <= high) and row["diet"] in ranges.get("diet", [row["diet"]])


@pytest.mark.parametrize("limits", [{}, LIMITS], ids=["plain", "limited"])
@pytest.mark.parametrize("method", METHODS)
def test_every_answer_is_valid_and_keeps_the_rules_with_no_idle_change(quickstart, flagged, method, limits):
    patients = flagged.head(200)
    if method != "search":  # they are slow, so take a few patients who have answers
        patients = patients[quickstart.explain(patients, **limits).reason.isna()].head(5)
    answers = quickstart.explain(patients, method=method, confidence=0, **limits)
    specs, ranges = quickstart.manifest.table_schema.columns, limits.get("ranges", {})
    rows, undone, risks = [], [], []
    for own, options in zip(patients.to_dict("records"), answers.counterfactuals, strict=True):
        assert len({str(option["changes"]) for option in options}) == len(options) <= 4
        for option in options:
            rows.append(own | option["changes"])
            risks.append(option["risk"])
            assert within(rows[-1], ranges)
            assert 0 < len(option["changes"]) <= limits.get("max_changes", 99)
            for name, new in option["changes"].items():
                assert name not in limits.get("fixed", [])
                assert keeps_the_rules(specs[name], own[name], new)
                if name not in ("bmi", "waist_cm"):  # undoing one of those would move the other
                    undone += [row for row in [rows[-1] | {name: own[name]}] if within(row, ranges)]
    goal = quickstart.manifest.threshold - limits.get("margin", 0)
    assert len(rows) >= 3
    assert quickstart.predict(pd.DataFrame(rows)).risk.tolist() == risks
    assert max(risks) < goal
    assert (quickstart.predict(pd.DataFrame(undone, columns=patients.columns)).risk >= goal).all()
    assert (answers.reason.isna() == (answers.counterfactuals.map(len) == 4)).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_patient_gets_the_same_answer_alone_and_in_any_order(quickstart, flagged, method):
    patients = flagged.head(200 if method == "search" else 3)
    answers = quickstart.explain(patients, method=method).counterfactuals
    assert quickstart.explain(patients[::-1], method=method).counterfactuals[::-1].equals(answers)
    for row in patients.index[: len(patients) - 2]:
        assert quickstart.explain(patients.loc[[row]], method=method).counterfactuals[row] == answers[row]


@pytest.mark.parametrize("method", METHODS)
class TestFaultsMetElsewhere:
    def test_the_answer_is_rounded_to_the_winning_side(self, method):
        found = changes(ask(provider({"bmi": lambda bmi: bmi - 29.96}), method=method))
        assert found
        assert all(answer["bmi"] == round(answer["bmi"], 1) <= 29.9 for answer in found)

    def test_when_fixed_columns_decide_there_is_no_answer_but_a_reason(self, method):
        answer = ask(provider({"age": lambda age: age - 50}), method=method)
        assert changes(answer) == []
        assert "cannot change" in answer.reason

    def test_a_blank_stays_blank(self, method):
        model = provider({"bmi": lambda bmi: bmi - 30, "hdl": lambda hdl: 40 - hdl})
        assert {tuple(answer) for answer in changes(ask(model, {"hdl": None}, method=method))} == {("bmi",)}

    def test_every_answer_is_inside_the_requests_range_even_if_the_model_ignores_that_column(self, method):
        model = provider({"bmi": lambda bmi: bmi - 30})
        found = changes(ask(model, {"hdl": 100}, ranges={"hdl": [50, 70]}, method=method))
        assert found
        assert all(50 <= answer["hdl"] <= 70 for answer in found)

    def test_a_range_that_cannot_be_reached_gives_none_and_says_so(self, method):
        answer = ask(provider({"bmi": lambda bmi: bmi - 30}), ranges={"age": [20, 30]}, method=method)
        assert changes(answer) == []
        assert "age" in answer.reason

    def test_the_releases_threshold_decides(self, method):
        model = provider({"bmi": lambda bmi: (bmi - 37) / 5 + np.log(0.3 / 0.7)}, threshold=0.15)
        answer = ask(model, method=method)
        assert (answer.risk, answer.decision) == (pytest.approx(0.3), 1)
        assert max(option["risk"] for option in answer.counterfactuals) < 0.15

    def test_a_smoker_may_become_a_former_one_but_never_one_who_never_smoked(self, method):
        request = {"method": method, "max_changes": 1}
        assert changes(ask(provider({"smoking": lambda s: s - 1.5}), **request)) == [{"smoking": "former"}]
        assert changes(ask(provider({"smoking": lambda s: s - 0.5}), **request)) == []

    def test_how_a_frame_is_typed_makes_no_difference(self, method):
        model = provider({"bmi": lambda bmi: bmi - 35, "flag": lambda flag: flag})
        typed = pd.DataFrame([PATIENT | {"bmi": 37, "flag": 1}]).astype({"smoking": "category"}).iloc[:, ::-1]
        assert model.explain(typed, method=method).iloc[0].equals(ask(model, method=method))

    def test_a_fixed_category_that_no_synthetic_row_has_and_few_synthetic_rows(self, method):
        model = provider({"bmi": lambda bmi: bmi - 29.96}, flag={"mutable": False})
        model.task.synthetic = model.task.synthetic[model.task.synthetic[:, 4] == 0][:300]
        found = changes(ask(model, method=method))
        assert found
        assert all(answer["bmi"] <= 29.9 for answer in found)

    def test_a_patient_with_the_wanted_outcome_is_told_so(self, method):
        answer = ask(provider({"bmi": lambda bmi: bmi - 40}), method=method)
        assert (answer.decision, changes(answer)) == (0, [])
        assert "already" in answer.reason


def test_the_last_check_stops_a_careless_method(monkeypatch):
    model = provider(
        {"bmi": lambda bmi: bmi - 29.96, "age": lambda age: age - 60, "smoking": lambda s: 8 * s - 16}
    )
    proposals = [{"bmi": 30.0}, {"age": 20}, {"bmi": 25.0, "flag": "0"}, {"smoking": "never"}, {}]
    rows = model.task.schema.codes(model.read(pd.DataFrame([PATIENT | p for p in proposals])))
    monkeypatch.setattr(search.Search, "propose", lambda *_: (np.zeros(len(proposals), int), rows))
    assert changes(ask(model, k=1)) == [{"bmi": 25.0}]


@pytest.mark.parametrize(
    "dice",
    [{"variant": "genetic"}, {"variant": "kdtree"}, {"proximity_weight": 3, "diversity_weight": 5}],
    ids=str,
)
def test_each_of_dice_mls_methods_answers_quietly_and_leaves_the_global_generators_alone(dice, capfd):
    columns = {
        "bmi": {"range": [10, 60], "decimals": 1},
        "flag": {"categories": ["0", "1"]},
        "ill": {"categories": ["no", "yes"]},
    }
    model = provider({"bmi": lambda bmi: (bmi - 29.96) / 4}, columns=columns)
    before = random.getstate(), np.random.get_state()[1].tolist()
    found = changes(ask(model, k=1, dice=dice))
    assert found[0]["bmi"] <= 29.9
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert capfd.readouterr() == ("", "")


def test_dice_ml_does_not_take_the_tenth_column_for_part_of_the_first():
    fixed = {"categories": ["0", "1"], "mutable": False}
    columns = {f"x{n}": fixed for n in range(11)} | {"x1": {"categories": ["0", "1"]}, "bmi": COLUMNS["bmi"]}
    curves = {"x10": lambda code: 3 * code - 3, "bmi": lambda bmi: (bmi - 30) / 4}
    model = provider(curves, columns=columns | {"ill": COLUMNS["ill"]})
    rows = model.read(pd.DataFrame([dict.fromkeys(columns, "1") | {"bmi": 37}]))
    query = Query(
        model.task, model.request(k=1, dice={"variant": "gradient"}), rows, model.task.schema.codes(rows), 0
    )
    assert proposals(query, 0)[:, 10].tolist() == [1]


KINDS = [
    {"range": [0, 30], "decimals": 0},
    {"range": [-2, 2], "decimals": 2, "missing": True, "direction": "up", "max_change": 0.57},
    {"range": [5, 5], "decimals": 0},
    {"range": [0, 9], "decimals": 1, "mutable": False},
    {"categories": ["only"]},
    {"categories": list("abcdefghijklm"), "missing": True},
    {"categories": ["a", "b", "c"], "transitions": {"a": ["c"]}},
]


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=12)
@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4), st.integers(0, 999), st.booleans())
def test_any_schema_and_model_give_valid_answers(method, kinds, seed, hidden):
    columns = {f"x{index}": kind for index, kind in enumerate(kinds)}
    lots = np.random.default_rng(seed)
    curves = dict.fromkeys(columns, lambda values: np.sin(lots.normal() * 3 + values / 3))
    model = provider(curves, columns={"ill": {"categories": ["no", "yes"]}} | columns, hidden=3 * hidden)
    patients = model.sample(40 if method == "search" else 2, seed)
    answers = model.explain(patients, 2, method)
    for own, options in zip(patients.to_dict("records"), answers.counterfactuals, strict=True):
        for option in options:
            assert model.predict(pd.DataFrame([own | option["changes"]])).risk[0] == option["risk"] < 0.5


def test_moc_does_not_take_a_row_exactly_at_the_threshold_for_a_winner():
    model = provider({"hdl": lambda hdl: (68 - hdl) / 20})
    assert changes(ask(model, method="moc", fixed=["bmi", "smoking", "flag"]))


def test_a_runs_answers_say_how_sure_they_are_and_most_outlast_a_second_run(quickstart):
    figures = quickstart.metrics["explanations"]
    assert figures["confidence"] > 0.8
    assert figures["lasts"] > 0.7
    assert figures["plausibility"] > 0.95


def test_with_the_bundled_schema_doing_more_of_anything_healthy_keeps_the_decision(quickstart, flagged):
    patients = flagged.head(100)
    found = quickstart.explain(patients).counterfactuals.explode().dropna()
    rows = pd.DataFrame([patients.loc[row].to_dict() | option["changes"] for row, option in found.items()])
    more = {
        "bmi": (rows.bmi - 3).clip(10),
        "waist_cm": (rows.waist_cm - 9).clip(50),
        "systolic_bp": rows.systolic_bp - 15,
        "hdl": rows.hdl + 9,
        "smoking": rows.smoking.replace("current", "former"),
        "exercise": "yes",
        "diet": "excellent",
    }
    assert len(rows) > 100
    assert not any(option["limits"] for option in found)
    for name, values in more.items():
        assert not quickstart.predict(rows.assign(**{name: values})).decision.any(), name


def test_a_batch_that_is_shared_among_the_cores_gets_the_same_answers(quickstart, flagged, monkeypatch):
    alone = quickstart.explain(flagged.head(150))
    monkeypatch.setattr(explainer, "FEWEST_SHARED", 1)
    monkeypatch.setattr(explainer, "PATIENTS_A_JOB", 1)
    assert quickstart.explain(flagged.head(150)).equals(alone)
