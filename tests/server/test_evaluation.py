import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import recall_score, roc_auc_score

from ppcf_clients.statistics import statistic
from ppcf_fed.federation.queries import Risks
from ppcf_fed.privacy.noise import GRID
from ppcf_server.evaluation import band_cuts, figures


@pytest.fixture(scope="module")
def measured(recording):
    classifier, schema = recording.release.model.classifier, recording.release.manifest.table_schema
    codes = recording.cohort.test
    query = Risks(classifier=classifier, cuts=band_cuts(classifier.risk(recording.cohort.pooled), 0.3, 50))
    return query, codes, schema


def estimate(measured, sigma, seed=0):
    random = np.random.default_rng(seed)
    counts = statistic(*measured).reshape(2, -1) / GRID
    return figures(counts + random.normal(0, sigma, counts.shape), sigma, measured[0].cuts, 0.3, random)


def test_without_noise_the_figures_are_scikit_learns(measured):
    query, codes, schema = measured
    labels, risks, ours = schema.labels(codes), query.classifier.risk(codes), estimate(measured, 0)
    assert ours.patients.value == len(codes)
    assert ours.auc.value == pytest.approx(roc_auc_score(labels, risks), abs=0.006)
    assert ours.sensitivity.value == pytest.approx(recall_score(labels, risks >= 0.3))
    assert ours.specificity.value == pytest.approx(recall_score(~labels, risks < 0.3))


@pytest.mark.parametrize("name", ["auc", "sensitivity", "specificity"])
def test_the_stated_noise_is_how_far_a_figure_moves(measured, name):
    draws = [getattr(estimate(measured, 6, seed), name) for seed in range(200)]
    assert np.std([d.value for d in draws]) == pytest.approx(np.mean([d.noise for d in draws]), rel=0.15)


def test_a_figure_that_would_be_mostly_noise_is_left_out(measured):
    ours = estimate(measured, 70)
    assert ours.auc is ours.sensitivity is None
    assert "too few to tell" in str(ours)


@given(st.integers(0, 900))
def test_one_patient_moves_one_count(measured, row):
    query, codes, schema = measured
    move = statistic(*measured) - statistic(query, np.delete(codes, row, axis=0), schema)
    assert np.linalg.norm(move) == query.sensitivity
