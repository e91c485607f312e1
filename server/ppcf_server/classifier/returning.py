"""Putting back what the bound on a patient took from the gradients.

Those who return most are the ill ones, so clipping them understates the risk, most of all where it is high.
That error lies mostly in the level and the scale of the log-odds. One more gradient reads just those two,
and so can afford a far wider bound.
"""

import math

import numpy as np

from ppcf_fed.federation.responses import Response
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import influence, sigmoid
from ppcf_fed.privacy.noise import GRID
from ppcf_server.classifier.design import Design
from ppcf_server.classifier.tuned import GRADIENT_NOISE, RETURNING_CLIP, RETURNING_ERROR
from ppcf_server.oracle import MarginalOracle

PURPOSE = "classifier"


def bounds(oracle: MarginalOracle) -> tuple[float, float]:
    """A patient's bound in the classifier's steps, and in the correction. If equal, none is needed.

    The errors of a patient's visits partly cancel, so n visits seldom add up to more than √n times one.
    """
    attendance = oracle.attendance
    noise = GRADIENT_NOISE * oracle.whole_noise / oracle.federation.visits
    narrow = min(attendance.best_bound(noise, len(oracle.schema.columns)), oracle.federation.visits)
    return narrow, math.sqrt(narrow * max(narrow, attendance.most))


def correction(
    oracle: MarginalOracle,
    design: Design,
    inputs: Floats,
    weights: Floats,
    rows: tuple[Response, Floats],
    share: float,
) -> Floats:
    """One Newton step, under a normal prior. `rows` has the real rows that each synthetic one stands for."""
    (response, per_row), risks = rows, sigmoid(inputs @ weights)
    unseen = oracle.attendance.counted() / oracle.attendance.counted(oracle.federation.visits)
    variances = unseen * per_row * risks * (1 - risks)  # of all visits, also those that marginals leave out
    # The first weight is the intercept. Each direction moves the log-odds by one, as a root mean square.
    directions = np.c_[np.eye(len(weights))[0], weights]
    moves = inputs @ directions
    sizes, axes = np.linalg.eigh((moves.T * variances) @ moves / variances.sum())
    seen = sizes > 1e-12 * sizes[-1]
    directions = directions @ axes[:, seen] / np.sqrt(sizes[seen])
    moves = inputs @ directions
    norms = np.linalg.norm(moves, axis=1)
    clip = float(np.quantile(np.maximum(risks, 1 - risks) * norms, RETURNING_CLIP))
    query = design.gradient(weights, design.basis @ directions, response=response, clip=clip)
    noisy = oracle.federation.sum(PURPOSE, query, share, bounds(oracle)[1])
    gradient, sigma = noisy.values / GRID * clip, noisy.sigma / GRID * clip
    slope = (moves.T * (variances * influence(risks, norms, clip))) @ moves
    prior = (sigma / RETURNING_ERROR) ** 2 * np.eye(len(slope))
    return np.asarray(-directions @ np.linalg.solve(slope @ slope + prior, slope @ gradient))
