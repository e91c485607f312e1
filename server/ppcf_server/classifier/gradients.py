"""The private classifier: fitted to synthetic rows, which are free, then corrected by noisy gradients.

The synthetic rows give the curvature, which turns each noisy gradient into a noisy linear reading of
the best weights. The weights are the posterior mean given all readings, so there is no learning rate.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.federation.messages import MAX_WIDTH, Gradient
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import Classifier, influence, sigmoid
from ppcf_fed.privacy.noise import GRID
from ppcf_server.classifier.design import Design
from ppcf_server.federation import BudgetSpentError, Federation
from ppcf_server.oracle import MarginalOracle

PURPOSE = "classifier"
STEPS = 4
SYNTHETIC_WORTH = (
    0.2  # the synthetic rows count as a gradient bought with this part of the classifier's budget
)
CLIP_QUANTILE = 0.3  # of the synthetic rows' gradient norms
DRIFT = 0.2  # the relative error of the synthetic rows' curvature
LONGEST_STEP = 1.2  # in log-odds, as a root mean square over the rows
CAUTION = 0.03  # how far the first fit's labels are drawn to their mean, lest it start overconfident
TAILS = 1.0  # the prior's degrees of freedom
LEAST_EFFORT = 0.05  # that goes to a direction which seems settled already


@dataclass(frozen=True)
class Reading:
    """A noisy gradient: about `slope @ (weights - best)`."""

    weights: Floats
    gradient: Floats
    slope: Floats
    sigma: float

    def variance(self, best: Floats) -> float:
        """The slope comes from synthetic rows, so a reading is less exact the further off it was taken."""
        return float(self.sigma**2 + DRIFT**2 * np.mean((self.slope @ (self.weights - best)) ** 2))


def train_classifier(
    federation: Federation, design: Design, synthetic: Codes, oracle: MarginalOracle, share: float
) -> Classifier:
    inputs = design.inputs(synthetic)
    labels = federation.training.table_schema.labels(synthetic)
    full_sigma = max(federation.sigma(share), 0.01)
    weights = fit_logistic(inputs, labels + CAUTION * (labels.mean() - labels), oracle.rows / len(synthetic))
    readings: list[Reading] = []
    doubt = np.eye(len(weights))
    with suppress(BudgetSpentError):
        for step in range(STEPS + 1):
            risks, per_row = sigmoid(inputs @ weights), oracle.rows / len(synthetic)
            curvature = _curvature(inputs, risks, per_row)
            precision = oracle.rows * np.mean(risks * (1 - risks)) / full_sigma**2
            directions = _directions(curvature, doubt, precision * (1 - max(step - 1, 0) / STEPS))
            projected = inputs @ directions
            norms = np.linalg.norm(projected, axis=1)
            # With little noise, little need be clipped.
            quantile = np.interp(np.log10(precision), [2, 5], [CLIP_QUANTILE, 1])
            clip = float(np.clip(np.quantile(np.maximum(risks, 1 - risks) * norms, quantile), 1e-6, 1e6))
            kept = per_row * influence(risks, norms, clip)
            if step:
                query = Gradient(
                    classifier=design.classifier(weights), projection=design.basis @ directions, clip=clip
                )
                noisy = federation.sum(PURPOSE, query, share / STEPS)
                gradient, sigma = noisy.values / GRID * clip, max(noisy.sigma / GRID, 0.01) * clip
            else:
                gradient, sigma = (
                    kept * (risks - labels) @ projected,
                    full_sigma * clip / SYNTHETIC_WORTH**0.5,
                )
            slope = (projected.T * (kept * risks * (1 - risks))) @ inputs
            readings.append(Reading(weights, gradient, slope, sigma))
            best, doubt = _posterior(readings, curvature, design.families)
            # Newton's method overshoots from far away.
            change = np.sqrt(np.mean((inputs @ (best - weights)) ** 2))
            weights = weights + (best - weights) / max(1, change / LONGEST_STEP)
    return design.classifier(weights)


def _curvature(inputs: Floats, risks: Floats, weights: Floats | float) -> Floats:
    scaled = inputs * np.sqrt(weights * risks * (1 - risks))[:, None]
    return np.asarray(scaled.T @ scaled)


def fit_logistic(inputs: Floats, labels: Floats, per_row: float) -> Floats:
    """Logistic regression by Newton's method, under the prior."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(7):
        risks = sigmoid(inputs @ weights)
        curvature = _curvature(inputs, risks, per_row) + np.eye(len(weights))
        weights = weights - np.linalg.solve(curvature, per_row * (risks - labels) @ inputs + weights)
    return weights


def _posterior(readings: list[Reading], curvature: Floats, families: Ints) -> tuple[Floats, Floats]:
    """The weights' mean and covariance, under a heavy-tailed prior: few columns matter much."""
    best, variances = readings[-1].weights, np.ones(len(curvature))
    for _ in range(2):
        information, evidence = np.zeros_like(curvature), np.zeros(len(curvature))
        for reading in readings:
            scaled = reading.slope.T / reading.variance(best)
            information += scaled @ reading.slope
            evidence += scaled @ (reading.slope @ reading.weights - reading.gradient)
        # The readings are of the best weights for these patients, who are only a sample.
        both = information + curvature
        sampled = np.linalg.solve(both + 1e-10 * np.trace(both) * np.eye(len(both)), curvature).T
        information, evidence = sampled @ information, sampled @ evidence
        for _ in range(6):
            doubt = np.linalg.inv((information + information.T) / 2 + np.diag(1 / variances))
            best = doubt @ evidence
            squares = np.bincount(families, best**2 + np.diag(doubt))
            variances = ((TAILS + squares) / (TAILS + np.bincount(families)))[families]
    return best, np.asarray(doubt, float)


def _directions(curvature: Floats, doubt: Floats, precision: float) -> Floats:
    """Where to point a gradient of so much `precision`: at the doubts that cost most (water-filling)."""
    values, vectors = np.linalg.eigh(curvature)
    seen = values > 1e-9 * values[-1]
    roots, vectors = np.sqrt(values[seen]), vectors[:, seen]
    doubts, axes = np.linalg.eigh((vectors * roots).T @ doubt @ (vectors * roots))
    known = 1 / np.maximum(doubts[::-1], 1e-12)
    level = np.min((precision + np.cumsum(known)) / np.arange(1, len(known) + 1))
    effort = np.maximum(1 - known / level, LEAST_EFFORT * np.minimum(1, level / known))
    directions = (vectors / roots) @ axes[:, ::-1] * np.sqrt(effort)
    return directions[:, :MAX_WIDTH] / np.abs(directions).max()
