"""The private classifier: fitted to synthetic rows, which are free, then corrected by noisy gradients.

The synthetic rows give the curvature, which turns each noisy gradient into a noisy linear reading of
the best weights. The weights are the posterior mean given all readings, so there is no learning rate.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ppcf_fed.federation.queries import MAX_WIDTH
from ppcf_fed.federation.responses import LEAST_REACH, Response
from ppcf_fed.federation.transport import coarse
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import influence, largest_errors, sigmoid
from ppcf_fed.privacy.noise import GRID
from ppcf_server.classifier.design import Design
from ppcf_server.classifier.posterior import Posterior, Reading, posterior
from ppcf_server.classifier.responses import risk_response
from ppcf_server.classifier.returning import bounds, correction
from ppcf_server.classifier.tuned import (
    CAUTION,
    CLIP_QUANTILE,
    FOR_RETURNING,
    LEAST_DISPERSION,
    LEAST_EFFORT,
    LONGEST_STEP,
    STEPS,
    SYNTHETIC_WORTH,
    WITHIN_REACH,
)
from ppcf_server.federation import BudgetSpentError
from ppcf_server.seam import PluginOracle

PURPOSE = "classifier"
TINY = 1e-12


def corrected_weights(
    oracle: PluginOracle,
    design: Design,
    inputs: Floats,
    share: float,
    fixed: Response | None = None,
    steps: int = STEPS,
    relabelled: Floats | None = None,
) -> tuple[Floats, Posterior]:
    """Spends this `share` on the risk, or on a `fixed` response. `inputs` are the synthetic rows'."""
    federation, schema, synthetic = oracle.federation, oracle.schema, oracle.background

    def respond(risks: Floats) -> tuple[Response, Floats, Floats]:
        """With each synthetic row's whole label, and the patients that it stands for."""
        response = fixed or risk_response(schema, synthetic, risks)
        labels, counts = response.of(schema, synthetic, risks)
        labels = labels if relabelled is None else relabelled
        if response.labels and ((labels > 0) & (labels < 1)).any():
            errors = np.abs(labels - risks) + TINY  # as weights too, so that a few large ones are not lost
            reach = np.quantile(errors, WITHIN_REACH, weights=errors, method="inverted_cdf")
            response = response.model_copy(update={"reach": float(np.clip(reach, LEAST_REACH, 1))})
        return response, labels, (counts + TINY) * oracle.rows / len(inputs)

    _, labels, per_row = respond(np.full(len(inputs), np.clip(schema.labels(synthetic).mean(), 0.01, 0.99)))
    cautious = labels + CAUTION * (np.average(labels, weights=per_row) - labels)
    weights = fit_logistic(inputs, cautious, per_row)
    visits, wide = bounds(oracle)
    for_returning = FOR_RETURNING * share * (wide > visits)
    share -= for_returning
    full_sigma = max(federation.sigma(share or oracle.budget, visits), 0.01)
    synthetic_sigma = full_sigma * federation.visits / visits / SYNTHETIC_WORTH**0.5
    readings: list[Reading] = []
    covariance = np.eye(len(weights))
    with suppress(BudgetSpentError):
        for step in range(steps + 1 if share else 1):
            risks = sigmoid(inputs @ weights)
            response, labels, per_row = respond(risks)
            curvature, variance = _curvature(inputs, risks, per_row), float(per_row @ (risks * (1 - risks)))
            precision = variance / (full_sigma * response.reach) ** 2
            directions = _directions(curvature, covariance, precision * (1 - max(step - 1, 0) / steps))
            projected = inputs @ directions
            norms = np.linalg.norm(projected, axis=1)
            # With little noise, little need be clipped.
            quantile = np.interp(np.log10(precision), [2, 5], [CLIP_QUANTILE, 1])
            clip = float(
                np.clip(np.quantile(largest_errors(risks, response.reach) * norms, quantile), 1e-6, 1e6)
            )
            kept = per_row * influence(risks, norms, clip, response.reach)
            beyond = labels.clip(risks - response.reach, risks + response.reach) - labels
            if step:
                # To save bytes, it is only as exact as the noise lets it matter.
                projection = coarse(design.basis @ directions, 5 + int(np.log2(1 + precision) / 2))
                query = design.gradient(weights, projection, response=response, clip=clip)
                noisy = federation.sum(PURPOSE, query, share / steps, visits)
                gradient, sigma = noisy.values / GRID * clip, max(noisy.sigma / GRID, 0.01) * clip
                # What the reach takes off the synthetic rows is added back, or a skewed mean would shift.
                gradient += np.average(beyond, weights=kept) * kept @ projected
                kept *= np.mean(beyond == 0)
            else:
                gradient = kept * (risks - labels) @ projected
                sigma = synthetic_sigma * clip / response.reach
            slope = (projected.T * (kept * risks * (1 - risks))) @ inputs
            readings.append(Reading(weights, gradient, slope, sigma))
            # A label between 0 and 1 varies less than a coin does: Var y = r(1 - r) - E y(1 - y).
            dispersion = max(1 - float(per_row @ (labels * (1 - labels))) / variance, LEAST_DISPERSION)
            belief = posterior(readings, curvature / dispersion, design.families)
            covariance = belief.covariance
            # Newton's method overshoots from far away.
            change = np.sqrt(np.mean((inputs @ (belief.mean - weights)) ** 2))
            weights = weights + (belief.mean - weights) / max(1, change / LONGEST_STEP)
        if for_returning:
            shift = correction(oracle, design, inputs, weights, (fixed or response, per_row), for_returning)
            weights, belief = weights + shift, replace(belief, shift=shift)
    return weights, belief


def _curvature(inputs: Floats, risks: Floats, weights: Floats | float) -> Floats:
    """The log loss's Hessian: Σ weight r (1 - r) x xᵀ."""
    scaled = inputs * np.sqrt(weights * risks * (1 - risks))[:, None]
    return np.asarray(scaled.T @ scaled)


def fit_logistic(inputs: Floats, labels: Floats, per_row: Floats | float) -> Floats:
    """Logistic regression under a standard normal prior, by Newton's method: w -= (H + I)⁻¹ (g + w)."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(7):
        risks = sigmoid(inputs @ weights)
        curvature = _curvature(inputs, risks, per_row) + np.eye(len(weights))
        weights = weights - np.linalg.solve(curvature, per_row * (risks - labels) @ inputs + weights)
    return weights


def _directions(curvature: Floats, covariance: Floats, precision: float) -> Floats:
    """Where to point a gradient of so much `precision`: at the uncertainty that costs most log loss.

    Along the covariance's axes in the curvature's metric, each precision p gets max(level - p, 0) more, at
    the level that uses all there is: water-filling (Cover and Thomas 2006, section 9.4).
    """
    values, vectors = np.linalg.eigh(curvature)
    seen = values > 1e-9 * values[-1]
    roots, vectors = np.sqrt(values[seen]), vectors[:, seen]
    variances, axes = np.linalg.eigh((vectors * roots).T @ covariance @ (vectors * roots))
    precisions = 1 / np.maximum(variances[::-1], TINY)
    level = np.min((precision + np.cumsum(precisions)) / np.arange(1, len(precisions) + 1))
    effort = np.maximum(1 - precisions / level, LEAST_EFFORT * np.minimum(1, level / precisions))
    directions = (vectors / roots) @ axes[:, ::-1] * np.sqrt(effort)
    return directions[:, :MAX_WIDTH] / np.abs(directions).max()
