"""The arithmetic of the Gaussian mechanism, for adding or removing one patient."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, logsumexp, ndtr

ORDERS = (*np.arange(1.25, 8, 0.25).tolist(), *np.unique(np.geomspace(8, 2**16, 300).round()).tolist())


def gaussian_delta(mu: float, epsilon: float) -> float:
    """The exact δ of μ-Gaussian DP at ε (Dong, Roth and Su 2019, Corollary 2.13).

    δ = Φ(μ/2 - ε/μ) - exp(ε) Φ(-μ/2 - ε/μ), where Φ is the normal distribution function.
    """
    return float(ndtr(mu / 2 - epsilon / mu) - math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu)))


@lru_cache
def gaussian_mu(epsilon: float, delta: float) -> float:
    """The largest μ that is (ε, δ)-DP: the root of `gaussian_delta` in μ."""
    return float(brentq(lambda mu: gaussian_delta(mu, epsilon) - delta, 1e-7, 1e3, xtol=1e-15))


def gaussian_epsilon(mu: float, delta: float) -> float:
    """The least ε of μ-Gaussian DP at δ: the root of `gaussian_delta` in ε."""
    if gaussian_delta(mu, 0) <= delta:
        return 0.0
    return float(brentq(lambda epsilon: gaussian_delta(mu, epsilon) - delta, 0, mu * (mu + 20)))


@lru_cache(maxsize=4096)
def renyi_divergence(noise_multiplier: float, sample_rate: float, order: float) -> float:
    """The Rényi DP of one step on a Poisson sample (Mironov, Talwar and Zhang 2019).

    At order a, rate q and noise multiplier z, it is log E[(1 - q + q exp(x/z - 1/2z²))^a] / (a - 1) over a
    standard normal x. With q = 1 that is a / 2z².
    """
    unsampled = order / (2 * noise_multiplier**2)
    if sample_rate == 1 or noise_multiplier < 0.1 or order > 10_000 * noise_multiplier:
        return unsampled  # always an upper bound, and past these limits the integral is too costly
    # The integrand is smooth with Gaussian tails, so an even grid is exact to rounding error.
    step = min(0.25, noise_multiplier / 4)
    noise = np.arange(-15, order / noise_multiplier + 15, step)
    loss = noise / noise_multiplier - 0.5 / noise_multiplier**2
    log_ratio = np.logaddexp(math.log1p(-sample_rate), math.log(sample_rate) + loss)
    log_moment = logsumexp(order * log_ratio - noise**2 / 2) - logsumexp(-(noise**2) / 2)
    return min(unsampled, (float(log_moment) + 1e-15) / (order - 1))


def renyi_overhead(order: float, delta: float) -> float:
    """What (ε, δ) adds to Rényi DP (Canonne, Kamath and Steinke 2020, Proposition 12).

    A divergence D at order a gives ε = D + log(1 - 1/a) - log(δa) / (a - 1).
    """
    return math.log1p(-1 / order) - math.log(delta * order) / (order - 1)


@lru_cache
def best_order(epsilon: float, delta: float) -> float:
    """The order at which the least Gaussian noise reaches (ε, δ).

    Noise z costs a / 2z² at order a, so this is the a with the largest (ε - overhead) / a.
    """
    return float(max(ORDERS, key=lambda order: (epsilon - renyi_overhead(order, delta)) / order))


def fixed_plan_epsilon(
    noise_multiplier: float, sample_rate: float, steps: int, delta: float, orders: Sequence[float] = ORDERS
) -> float:
    """The ε of DP-SGD whose settings were all fixed beforehand, so that any order may be chosen.

    It is the least of steps * divergence + overhead over the orders (Mironov 2017, Proposition 1).
    """
    return min(
        steps * renyi_divergence(noise_multiplier, sample_rate, order) + renyi_overhead(order, delta)
        for order in orders
    )
