"""The generator's loss against the wide discriminator: half the χ² of its tables from the noisy ones."""

import numpy as np
import torch
from torch import Tensor

from ppcf_fed.models.encoding import Encoding, offsets
from ppcf_fed.models.generator import grouping
from ppcf_fed.models.tables import shape
from ppcf_server.oracle import Measurement


class WideLoss:
    def __init__(self, encoding: Encoding, measurements: list[Measurement]) -> None:
        sides = sorted({len(m.table) for m in measurements})
        self._parts = [_Tables(encoding, [m for m in measurements if len(m.table) == n]) for n in sides]

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        return sum((part(weights, probabilities) for part in self._parts), torch.zeros(()))


class _Tables:
    """All tables with the same number of sides, in one matrix product.

    Within a component, a cell's chance is the product of one group's from each axis. All of those but the
    last make the cell's *prefix*.
    """

    def __init__(self, encoding: Encoding, measurements: list[Measurement]) -> None:
        starts = offsets(encoding)
        axes = {id(axis): axis for m in measurements for axis in m.table}
        ends = np.cumsum([0, *(axis.size for axis in axes.values())])
        first_group = dict(zip(axes, ends, strict=False))
        groups = np.zeros((ends[-1], starts[-1]), np.float32)
        for key, axis in axes.items():
            cells = slice(starts[axis.column], starts[axis.column + 1])
            groups[first_group[key] : first_group[key] + axis.size, cells] = grouping(encoding, axis).T
        members = np.vstack(
            [
                np.indices(shape(m.table)).reshape(len(m.table), -1).T + [first_group[id(a)] for a in m.table]
                for m in measurements
            ]
        )
        prefixes, prefix = np.unique(members[:, :-1], axis=0, return_inverse=True)
        self._groups = torch.from_numpy(groups)
        self._prefixes = torch.from_numpy(prefixes.T.copy())
        self._cells = torch.from_numpy(prefix * len(groups) + members[:, -1])
        seen = [np.c_[m.shares, np.full(len(m.shares), m.sigma)] for m in measurements]
        self._shares, self._sigmas = torch.tensor(np.vstack(seen).T, dtype=torch.float32)

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        if len(self._prefixes):
            groups, prefixes = self._groups @ probabilities.T, weights
            for members in self._prefixes:
                prefixes = prefixes * groups.index_select(0, members)
            shares = (prefixes @ groups.T).view(-1)
        else:
            shares = self._groups @ (weights @ probabilities)
        return ((shares.index_select(0, self._cells) - self._shares) / self._sigmas).square().sum() / 2
