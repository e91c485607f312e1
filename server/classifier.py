"""The private classifier: fitted to synthetic rows, which are free, then corrected by noisy gradients.

The synthetic rows also give the curvature. So a few Newton steps are enough, and each is damped as
in a Kalman filter, by how much of it the noise leaves to be trusted.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import block_diag, solve

from ppcf_fed.federation.messages import Gradient
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import Classifier, influence, sigmoid
from ppcf_fed.models.encoding import Cells, Encoding
from ppcf_fed.models.features import Features
from ppcf_fed.privacy.noise import GRID
from ppcf_fed.schema import Category, Codes, Column, Schema
from server.census import Census
from server.federation import BudgetSpentError, Federation

PURPOSE = "classifier"
STEP_SHARES = (0.15, 0.2, 0.2, 0.2, 0.25)
KNOT_SHARES = (0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995)
MOST_CATEGORIES = 1_000  # the rarest of any more get no weight of their own
MOST_DIRECTIONS = 512
# Prior standard deviations, in log-odds.
INTERCEPT, SLOPE, BEND, CATEGORY = 3.0, 0.5, 0.12, 0.4
DOUBT = 0.5
CLIP_QUANTILE = 0.3
DRIFT = 0.3
SOFT = 1.0


def train_classifier(
    federation: Federation, census: Census, encoding: Encoding, synthetic: Codes, share: float
) -> Classifier:
    schema, rows = federation.training.table_schema, census.rows
    features, basis = _design(schema, encoding, synthetic)
    inputs = features.times(synthetic, basis)
    per_row = rows / len(synthetic)
    identity = np.eye(basis.shape[1])
    weights = _fit(inputs, schema.labels(synthetic).astype(float), per_row)
    doubt = DOUBT**2 * identity  # the covariance of the weights' error
    doubt[0, 0] = (0.3 / INTERCEPT) ** 2
    with suppress(BudgetSpentError):
        for part in STEP_SHARES:
            risks = sigmoid(inputs @ weights)
            sigma = federation.sigma(share * part)
            directions = _directions(_curvature(inputs, risks, per_row), federation.sigma(share), risks, rows)
            norms = np.linalg.norm(inputs @ directions, axis=1)
            # With little noise, little need be clipped.
            quantile = np.interp(np.log10(rows / (sigma + 1e-9) + 1e-9), [2.5, 4.5], [CLIP_QUANTILE, 1])
            clip = float(np.clip(np.quantile(np.maximum(risks, 1 - risks) * norms, quantile), 1e-6, 1e6))
            query = Gradient(
                classifier=Classifier(features=features, heights=basis @ weights),
                projection=basis @ directions,
                clip=clip,
            )
            noisy = federation.sum(PURPOSE, query, share * part)
            gradient = noisy.values * clip / (GRID - 1) + directions.T @ weights
            slope = directions.T @ (_curvature(inputs, risks, per_row * influence(risks, norms, clip)) + identity)
            spread = slope @ doubt @ slope.T
            spread += np.eye(len(slope)) * ((noisy.sigma * clip / GRID) ** 2 + 1e-9 * np.trace(spread))
            gain = solve(spread, slope @ doubt, assume_a="pos").T
            step = gain @ gradient
            # Newton's method overshoots from far away.
            taken = min(1, 1.5 / (np.sqrt(np.mean((inputs @ step) ** 2)) + 1e-12))
            weights = weights - taken * step
            doubt = doubt - taken * gain @ slope @ doubt
            doubt = (doubt + doubt.T) / 2 + DRIFT**2 * (step @ step) / len(step) * identity
    return Classifier(features=features, heights=basis @ weights)


def balanced_threshold(classifier: Classifier, synthetic: Codes) -> float:
    """The mean risk. For calibrated risks, it makes sensitivity plus specificity as high as can be."""
    return float(np.clip(float(f"{classifier.risk(synthetic).mean():.3g}"), 1e-6, 0.999))


def _design(schema: Schema, encoding: Encoding, synthetic: Codes) -> tuple[Features, Floats]:
    """The knots, and the matrix from weights with a standard normal prior to the curves' heights."""
    masses = [encoding[c].mass for c in schema.predictors if isinstance(schema.specs[c], Category)]
    rarest = np.sort(np.concatenate([[0], *masses]))[-MOST_CATEGORIES:][0]
    curves = {c: _curves(schema.specs[c], encoding[c], rarest) for c in schema.predictors}
    features = Features(knots={column: knots for column, (knots, _) in curves.items()})
    basis = block_diag(*(shapes for _, shapes in curves.values()))
    # A column's features add up to one, so a constant spread over all heights shifts every row alike.
    basis -= features.times(synthetic, basis).mean(axis=0) / len(curves)
    return features, np.c_[np.full(len(basis), INTERCEPT / len(curves)), basis]


def _curves(spec: Column, cells: Cells, rarest: float) -> tuple[Ints, Floats]:
    if isinstance(spec, Category):
        return np.arange(cells.size), CATEGORY * np.eye(cells.size)[:, cells.mass >= rarest]
    density = cells.density
    filled = max(density.below(np.array([spec.levels]))[0], 1e-9)
    values = np.minimum(density.quantile((np.arange(2000) + 0.5) / 2000 * filled), spec.levels - 1)
    commonest = np.median(values)
    others = values[values != commonest]
    # Where one value holds most rows, the knots follow the other rows.
    spread = others if 0 < len(others) < len(values) / 2 else values
    inner = np.unique(np.r_[np.quantile(spread, KNOT_SHARES), commonest].astype(np.int64))
    knots = np.unique(np.r_[0, inner, spec.levels - 1])
    # Beyond the outer knots there are too few patients to know the trend, so the curve stays flat.
    line = np.clip(knots, inner[0], inner[-1]) - commonest
    scale = max(float(np.sqrt(np.mean((np.clip(spread, inner[0], inner[-1]) - commonest) ** 2))), 0.5)
    steps = np.greater_equal.outer(knots, inner[1:]).astype(float)
    shapes = np.c_[SLOPE * line / scale, BEND * steps]
    if spec.missing:
        shapes -= shapes[np.searchsorted(knots, int(commonest))]
        return np.r_[knots, spec.levels], block_diag(shapes, CATEGORY)
    return knots, shapes


def _curvature(inputs: Floats, risks: Floats, weights: Floats | float) -> Floats:
    scaled = inputs * np.sqrt(weights * risks * (1 - risks))[:, None]
    return np.asarray(scaled.T @ scaled)


def _fit(inputs: Floats, labels: Floats, per_row: float) -> Floats:
    """Logistic regression by Newton's method, under the prior."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(7):
        risks = sigmoid(inputs @ weights)
        curvature = _curvature(inputs, risks, per_row) + np.eye(len(weights))
        weights = weights - solve(curvature, per_row * (risks - labels) @ inputs + weights, assume_a="pos")
    return weights


def _directions(curvature: Floats, sigma: float, risks: Floats, rows: float) -> Floats:
    """Whitening, so that the noise falls evenly, except that what could not be learned anyway is left small."""
    values, vectors = np.linalg.eigh(curvature)
    values, vectors = np.maximum(values[-MOST_DIRECTIONS:], 0), vectors[:, -MOST_DIRECTIONS:]
    information = rows * np.mean(risks * (1 - risks))
    floor = 1 + SOFT * sigma**2 * min(len(values), 20) / max(information, 1e-3) / DOUBT**2
    # The signs of eigenvectors are arbitrary; fixing them keeps a repeatable run repeatable.
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return np.asarray(vectors * signs / np.sqrt(values + floor))
