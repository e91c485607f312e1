"""A number's distribution, from all of its noisy histograms and the knowledge that densities are smooth."""

import numpy as np

from ppcf_fed.data.schema import Number
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.shapes import normal_scores
from ppcf_server.oracle import Measurement


def smooth(spec: Number, cells: Cells, histograms: list[Measurement]) -> Floats:
    """The cells' masses at the posterior's mode, by Gauss-Newton steps.

    The log density f has a Gaussian process prior along normal scores (Leonard 1978): a parabola, slow waves
    and each cell's own roughness. Over all histograms y, the mode minimises Σ ((y - A eᶠ) / noise)² + fᵀK⁻¹f.
    The roughness is re-estimated at each step, which gives it heavy tails, so real spikes survive.
    """
    design = np.vstack([_overlap(cells, histogram) / histogram.sigma for histogram in histograms])
    seen = np.concatenate([histogram.shares / histogram.sigma for histogram in histograms])
    scores, widths = normal_scores(spec, cells), np.diff(cells.density.stretch(cells.edges))
    trend = np.c_[np.full(cells.size, 30.0), scores, scores**2 / 2]
    gaps = np.subtract.outer(scores, scores) / tuning.WAVE_LENGTH
    smooth_part = trend @ trend.T + tuning.WAVE_HEIGHT**2 * np.exp(-(gaps**2) / 2)
    usual = np.where(np.diff(cells.edges) == 1, tuning.SPIKE_ROUGHNESS, tuning.BIN_ROUGHNESS) ** 2
    # The end cells reach out over the empty part of the range, and a blank is no value at all.
    filled = cells.size - spec.missing
    usual[[0, filled - 1, -1]] = 100.0
    logs, rough = np.log(cells.mass / widths), np.maximum(usual, 0.1)
    for _ in range(15):
        mass = np.exp(logs) * widths
        slope, precision = design * mass, np.linalg.inv(smooth_part + np.diag(rough))
        pull = slope.T @ (seen - design @ mass) - precision @ logs
        logs = logs + np.clip(np.linalg.solve(slope.T @ slope + precision, pull), -1, 1)
        rough = (usual + (rough * (precision @ logs)) ** 2) / 2 + usual / 2
    mass = np.exp(logs) * widths
    return mass / mass.sum()


def _overlap(cells: Cells, histogram: Measurement) -> Floats:
    """The share of each cell that lies in each bin of the histogram."""
    bins = cells.density.below(np.r_[histogram.axes[0].starts, cells.edges[-1]])
    edges = cells.density.below(cells.edges)
    shared = np.minimum.outer(bins[1:], edges[1:]) - np.maximum.outer(bins[:-1], edges[:-1])
    return np.maximum(shared, 0) / cells.mass
