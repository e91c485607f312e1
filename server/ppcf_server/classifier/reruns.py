"""The release's `Uncertainty`: the posterior's forecast of other runs, each kept to the schema."""

import numpy as np

from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import sigmoid
from ppcf_fed.models.uncertainty import Uncertainty
from ppcf_server.classifier.design import Design
from ppcf_server.classifier.monotone import nearest_obeying
from ppcf_server.classifier.posterior import Posterior
from ppcf_server.classifier.tuned import (
    DRIFT_SCALE,
    FLOOR_SCALE,
    LAYER_NOISE,
    LAYER_SPREAD_SCALE,
    LEAST_FLOOR,
    SPREAD_SCALE,
)

RERUNS = 64


def uncertainty(
    design: Design,
    inputs: Floats,
    weights: Floats,
    posterior: Posterior,
    constraints: Floats,
    random: np.random.Generator,
    *,
    balanced: bool,
) -> Uncertainty:
    """`inputs` are the synthetic rows'. A `balanced` threshold moves with their mean risk."""
    mean, covariance = posterior.rerun()
    variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
    # Orthogonal draws, in opposite pairs, give the covariance with little sampling error.
    size = max(RERUNS, len(mean))
    draws = np.linalg.qr(random.normal(size=(size, size)))[0][:RERUNS, : len(mean)] * np.sqrt(size)
    steps = draws @ (axes * np.sqrt(variances.clip(0))).T
    moves = nearest_obeying(mean + np.r_[steps, -steps], posterior.covariance, constraints) - weights
    heights = moves @ design.basis.T
    if balanced:
        mean_risks = sigmoid(inputs @ np.r_[[weights], weights + moves].T).mean(axis=0)
        thresholds = np.log(mean_risks / (1 - mean_risks))
        # A row's features add up to the number of columns.
        heights[:, : design.features.size] -= (thresholds[1:, None] - thresholds[0]) / len(
            design.features.knots
        )
    factor = (heights[:RERUNS] - heights[RERUNS:]).T / (2 * np.sqrt(RERUNS))
    # Another run also has other knots, and those are rougher the noisier this one is.
    usual_spread = float(np.median(np.linalg.norm(inputs @ steps.T, axis=1))) / np.sqrt(RERUNS)
    layer = _unrepeated(design, inputs, weights)
    return Uncertainty(
        drift=DRIFT_SCALE * heights.mean(axis=0) - design.basis @ layer,
        factor=np.c_[(LAYER_SPREAD_SCALE if layer.any() else SPREAD_SCALE) * factor, design.basis @ layer],
        floor=np.hypot(FLOOR_SCALE * usual_spread + LEAST_FLOOR, np.std(inputs @ layer)),
    )


def _unrepeated(design: Design, inputs: Floats, weights: Floats) -> Floats:
    """The part of the hidden layer's weights that another run, with its own units, would not find again."""
    layer = weights * design.basis[design.features.size :].any(axis=0)
    return layer * min(0.5, LAYER_NOISE / max(float(np.std(inputs @ layer)), 1e-9))
