"""The classifier's figures without pooled rows: private sums over the hospitals' held-out patients."""

import math
from contextlib import suppress

import numpy as np

from ppcf_fed.data.rules.keeping import draw_keeping
from ppcf_fed.federation.queries import Losses, Risks
from ppcf_fed.frozen import Floats
from ppcf_fed.models.heads import Mean
from ppcf_fed.privacy.noise import GRID
from ppcf_fed.release.evaluation import Estimate, Evaluation
from ppcf_fed.release.model import Release
from ppcf_server.classifier.responses import risk_response
from ppcf_server.federation import Federation, Noisy, TooFewError

PURPOSE = "evaluation"
SHARE = 0.8  # the rest lets the sum be redone if a hospital is lost
BANDS = (6, 100)  # the fewest and the most
HELD_OUT = 0.25  # patients to expect for each one that was trained on
SYNTHETIC_ROWS = 10_000
CAPPED_FROM = 0.99  # the share of the synthetic rows whose losses count in full
REDRAWS = 2_000
LEAST_SIGMAS = 2  # a figure is given only if its patients outnumber their noise this many times


def evaluate(federation: Federation, release: Release) -> Evaluation:
    model, classifier, threshold = release.model, release.classifier, release.manifest.threshold
    schema, random = release.manifest.table_schema, np.random.default_rng(federation.training.seed)
    synthetic = draw_keeping(release.rules, model.generator, SYNTHETIC_ROWS, random)
    risks, share = classifier.risk(synthetic), SHARE / 2 if model.head else SHARE
    federation.turn_to_held_out()
    rarer = federation.noisy_rows * HELD_OUT * min(risks.mean(), 1 - risks.mean())
    cuts = band_cuts(risks, threshold, rarer / max(federation.sigma(share), 0.1))
    query = Risks(classifier=classifier, response=risk_response(schema, synthetic, risks), cuts=cuts)
    found = Evaluation(threshold=threshold)
    with suppress(TooFewError):  # the model is paid for, and worth having without its figures
        noisy = federation.sum(PURPOSE, query, share)
        counts = noisy.values.reshape(-1, len(cuts) + 1) / GRID
        found = figures(counts, noisy.sigma / GRID, cuts, threshold, random)
        if model.head:
            caps = np.quantile(model.head.losses(schema, synthetic, risks), CAPPED_FROM, axis=0).clip(1e-12)
            losses = Losses(classifier=classifier, head=model.head, caps=caps)
            found = found.model_copy(
                update=head_figures(losses, federation.sum(PURPOSE, losses, share), random)
            )
    return found.model_copy(update={"visits": federation.visits})


def head_figures(query: Losses, noisy: Noisy, random: np.random.Generator) -> dict[str, Estimate | None]:
    """R² and the mean absolute error of a number, or the log loss and the accuracy among classes."""
    patients, *sums = (_redrawn(noisy.values, noisy.sigma, random) / query.step * np.r_[1, query.caps]).T
    means = sums / np.maximum(patients, 1e-9)
    enough = noisy.values > LEAST_SIGMAS * noisy.sigma
    if isinstance(query.head, Mean):
        explained = 1 - means[0] / np.maximum(means[2], 1e-300)
        return {
            "r2": _estimate(explained, -math.inf, 1) if enough[3] else None,
            "mean_absolute_error": _estimate(means[1], 0, math.inf) if enough[0] else None,
        }
    return {
        "log_loss": _estimate(means[0], 0, math.inf) if enough[0] else None,
        "accuracy": _estimate(means[1]) if enough[0] else None,
    }


def _redrawn(values: Floats, sigma: float, random: np.random.Generator) -> Floats:
    """The values, and then copies with the noise drawn again, which show how far it moves each figure."""
    return values + np.r_[np.zeros((1, *values.shape)), random.normal(0, sigma, (REDRAWS, *values.shape))]


def _estimate(draws: Floats, least: float = 0.0, most: float = 1.0) -> Estimate:
    low, high = np.quantile(draws, [0.159, 0.841])
    return Estimate(value=np.clip(draws[0], least, most), noise=(high - low) / 2)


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
    """From noisy counts by outcome and band. Any censored patients fare as the others in their band do."""
    draws, censored = np.split(_redrawn(counts, sigma, random), [2], axis=1)
    known = np.maximum(draws, 1e-9)
    draws += censored.sum(axis=1, keepdims=True) * known / known.sum(axis=1, keepdims=True)
    totals = draws.sum(axis=2)
    negatives, positives = (draws / np.maximum(totals, 1e-9)[:, :, None]).transpose(1, 0, 2)
    flagged = np.r_[0, cuts] >= threshold
    enough = totals[0] > LEAST_SIGMAS * sigma * math.sqrt(len(flagged))

    auc = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return Evaluation(
        threshold=threshold,
        patients=_estimate(totals.sum(axis=1), 0, math.inf),
        positives=_estimate(totals[:, 1], 0, math.inf),
        auc=_estimate(auc) if enough.all() else None,
        sensitivity=_estimate(positives[:, flagged].sum(axis=1)) if enough[1] else None,
        specificity=_estimate(negatives[:, ~flagged].sum(axis=1)) if enough[0] else None,
    )
