"""A Gaussian belief about linear weights, from readings of values and of signs (expectation propagation)."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import ndtr

from ppcf_fed.frozen import Floats, Ints

DAMPING = 0.6
WRONG_SIGN = 1e-4  # the chance that a sign is wrong altogether
TAILS = 4.0  # the degrees of freedom of a value's error
PRIOR_WEIGHT = 2.0  # how many well-measured weights a family's first variance counts as


class Belief:
    """Weights of one family share a prior variance, which is learned too."""

    def __init__(self, families: Ints, variances: Floats) -> None:
        self._families, self._prior, self._variances = families, variances, variances
        self._precisions = self._pulls = np.empty(0)  # each reading's Gaussian stand-in
        self._solve(np.empty((0, len(families))))

    def fit(self, features: Floats, signs: Floats, values: Floats, noise: Floats, passes: int) -> None:
        """Each row of `features @ weights` is its value, or lies on the side of zero that its sign gives.

        Readings that an earlier call had come first, and start from where it left them.
        """
        exact, old = signs == 0, len(self._pulls)
        self._precisions = np.r_[self._precisions, (exact / noise**2)[old:]]
        self._pulls = np.r_[self._pulls, (exact * values / noise**2)[old:]]
        self._solve(features)
        for _ in range(passes):
            means = features @ self.mean
            variances = np.maximum(np.square(self.spread(features)).sum(axis=1), 1e-12)
            precisions, pulls = self._match_signs(means, variances, signs, noise)
            trusted = (TAILS + 1) / (TAILS * noise**2 + (means - values) ** 2 + variances)
            self._precisions += DAMPING * (np.where(exact, trusted, precisions) - self._precisions)
            self._pulls += DAMPING * (np.where(exact, trusted * values, pulls) - self._pulls)
            self._learn_variances()
            self._solve(features)

    def spread(self, features: Floats) -> Floats:
        """A matrix whose rows' inner products are the covariances of these rows' values."""
        return features @ self._root.T

    def _solve(self, features: Floats) -> None:
        scaled = features * np.sqrt(self._precisions)[:, None]
        lower = cholesky(scaled.T @ scaled + np.diag(1 / self._variances[self._families]), lower=True)
        self._root = solve_triangular(lower, np.eye(len(lower)), lower=True)
        self.mean: Floats = self._root.T @ (self._root @ (self._pulls @ features))

    def _match_signs(
        self, means: Floats, variances: Floats, signs: Floats, noise: Floats
    ) -> tuple[Floats, Floats]:
        """What the other readings say of each value, and then what its own sign adds to that."""
        variance = 1 / np.maximum(1 / variances - self._precisions, 1e-6)
        mean, scale = variance * (means / variances - self._pulls), np.sqrt(variance + noise**2)
        z = signs * mean / scale
        ratio = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / (WRONG_SIGN + ndtr(z))
        narrowed = variance * (1 - np.clip(variance / scale**2 * ratio * (ratio + z), 0, 0.99))
        moved = mean + signs * variance / scale * ratio
        return np.maximum(1 / narrowed - 1 / variance, 0), moved / narrowed - mean / variance

    def _learn_variances(self) -> None:
        """MacKay's update, held near the prior while few of a family's weights are measured."""
        measured = 1 - np.square(self._root).sum(axis=0) / self._variances[self._families]
        squares, counts = (np.bincount(self._families, p, len(self._prior)) for p in (self.mean**2, measured))
        self._variances = (squares + PRIOR_WEIGHT * self._prior) / (counts + PRIOR_WEIGHT)
