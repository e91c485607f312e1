"""How like the real rows some synthetic ones are: in figures, and in the thesis's picture (§7.2.4)."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from ppcf_fed.evaluation import scores
from ppcf_fed.frozen import Floats
from ppcf_fed.models.networks import dense
from ppcf_fed.papers.networks import train
from ppcf_fed.papers.pictures import Shape, contours, shape
from ppcf_fed.papers.thesis.table import Features, Part

BARS, CODE_SIZE, CELLS, POINTS = 10, 5, 61, 400
DENSITY_SHARES = (0.5, 0.8, 0.95)  # of the real rows that each contour holds


def histograms(rows: Tensor) -> Floats:
    """By feature, the share of rows in each tenth of its range."""
    return np.array([torch.histc(values.clamp(-1, 1), BARS, -1, 1).numpy() for values in rows.T]) / len(rows)


def likeness(features: Features, rows: Tensor, labels: Tensor, real: Part, test: Part) -> dict[str, Any]:
    """`auc` is that of a logistic model which is trained on these rows and tested on real ones."""
    cut, auc = features.rounded(rows), None
    if len(labels.unique()) == 2:
        risks = LogisticRegression().fit(cut, labels).decision_function(test.rows)
        auc = scores.auc(test.labels.numpy(), risks)
    return {
        "distance": float(np.abs(histograms(cut) - histograms(real.rows)).sum(axis=1).mean() / 2),
        "auc": auc,
        "collapsed": int((cut == cut[0]).all(dim=0).sum()),
        "impossible": float(features.impossible(cut).float().mean()),
    }


class Compression:
    """An autoencoder's five values, and then their two principal components, within the unit square."""

    def __init__(self, real: Tensor, epochs: int) -> None:
        network = nn.Sequential(*dense([real.shape[1], CODE_SIZE, real.shape[1]]), nn.ReLU())
        optimizer = torch.optim.SGD(network.parameters(), 1e-4, fused=True)
        # The last ReLU cannot give a value under 0, so the goal is the row in [0, 1].
        train(network, optimizer, real, (real + 1) / 2, epochs, loss=nn.MSELoss(reduction="sum"))
        self._encoder = network[:2]
        self._components = PCA(2, whiten=True).fit(self._encoder(real))
        self._real = self._place(real)

    def density(self) -> list[Shape]:
        """Smooth contours, in which no single patient shows."""
        edges = (np.arange(CELLS + 1) - 0.5) / (CELLS - 1)
        heights = gaussian_filter(np.histogramdd(self._real, [edges, edges])[0], 1.5)
        falling = np.sort(heights, axis=None)[::-1]
        levels = falling[np.searchsorted(falling.cumsum() / falling.sum(), DENSITY_SHARES)]
        return [line for level in levels for line in contours(heights, level)]

    def points(self, synthetic: Tensor) -> Shape:
        return shape(self._place(synthetic[:POINTS]).clip(0, 1))

    def _place(self, rows: Tensor) -> Floats:
        return 0.5 + self._components.transform(self._encoder(rows)) / 6  # three deviations either way
