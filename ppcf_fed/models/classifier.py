"""The risk model: a piecewise-linear curve for each column, and a hidden layer where columns interact."""

import numpy as np
from scipy.sparse import csr_array

from ppcf_fed.frozen import Floats, Frozen
from ppcf_fed.models.features import Features
from ppcf_fed.schema import Codes


class Classifier(Frozen):
    features: Features
    hidden: Floats  # features by hidden units, of which a logistic model has none
    weights: Floats  # the curves' heights at each knot, and then each hidden unit's weight

    def terms_times(self, codes: Codes, matrix: Floats) -> Floats:
        """The features and the hidden units, side by side, times `matrix`."""
        features = self.features.of(codes)
        product = features @ matrix[: len(self.hidden)]
        if self.hidden.size:
            # As a sparse product, because a dense one rounds differently from one batch to another.
            product += csr_array(np.maximum(features @ self.hidden, 0)) @ matrix[len(self.hidden) :]
        return product

    def log_odds(self, codes: Codes) -> Floats:
        return self.terms_times(codes, self.weights)

    def risk(self, codes: Codes) -> Floats:
        return sigmoid(self.log_odds(codes))


def sigmoid(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))


def influence(risks: Floats, norms: Floats, clip: float) -> Floats:
    """The weight that keeps a row's gradient within `clip` whichever outcome the row has.

    Clipping the gradient itself would shrink rare outcomes most, and so understate every risk.
    """
    return clip / np.maximum(np.maximum(risks, 1 - risks) * norms, clip)
