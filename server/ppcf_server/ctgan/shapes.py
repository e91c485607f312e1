"""The smooth shapes along a column from which the server's models are built.

Noise is rough and patients' trends are smooth, so a model that prefers these shapes keeps more of
the trend and less of the noise.
"""

import numpy as np
from scipy.special import ndtri

from ppcf_fed.data.schema import Column
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells


def normal_scores(spec: Column, cells: Cells) -> Floats:
    """Each cell's middle rank among the filled-in values, on a normal scale. A blank scores zero."""
    mass = cells.mass[: cells.size - spec.missing]
    ranks = (np.cumsum(mass) - mass / 2) / mass.sum()
    return np.r_[ndtri(np.clip(ranks, 0.005, 0.995)), [0.0] * spec.missing]
