"""Empirical-Bayes estimates of a marginal's cells, which keep empty cells empty and find spikes."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from ppcf_fed.frozen import Floats

DISPERSIONS = 8  # in the prior's grid, from one patient to half of all
EM_STEPS = 20
SHAPES = (0.15, 0.4, 1.0, 4.0)


class Shrunk(NamedTuple):
    """The posterior mean of each cell's share, and the log-likelihood that the prior gains on `expected`."""

    shares: Floats
    evidence: float


def shrink(
    observed: Floats, expected: Floats, sigma: float, rows: float, impossible: Floats | None = None
) -> Shrunk:
    """The true shares μ behind `observed` = μ + N(0, σ²), where a model expects the shares m.

    A cell's prior is a Tweedie distribution (Jørgensen 1987) with mean m and variance φm: it is zero with
    chance exp(-2m/φ), and its positive part is taken as a normal of the same mean and variance. The least
    dispersion φ is sampling's own. With a large one, cells are either empty or far fuller than expected.
    The weights of a grid of dispersions are fitted to the cells by EM (Kiefer and Wolfowitz 1956).
    Beside all that, a cell is zero with its chance of being `impossible`.
    """
    seen, mean = observed.ravel(), np.maximum(expected.ravel(), 1e-12)
    dispersions = np.geomspace(1 / max(rows, 2), 0.5, DISPERSIONS)[:, None]
    log_empty = -2 * mean / dispersions
    filled = -np.expm1(log_empty)
    slab_mean = mean / filled
    slab_variance = np.maximum((mean + dispersions) * slab_mean - slab_mean**2, 0)
    spread = slab_variance + sigma**2
    log_slab = np.log(filled) - ((seen - slab_mean) ** 2 / spread + np.log(spread)) / 2
    log_spike = log_empty - (seen / sigma) ** 2 / 2 - np.log(sigma)
    peak = np.maximum(log_slab, log_spike).max(axis=0)
    slab = np.exp(log_slab - peak)
    likelihoods = slab + np.exp(log_spike - peak) + 1e-300

    null = likelihoods[0]
    if impossible is not None:
        chance = impossible.ravel()
        empty = np.exp(np.minimum(-((seen / sigma) ** 2) / 2 - np.log(sigma) - peak, 50))
        slab, likelihoods = slab * (1 - chance), likelihoods * (1 - chance) + chance * empty
    weights = np.full(DISPERSIONS, 1 / DISPERSIONS)
    for _ in range(EM_STEPS):
        weights = weights * (likelihoods @ (1 / (weights @ likelihoods)))
        weights[0] += 1  # a pseudo-count for the model being right
        weights /= weights.sum()
    marginal = weights @ likelihoods
    in_slab = np.maximum(slab_mean + slab_variance / spread * (seen - slab_mean), 0)
    shares = weights @ (slab * in_slab) / marginal
    return Shrunk(shares.reshape(observed.shape), float(np.log(marginal / null).sum()))


def frequencies(observed: Floats, sigma: float) -> Floats:
    """The shares of a list's categories, adding up to one, from their noisy shares.

    Each share has a gamma prior, whose spike at zero keeps noise out of rare categories. Its rate is set so
    that the posterior means add up to one, and its shape is averaged over a grid by its likelihood.
    """
    # Each category is integrated over its own grid: fine towards zero, and even around what was seen.
    near_zero = np.geomspace(1e-6, 1, 24) * np.maximum(observed - 4 * sigma, 0.3 * sigma)[:, None]
    edges = np.c_[near_zero, near_zero[:, -1:] + np.linspace(0, 8 * sigma, 25)[1:]]
    points = (edges[:, 1:] + edges[:, :-1]) / 2
    fit = np.log(np.diff(edges)) - ((observed[:, None] - points) / sigma) ** 2 / 2
    estimates, evidences = [], []
    for alpha in SHAPES:
        logs = fit + (alpha - 1) * np.log(points)
        rate = alpha * len(observed)
        evidence = logsumexp(logs - rate * points, axis=1) + alpha * np.log(rate) - gammaln(alpha)
        for _ in range(8):
            posterior = softmax(logs - rate * points, axis=1)
            means = (posterior * points).sum(axis=1)
            variance = (posterior * (points - means[:, None]) ** 2).sum()
            rate += np.clip((means.sum() - 1) / max(variance, 1e-6 * sigma**2), -1 / sigma, 1 / sigma)
        estimates.append(means / means.sum())
        evidences.append(evidence.sum())
    return np.asarray(softmax(evidences) @ estimates)


def signal_shares(squares: Floats, freedoms: Floats) -> Floats:
    """For each of many marginals, the posterior mean of τ² / (τ² + σ²): how much of its size is not noise.

    A marginal's χ² is (1 + τ²/σ²) times a χ² variable, and the prior of τ is fitted to them all by EM.
    """
    ratios = np.r_[0.05, np.geomspace(0.25, 1e4, 12)][:, None]
    likelihoods = softmax(-(squares / (1 + ratios) + freedoms * np.log1p(ratios)) / 2, axis=0)
    weights = np.ones((len(ratios), 1))
    for _ in range(EM_STEPS):
        posterior = weights * likelihoods / (weights * likelihoods).sum(axis=0)
        weights = posterior.sum(axis=1, keepdims=True) + 0.1
    return np.asarray((posterior * ratios / (1 + ratios)).sum(axis=0))
