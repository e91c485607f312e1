"""The risk model: log-odds that are a sum of one piecewise-linear curve for each column."""

import numpy as np

from ppcf_fed.frozen import Floats, Frozen
from ppcf_fed.models.features import Features
from ppcf_fed.schema import Codes


class Classifier(Frozen):
    features: Features
    heights: Floats  # of the curves, at each knot

    def log_odds(self, codes: Codes) -> Floats:
        return self.features.times(codes, self.heights)

    def risk(self, codes: Codes) -> Floats:
        return sigmoid(self.log_odds(codes))


def sigmoid(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))


def influence(risks: Floats, norms: Floats, clip: float) -> Floats:
    """The weight that keeps a row's gradient within `clip` whichever outcome the row has.

    Clipping the gradient itself would shrink rare outcomes most, and so understate every risk.
    """
    return clip / np.maximum(np.maximum(risks, 1 - risks) * norms, clip)
