"""The survey: how every pair of columns goes together, from one clipped vector of products for each row.

With centred features f, the mean of f_a ⊗ f_b is the covariance of two columns. Clipping scales a row by
w ≤ 1, so the hospitals give E[w f_a ⊗ f_b]. Synthetic rows supply the rest, E[(1 - w) f_a ⊗ f_b].
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from ppcf_fed.data.schema import Codes, Column, Number
from ppcf_fed.federation.moments import MAX_CLIP, MAX_FEATURE, WEIGHT_STEPS, Moments
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.tables import Axis
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.shapes import normal_scores
from ppcf_server.ctgan.shrinkage import signal_shares
from ppcf_server.oracle import LEAST_SIGMA, MarginalOracle

PURPOSE = "wide discriminators"
ROWS = 8_000  # synthetic ones, from which the clip and what it takes off are worked out
MOST_FEATURES = 400  # of all columns
LARGEST_SCORE = 2.2  # a larger normal score would lengthen a row more than it is worth
LEAST_VARIANCE = 0.01  # of a feature
TRIAL_SCALE = 256


@dataclass(frozen=True)
class Products:
    """Noisy means of the products of features."""

    basis: Floats  # all columns' cells by all features
    means: Floats  # features by features
    precisions: Floats  # of each mean; 0 unless its first feature is of an earlier column than its second


class Survey:
    """Asks the hospitals once, given a generator that knows only the single columns."""

    def __init__(
        self, oracle: MarginalOracle, independent: Generator, share: float, random: np.random.Generator
    ) -> None:
        self._random, rows = random, independent.sample(ROWS, random)
        self._query, scale = _query(oracle, independent, share, rows)
        noisy = oracle.federation.sum(PURPOSE, self._query, share)
        patients, owners = oracle.rows, self._query.owners
        self._counted = np.less.outer(owners, owners)
        self._seen = np.zeros(self._counted.shape)
        self._seen[self._counted] = noisy.values / (WEIGHT_STEPS * patients)
        self._sigma = math.hypot(noisy.sigma / WEIGHT_STEPS, LEAST_SIGMA * scale**2) / patients
        self._basis = block_diag(*self._query.features).astype(float)
        features = independent.probabilities @ self._basis
        self._null = (features.T * independent.weights) @ features

        gaps = (self._unclipped(rows) - self._null) * self._counted
        variances = independent.weights @ independent.probabilities @ self._basis**2 + 1
        by_column = np.equal.outer(owners, np.arange(len(independent.encoding))).astype(float)
        squares, freedoms, correlations = (
            by_column.T @ part @ by_column
            for part in ((gaps / self._sigma) ** 2, self._counted, gaps**2 / np.outer(variances, variances))
        )
        excess = np.maximum(squares - freedoms - 1.5 * np.sqrt(2 * freedoms), 0)
        # For each column and each later one: the root of their squared correlations, beyond noise.
        self.distances: Floats = np.sqrt(correlations * excess / (squares + 1e-9))
        signals, pairs = np.ones_like(squares), freedoms > 0
        signals[pairs] = signal_shares(squares[pairs], freedoms[pairs])
        self._signals = np.where(excess > 0, 1, signals)[np.ix_(owners, owners)]

    def products(self, generator: Generator) -> Products:
        """What the generator must match. The closer it is already, the better it tells what was clipped off.

        Most pairs are close to independent, so those that do not clearly differ are shrunk towards that.
        """
        gaps = self._unclipped(generator.sample(ROWS, self._random)) - self._null
        precisions = self._counted / (self._sigma**2 * self._signals**0.5)
        return Products(self._basis, self._null + self._signals * gaps, precisions)

    def _unclipped(self, rows: Codes) -> Floats:
        """The noisy means, plus what clipping takes off the means of these synthetic rows."""
        features, lengths = self._query.of_rows(rows)
        lost = 1 - self._query.weights(lengths) / WEIGHT_STEPS
        features, lost = features[lost > 0], lost[lost > 0]
        return np.asarray(self._seen + (features.T * lost) @ features / len(rows))


def _query(
    oracle: MarginalOracle, independent: Generator, share: float, rows: Codes
) -> tuple[Moments, float]:
    """The query, and the scale of its whole-numbered features at which few of these rows are clipped."""
    schema, encoding = oracle.schema, independent.encoding
    most, rarest = MOST_FEATURES // len(encoding), tuning.RAREST_SIGMAS * oracle.sigma(share, len(encoding))
    parts = [
        column_features(spec, cells, independent.weights @ chances, rarest, most)
        for spec, cells, chances in zip(schema.specs, encoding, independent.by_column, strict=True)
    ]
    for column in schema.outcome_columns:
        parts[column] *= tuning.WITH_OUTCOME**0.5
    axes = [Axis.cut_at(column, cells.edges[:-1]) for column, cells in enumerate(encoding)]

    def scaled(scale: float) -> Moments:
        whole = [np.rint(part * scale).clip(-MAX_FEATURE, MAX_FEATURE).astype(np.int64) for part in parts]
        return Moments(axes=axes, features=whole, clip=MAX_CLIP)

    # With little noise, little need be clipped.
    quantile = np.interp(math.log10(oracle.sigma(share)), [-4.5, -3.7], [0.995, tuning.CLIP_QUANTILE])
    length = np.quantile(scaled(TRIAL_SCALE).of_rows(rows)[1], quantile) / TRIAL_SCALE**2
    scale = math.sqrt(MAX_CLIP / max(length, 0.5))
    return scaled(scale), scale


def column_features(spec: Column, cells: Cells, mass: Floats, rarest: float, most: int) -> Floats:
    """Cells by at most `most` features, centred and uncorrelated under the cells' `mass`.

    A number gets two smooth shapes and its blank, and a list its common categories. A category of share p is
    scaled by about p^(-1/3), which for a given mean length of a row minimises the cells' summed error.
    """

    def lengths(shares: Floats) -> Floats:
        return np.asarray((shares + tuning.CATEGORY_FLOOR) ** -tuning.CATEGORY_POWER)

    if isinstance(spec, Number):
        filled = cells.edges[:-1] != spec.levels
        scores = normal_scores(spec, cells).clip(-LARGEST_SCORE, LARGEST_SCORE)
        scores = (scores - mass @ scores) * filled
        scores /= (
            mass @ scores**2 + 1e-3
        ) ** tuning.CATEGORY_POWER  # a spike leaves the scores little spread
        bend = scores**2 - scores * (mass @ scores**3) / (mass @ scores**2 + 1e-9)
        bend = (bend - mass @ bend / (mass @ filled + 1e-9)) * filled
        raw = np.c_[tuning.SLOPE * scores, tuning.BEND * bend, ~filled * lengths(mass @ ~filled)]
    else:
        common = (mass > rarest) & (np.argsort(np.argsort(-mass, kind="stable")) < most)
        groups = np.c_[np.equal.outer(np.arange(cells.size), np.flatnonzero(common)), ~common]
        raw = groups * lengths(mass @ groups)
    raw = raw - mass @ raw
    variances, directions = np.linalg.eigh((raw.T * mass) @ raw)
    kept = np.flatnonzero(variances >= min(LEAST_VARIANCE, variances[-1]))[-most:]
    return np.asarray(raw @ directions[:, kept])
