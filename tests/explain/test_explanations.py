"""The promises of every answer, on hand-made models whose right answers are known, and on a trained one."""

import numpy as np
import pandas as pd
import pytest

from ppcf_fed.explain import explainer
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.features import Features
from ppcf_fed.models.generator import Generator
from ppcf_fed.provider.provider import Provider
from ppcf_fed.release.model import Manifest, Model, Release
from ppcf_fed.scenario import BUNDLED
from ppcf_fed.schema import Category, Schema

COLUMNS = {
    "age": {"range": [18, 95], "decimals": 0, "mutable": False},
    "bmi": {"range": [10, 60], "decimals": 1},
    "hdl": {"range": [5, 120], "decimals": 0, "missing": True},
    "smoking": {"categories": ["never", "former", "current"], "transitions": {"current": ["former"]}},
    "flag": {"categories": ["0", "1"]},
    "ill": {"categories": ["no", "yes"]},
}
PATIENT = {"age": 60, "bmi": 37.0, "hdl": 40, "smoking": "current", "flag": "1"}


def provider(curves, threshold=0.5, wanted=None, **rules):
    """A release whose log-odds are the sum of these functions of single columns."""
    columns = {name: spec | rules.get(name, {}) for name, spec in COLUMNS.items()}
    schema = Schema(target="ill", positive="yes", wanted=wanted, columns=columns)
    codes = [np.arange(spec.levels + spec.missing) for spec in schema.specs]
    heights = [
        np.nan_to_num(curves.get(schema.names[c], np.zeros_like)(schema.specs[c].values(codes[c])))
        for c in schema.predictors
    ]
    features = Features(knots={c: codes[c] for c in schema.predictors})
    encoding = tuple(Cells(edges=np.arange(len(c) + 1), density=Density.even(len(c))) for c in codes)
    chances = np.concatenate([cells.mass for cells in encoding])[None]
    model = Model(
        outcomes_from_classifier=True,
        generator=Generator(encoding=encoding, weights=np.ones(1), probabilities=chances),
        classifier=Classifier(
            features=features, hidden=np.empty((features.size, 0)), weights=np.concatenate(heights)
        ),
    )
    manifest = Manifest(
        private=True, epsilon=1, delta=1e-6, trust="secure", colluding=1, threshold=threshold, schema=schema
    )
    return Provider(Release(manifest, model))


def ask(model, **changes):
    return model.explain(pd.DataFrame([PATIENT | changes])).iloc[0]


def changes(answer):
    return [option["changes"] for option in answer.counterfactuals]


def test_the_answer_is_rounded_to_the_winning_side():
    answer = ask(provider({"bmi": lambda bmi: bmi - 29.96}))
    assert changes(answer) == [{"bmi": 29.9}]
    assert "only 1" in answer.reason


def test_when_fixed_columns_decide_there_is_no_answer_but_a_reason():
    answer = ask(provider({"age": lambda age: age - 50}))
    assert changes(answer) == []
    assert "fixed" in answer.reason


def test_a_blank_stays_blank():
    model = provider({"bmi": lambda bmi: bmi - 30, "hdl": lambda hdl: 40 - hdl})
    assert changes(ask(model, hdl=None)) == [{"bmi": 29.9}]


def test_the_releases_threshold_decides():
    answer = ask(provider({"bmi": lambda bmi: (bmi - 37) / 5 + np.log(0.3 / 0.7)}, threshold=0.15))
    assert (answer.risk, answer.decision) == (pytest.approx(0.3), 1)
    assert 0.14 < answer.counterfactuals[0]["risk"] < 0.15


def test_transitions_hold():
    model = provider({"smoking": lambda smoking: smoking - 1.5})
    assert changes(ask(model)) == [{"smoking": "former"}]
    assert changes(ask(provider({"smoking": lambda smoking: smoking - 0.5}))) == []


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
    assert changes(ask(provider({"bmi": lambda bmi: bmi - 29.96}, bmi=rule))) == expected


def test_a_value_finer_than_the_schema_counts_towards_max_change():
    model = provider({"bmi": lambda bmi: bmi - 29.96}, bmi={"max_change": 7.1})
    assert changes(ask(model, bmi=37.04)) == []


def test_a_patient_with_the_wanted_outcome_is_told_so():
    answer = ask(provider({"bmi": lambda bmi: bmi - 40}))
    assert (answer.decision, changes(answer)) == (0, [])
    assert "already" in answer.reason


def test_the_wanted_outcome_may_be_the_positive_one():
    assert changes(ask(provider({"bmi": lambda bmi: bmi - 40.04}, wanted="yes"))) == [{"bmi": 40.1}]


def test_how_a_frame_is_typed_makes_no_difference():
    model = provider({"bmi": lambda bmi: bmi - 35, "flag": lambda flag: flag})
    typed = pd.DataFrame([PATIENT | {"bmi": 37, "flag": 1}]).astype({"smoking": "category"}).iloc[:, ::-1]
    assert model.explain(typed).iloc[0].to_dict() == ask(model).to_dict()


def test_the_last_check_stops_a_careless_method(monkeypatch):
    model = provider({"bmi": lambda bmi: bmi - 29.96, "age": lambda age: age - 60})
    proposals = [{"bmi": 30.0}, {"age": 20}, {"bmi": 25.0, "flag": "0"}, {"bmi": 25.0, "hdl": 50}, {}]
    candidates = model.task.schema.codes(model.read(pd.DataFrame([PATIENT | p for p in proposals])))
    monkeypatch.setitem(explainer.METHODS, "search", lambda *_: (np.zeros(len(proposals), int), candidates))
    assert changes(ask(model)) == [{"bmi": 25.0}]


@pytest.fixture(scope="module")
def explained(quickstart):
    patients = pd.read_csv(BUNDLED / "nhanes/test.csv").head(400)
    return patients, quickstart.explain(patients)


def test_every_answer_is_valid_and_keeps_the_rules_with_no_idle_change(quickstart, explained):
    patients, answers = explained
    rows, undone, risks = [], [], []
    for own, options in zip(patients.to_dict("records"), answers.counterfactuals, strict=True):
        for option in options:
            rows.append(own | option["changes"])
            risks.append(option["risk"])
            for name, new in option["changes"].items():
                undone.append(rows[-1] | {name: own[name]})
                spec = quickstart.manifest.table_schema.columns[name]
                assert spec.mutable
                assert not pd.isna(own[name])
                if name == "smoking":
                    assert (own[name], new) == ("current", "former")
                elif isinstance(spec, Category):
                    assert spec.categories.index(new) > spec.categories.index(own[name])
                else:
                    assert 0 < (new - own[name]) * (1 if name == "hdl" else -1) <= spec.max_change + 1e-9
                    assert spec.advisable[0] <= new == round(new, spec.decimals) <= spec.advisable[1]
    assert len(rows) > 200
    predicted = quickstart.predict(pd.DataFrame(rows))
    assert predicted.risk.tolist() == risks
    assert not predicted.decision.any()
    assert quickstart.predict(pd.DataFrame(undone)).decision.all()
    assert (answers.reason.isna() == (answers.counterfactuals.map(len) == 4)).all()


def test_a_patient_gets_the_same_answer_alone_and_in_any_order(quickstart, explained):
    patients, answers = explained
    shuffled = quickstart.explain(patients.sample(frac=1, random_state=0)).sort_index()
    assert shuffled.counterfactuals.tolist() == answers.counterfactuals.tolist()
    for row in answers[answers.decision == 1].index[:25]:
        assert quickstart.explain(patients.loc[[row]]).counterfactuals[row] == answers.counterfactuals[row]


def test_nobody_is_left_without_an_answer_that_exists(quickstart, explained):
    patients, answers = explained
    unanswered = patients[(answers.decision == 1) & (answers.counterfactuals.map(len) == 0)]
    task, random = quickstart.task, np.random.default_rng(0)
    assert len(unanswered)
    for own in quickstart.read(unanswered):
        tries = np.tile(own, (5000, 1))
        for column in task.mutable:
            values = task.schema.specs[column].values(np.arange(task.schema.specs[column].levels))
            allowed = values[task.allows(column, np.full(len(values), own[column]), values)]
            tries[:, column] = random.choice(np.r_[own[column], allowed], len(tries))
        assert not task.wins(task.schema.codes(tries)).any()
