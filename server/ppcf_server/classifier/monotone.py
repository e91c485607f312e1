"""Keeping the classifier to the schema's `risk: rises` and `risk: falls`."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import isotonic_regression, nnls
from scipy.sparse import csr_array, hstack

from ppcf_fed.data.schema import Category, Codes, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import Classifier, sigmoid
from ppcf_fed.models.features import Features

REFITS = 5


def ordered_knots(schema: Schema, features: Features) -> Iterator[Ints]:
    """For each column with a `risk`, its features from the least risk up, without a blank or `other`."""
    start = 0
    for column, knots in features.knots.items():
        spec = schema.specs[column]
        other = spec.categories.index(spec.other) if isinstance(spec, Category) and spec.other else -1
        if spec.risk:
            places = start + np.flatnonzero((knots < spec.levels) & (knots != other))
            yield places if spec.risk == "rises" else places[::-1]
        start += len(knots)


def rises(schema: Schema, features: Features, basis: Floats) -> Floats:
    """The matrix A for which weights w obey the schema when A w ≥ 0, given the `basis` from w to heights."""
    steps = np.vstack(
        [basis[:0], *(np.diff(basis[places], axis=0) for places in ordered_knots(schema, features))]
    )
    return steps[np.abs(steps).max(axis=1) > 1e-12]


def nearest_obeying(weights: Floats, covariance: Floats, constraints: Floats) -> Floats:
    """For each row of `weights`, the mode of N(weights, C) where A w ≥ 0.

    It is w + C Aᵀ λ, where λ ≥ 0 minimises |Lᵀ Aᵀ λ + L⁻¹ w|² and C = L Lᵀ: the problem's dual, solved by
    non-negative least squares (Lawson and Hanson 1974, chapter 23).
    """
    if not len(constraints):
        return weights
    root = np.linalg.cholesky((covariance + covariance.T) / 2)
    pushes, whitened = root.T @ constraints.T, np.linalg.solve(root, weights.T).T
    multipliers = np.array([nnls(pushes, -row, maxiter=50 * len(constraints))[0] for row in whitened])
    return weights + multipliers @ constraints @ covariance


def obeying(classifier: Classifier, schema: Schema, synthetic: Codes) -> Classifier:
    """The classifier with each ordered curve made isotonic, and with the hidden layer blind to its order.

    That takes the last rounding errors out of the built-in one, and holds a plug-in's to the schema too.
    What a plug-in's loses by it, its curves make up for, so that its risks stay calibrated.
    """
    held = _held(classifier, schema)
    if np.allclose(held.weights, classifier.weights) and np.allclose(held.hidden, classifier.hidden):
        return held
    return _held(_refitted(held, schema, synthetic, classifier.log_odds(synthetic)), schema)


def _held(classifier: Classifier, schema: Schema) -> Classifier:
    weights, hidden = classifier.weights.copy(), classifier.hidden.copy()
    for places in filter(len, ordered_knots(schema, classifier.features)):
        weights[places] = isotonic_regression(weights[places]).x
        hidden[places] = hidden[places].mean(axis=0)
    return classifier.changed(weights=weights, hidden=hidden)


def _refitted(start: Classifier, schema: Schema, rows: Codes, log_odds: Floats) -> Classifier:
    """The obeying weights whose risks are nearest to those of `log_odds`, by reweighted least squares.

    As usual for a GLM, the first round is linearised at the data (McCullagh and Nelder 1989, section 2.5).
    """
    features = start.features.of(rows)
    terms = hstack([features, csr_array(np.maximum(features @ start.hidden, 0))], format="csr")
    identity, wanted = np.eye(len(start.weights)), sigmoid(log_odds)
    constraints = rises(schema, start.features, identity)
    for _ in range(REFITS):
        risks = sigmoid(log_odds)
        variances = risks * (1 - risks)
        covariance = np.linalg.inv((terms.T @ (terms * variances[:, None])).toarray() + identity)
        weights = covariance @ (terms.T @ (variances * log_odds + wanted - risks) + start.weights)
        weights = nearest_obeying(weights[None], covariance, constraints)[0]
        log_odds = terms @ weights
    return start.changed(weights=weights)
