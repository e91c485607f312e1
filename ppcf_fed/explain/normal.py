"""The normal distribution, without SciPy, which would take longer to import than an answer takes."""

import math
from statistics import NormalDist

import numpy as np

from ppcf_fed.frozen import Floats


def sureness_of(confidence: float) -> float:
    """The standard deviations that give this chance. An even chance or less asks for none."""
    return NormalDist().inv_cdf(max(confidence, 0.5))


def confidence_of(sureness: Floats) -> Floats:
    """The chance of falling within so many standard deviations, on one side."""
    return np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in sureness.tolist()])
