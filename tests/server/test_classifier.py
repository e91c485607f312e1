"""The classifier's numerical routines, each against its definition."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import ppcf_fed
from ppcf_fed.data.schema import Schema
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.features import Features
from ppcf_fed.plugins import RiskModel
from ppcf_server.classifier.gradients import _directions, fit_logistic
from ppcf_server.classifier.monotone import nearest_obeying, obeying
from ppcf_server.classifier.posterior import Reading, posterior
from tests.support import SCHEMA, patients, two_layers

QUICK = {"synthesizer.discriminators": "wide", "hospitals.count": 2}


def test_newtons_method_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(500, 4))
    labels = random.logistic(size=500) < inputs @ [1, -1, 0.5, 0]
    theirs = LogisticRegression(C=0.3, fit_intercept=False, tol=1e-8).fit(inputs, labels).coef_[0]
    assert fit_logistic(inputs, labels.astype(float), 0.3) == pytest.approx(theirs, abs=1e-4)


def test_gradients_are_pointed_at_what_is_least_certain():
    directions = _directions(np.eye(3), np.diag([1, 0.5, 1e-4]), precision=3)
    # The level is 3, so the efforts are 1 - 1/3 and 1 - 2/3.
    assert np.square(directions).sum(axis=1) == pytest.approx([1, 0.5, 0], abs=1e-3)


def test_the_posterior_forecasts_what_other_noise_would_give():
    random, size, curvature = np.random.default_rng(0), 40, 1e6 * np.eye(40)

    def run(best):
        reading = Reading(best, random.normal(size=size), np.eye(size), 1.0)
        return posterior([reading], curvature, np.zeros(size, int))

    errors = []
    for best in random.normal(0, 1.5, (50, size)):
        mean, covariance = run(best).rerun()
        errors.append((run(best).mean - mean) / np.sqrt(covariance.diagonal()))
    assert np.std(errors) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_obeying_weights_are_the_constrained_mode(seed):
    random = np.random.default_rng(seed)
    root, weights, constraints = random.normal(size=(5, 5)), random.normal(size=5), random.normal(size=(4, 5))
    covariance = root @ root.T + np.eye(5)
    best = minimize(
        lambda w: (w - weights) @ np.linalg.solve(covariance, w - weights),
        np.zeros(5),
        constraints=LinearConstraint(constraints, lb=0),
        tol=1e-12,
    )
    assert nearest_obeying(weights[None], covariance, constraints)[0] == pytest.approx(best.x, abs=1e-4)


class Jagged:
    def fit(self, oracle, random):
        width = oracle.one_hot(oracle.synthetic(1)).shape[1]
        return RiskModel(0, *(random.normal(size=shape) for shape in (width, (width, 2), 2, 2)))


@pytest.mark.parametrize("classifier", ["logistic", "mlp", Jagged, two_layers])
def test_the_risk_moves_as_the_schema_says_even_where_the_rows_disagree(classifier, hasty_network):
    ways = {"bmi": "rises", "dose": "falls", "smoking": "falls"}
    columns = {name: spec | {"risk": ways.get(name)} for name, spec in SCHEMA["columns"].items()}
    settings = QUICK | {"privacy.noise_seed": 0}
    release = ppcf_fed.fit(
        patients(3000), SCHEMA | {"columns": columns}, settings=settings, classifier=classifier
    )
    some = patients(50, seed=1)
    safer = {"bmi": range(80, 9, -1), "dose": range(0, 5001, 100), "smoking": ["never", "former", "current"]}
    for name, values in safer.items():
        risks = np.array([release.predict(some.assign(**{name: value})).risk for value in values])
        assert np.diff(risks, axis=0).max() < 1e-12


def test_holding_a_hidden_layer_to_the_schema_keeps_its_risks():
    columns = SCHEMA["columns"] | {"age": SCHEMA["columns"]["age"] | {"risk": "rises"}}
    schema = Schema.model_validate(SCHEMA | {"columns": columns})
    rows = np.random.default_rng(0).integers(schema.levels, size=(5000, len(columns)))
    features = Features(knots={0: np.array([0, 40, 77]), 3: np.arange(3)})
    hidden = np.array([[-3.0, 0, 4, 0, 0, 0.5]]).T  # all that age does, it does through this unit
    given = Classifier(features=features, hidden=hidden, weights=np.array([0, 0, 0, -3, -3, -3, 1.0]))
    risks = obeying(given, schema, rows).risk(rows)
    assert risks.mean() == pytest.approx(given.risk(rows).mean(), abs=0.002)
    assert np.abs(risks - given.risk(rows)).mean() < 0.01


def test_a_release_knows_how_far_another_run_would_move_it():
    table, gaps, forecasts = patients(3000), [], []
    for seed in range(6):
        release = ppcf_fed.fit(
            table, SCHEMA, settings=QUICK | {"privacy.noise_seed": seed}, classifier="logistic"
        )
        model, codes = release.release.model, release.task.schema.codes(release.read(table[:500]))
        gaps.append(model.classifier.log_odds(codes) - logit(release.manifest.threshold))
        forecasts.append(model.uncertainty.forecast(model.classifier, codes))
    drifts, spreads = np.transpose(forecasts, (1, 0, 2))
    errors = [(np.roll(gaps, shift, axis=0) - gaps - drifts) / spreads for shift in range(1, 6)]
    assert 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.4
