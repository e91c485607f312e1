"""The classifier's figures without pooled rows: one private sum over the hospitals' held-out patients."""

import math

import numpy as np

from ppcf_fed.data.rules.keeping import draw_keeping
from ppcf_fed.federation.messages import Risks
from ppcf_fed.frozen import Floats
from ppcf_fed.privacy.noise import GRID
from ppcf_fed.release.evaluation import Estimate, Evaluation
from ppcf_fed.release.model import Release
from ppcf_server.federation import Federation, TooFewError

PURPOSE = "evaluation"
SHARE = 0.8  # the rest lets the sum be redone if a hospital is lost
BANDS = (6, 100)  # the fewest and the most
HELD_OUT = 0.25  # patients to expect for each one that was trained on
SYNTHETIC_ROWS = 10_000
REDRAWS = 2_000
LEAST_SIGMAS = 2  # a figure is given only if its patients outnumber their noise this many times


def evaluate(federation: Federation, release: Release) -> Evaluation:
    model, threshold = release.model, release.manifest.threshold
    random = np.random.default_rng(federation.training.seed)
    risks = model.classifier.risk(draw_keeping(release.rules, model.generator, SYNTHETIC_ROWS, random))
    federation.turn_to_held_out()
    rarer = federation.noisy_rows * HELD_OUT * min(risks.mean(), 1 - risks.mean())
    cuts = band_cuts(risks, threshold, rarer / max(federation.sigma(SHARE), 0.1))
    try:
        noisy = federation.sum(PURPOSE, Risks(classifier=model.classifier, cuts=cuts), SHARE)
    except TooFewError:  # the model is paid for, and worth having without its figures
        return Evaluation(threshold=threshold)
    return figures(noisy.values.reshape(2, -1) / GRID, noisy.sigma / GRID, cuts, threshold, random)


def band_cuts(risks: Floats, threshold: float, precision: float) -> Floats:
    """Bands in which the two outcomes count alike, however rare one is. One starts at the threshold."""
    # Bands understate the AUC by about 0.5 / bands², and its noise grows with their root.
    bands = int(np.clip(2.5 * precision**0.4, *BANDS))
    weights = risks / risks.mean() + (1 - risks) / (1 - risks.mean())
    cuts = np.quantile(risks, np.arange(1, bands) / bands, weights=weights, method="inverted_cdf")
    cuts[np.abs(cuts - threshold).argmin()] = threshold
    return np.unique(cuts)


def figures(
    counts: Floats, sigma: float, cuts: Floats, threshold: float, random: np.random.Generator
) -> Evaluation:
    """From noisy counts by outcome and band. Redrawing the noise shows how far it moves each figure."""
    draws = counts + np.r_[np.zeros((1, *counts.shape)), random.normal(0, sigma, (REDRAWS, *counts.shape))]
    totals = draws.sum(axis=2)
    negatives, positives = (draws / np.maximum(totals, 1e-9)[:, :, None]).transpose(1, 0, 2)
    flagged = np.r_[0, cuts] >= threshold
    enough = totals[0] > LEAST_SIGMAS * sigma * math.sqrt(len(flagged))

    def estimate(values: Floats, most: float = 1.0) -> Estimate:
        low, high = np.quantile(values, [0.159, 0.841])
        return Estimate(value=np.clip(values[0], 0, most), noise=(high - low) / 2)

    auc = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return Evaluation(
        threshold=threshold,
        patients=estimate(totals.sum(axis=1), math.inf),
        positives=estimate(totals[:, 1], math.inf),
        auc=estimate(auc) if enough.all() else None,
        sensitivity=estimate(positives[:, flagged].sum(axis=1)) if enough[1] else None,
        specificity=estimate(negatives[:, ~flagged].sum(axis=1)) if enough[0] else None,
    )
