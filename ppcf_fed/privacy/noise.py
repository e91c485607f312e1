"""Noise and batch sampling, from ChaCha20 keyed by the operating system."""

import hashlib
import math
import secrets

import numpy as np
from randomgen import ChaCha

from ppcf_fed.frozen import Ints

GRID = 2**20  # integer steps in one patient's largest contribution to a sum
MAX_SIGMA = 2.0**48  # in those steps; a sum of 10,000 such shares stays far from overflow

# With this much variance added to each share, a sum of shares differs from a randomly rounded
# continuous Gaussian by a factor under 1 + 1e-60 a value: Kairouz, Liu and Steinke (2021, Theorem 11)
# for the sum, Poisson summation for the rounding. docs/privacy.md has the argument.
ROUNDING_VARIANCE = 16


def secure_generator(repeatable: str | None = None) -> np.random.Generator:
    """A cryptographic generator. Whoever knows `repeatable` knows all that it draws."""
    key = secrets.token_bytes(32) if repeatable is None else hashlib.sha256(repeatable.encode()).digest()
    return np.random.Generator(ChaCha(key=int.from_bytes(key), rounds=20))


def share_variance(noise_multiplier: float, sensitivity: float, members: int, colluding: int) -> float:
    """One hospital's share, such that the hospitals that do not collude add all the noise between them.

    For a sum whose noise must have the deviation s = noise multiplier * sensitivity, that is
    s² / (members - colluding), and `ROUNDING_VARIANCE` on top.
    """
    return (noise_multiplier * sensitivity) ** 2 / max(1, members - colluding) + ROUNDING_VARIANCE


def discrete_gaussian(generator: np.random.Generator, variance: float, size: int) -> Ints:
    """Integers k with chances in proportion to exp(-k² / 2v), for the `variance` v.

    A discrete Laplace of scale t = ⌊√v⌋ + 1 is kept with the chance exp(-(|k| - v/t)² / 2v) (Canonne,
    Kamath and Steinke 2020, Algorithm 3).
    """
    scale = math.floor(math.sqrt(variance)) + 1
    kept = np.empty(0, np.int64)
    while len(kept) < size:
        tries = 3 * (size - len(kept)) // 2 + 8
        up, down = _geometric(generator, scale, 2 * tries).reshape(2, tries)
        chance = np.exp(-((np.abs(up - down) - variance / scale) ** 2) / (2 * variance))
        kept = np.concatenate([kept, (up - down)[generator.random(tries) < chance]])
    return kept[:size]


def _geometric(generator: np.random.Generator, scale: int, size: int) -> Ints:
    """Integers k ≥ 0 with chances in proportion to exp(-k / scale) (the same paper, Algorithm 2).

    Built on uniform integers. NumPy's own rounds a float, and its low bits would show the true count.
    """
    parts = np.empty(0, np.int64)
    while len(parts) < size:
        tries = generator.integers(scale, size=7 * (size - len(parts)) // 4 + 8)
        parts = np.concatenate([parts, tries[generator.random(len(tries)) < np.exp(-tries / scale)]])
    return parts[:size] + scale * (generator.geometric(1 - 1 / math.e, size) - 1)


def poisson_sample(generator: np.random.Generator, rows: int, rate: float) -> Ints:
    """The positions of a batch in which each row takes part by its own coin."""
    return np.flatnonzero(generator.random(rows) < rate)
