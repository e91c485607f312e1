"""Training the shared conditional generator against the discriminators."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells, Encoding, offsets
from ppcf_fed.models.generator import Generator, grouping
from ppcf_fed.models.tables import shape
from ppcf_fed.schema import Column, Number, Schema
from server.census import Measurement
from server.shapes import normal_scores

COMPONENTS = 256
LATENT = 16
HIDDEN = 64
LEARNING_RATE = 0.02
ROUGHNESS = 0.15
DEPENDENCE_PRICE = 30.0


@dataclass(frozen=True)
class Target:
    """What the deep discriminators would have each component's cells be, and how firmly."""

    counts: Floats  # components by cells; each column's add up to one
    firmness: float


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _shapes(spec: Column, cells: Cells) -> Floats:
    """The ways in which the network can bend a column's logits, one a row."""
    if not isinstance(spec, Number):
        return np.eye(cells.size)
    scores = normal_scores(spec, cells)
    stands_apart = (np.diff(cells.edges) == 1) & ((cells.mass > 0.1) | (cells.edges[:-1] == spec.levels))
    return np.vstack([scores, (scores**2 - 1) / 2, np.diag(np.where(stands_apart, 1, ROUGHNESS))])


class Network(nn.Module):
    """From a latent code and an outcome to a softmax over each column's cells."""

    def __init__(self, schema: Schema, encoding: Encoding) -> None:
        super().__init__()
        outcomes = encoding[schema.target_index]
        codes = max(16, COMPONENTS // outcomes.size)
        condition = torch.eye(outcomes.size).repeat_interleave(codes, dim=0)
        self.inputs = torch.hstack([torch.randn(codes, LATENT).repeat(outcomes.size, 1), 2 * condition])
        self.shapes = _tensor(block_diag(*map(_shapes, schema.specs, encoding)))
        self.body = nn.Sequential(
            nn.Linear(self.inputs.shape[1], HIDDEN), nn.SiLU(), last := nn.Linear(HIDDEN, len(self.shapes))
        )
        last.weight.data *= 0.3
        self.base = nn.Parameter(_tensor(np.log(np.concatenate([cells.mass for cells in encoding]))))
        self.frequencies = nn.Parameter(_tensor(np.log(outcomes.mass)))
        self.codes = codes
        self.same_column = _tensor(block_diag(*(np.ones((cells.size, 1)) for cells in encoding)))
        self.allowed = torch.ones(len(condition), len(self.base))
        start = int(offsets(encoding)[schema.target_index])
        self.allowed[:, start : start + outcomes.size] = condition

    def forward(self) -> tuple[Tensor, Tensor]:
        """Each component's weight, and its cells' probabilities."""
        odds = (self.body(self.inputs) @ self.shapes + self.base).clamp(-25, 25).exp() * self.allowed
        probabilities = odds * ((odds @ self.same_column).reciprocal() @ self.same_column.T)
        return self.frequencies.softmax(0).repeat_interleave(self.codes) / self.codes, probabilities


class WideLoss:
    """Half the χ² of the generator's exact tables against the noisy ones, in one matrix product.

    A cell is a product of groups, one from each axis. All but its last group make its *prefix*.
    """

    def __init__(self, encoding: Encoding, measurements: list[Measurement]) -> None:
        starts = offsets(encoding)
        axes = {id(axis): axis for m in measurements for axis in m.table}
        ends = np.cumsum([1, *(axis.size for axis in axes.values())])  # group 0 holds everyone
        first_group = dict(zip(axes, ends, strict=False))
        groups = np.zeros((starts[-1], ends[-1]))
        groups[: starts[1], 0] = 1
        for key, axis in axes.items():
            rows = slice(starts[axis.column], starts[axis.column + 1])
            groups[rows, first_group[key] : first_group[key] + axis.size] = grouping(encoding, axis)
        cells = []
        for m in measurements:
            sides = np.indices(shape(m.table)).reshape(len(m.table), -1).T
            sides += [first_group[id(axis)] for axis in m.table]
            cells.append(np.pad(sides, [(0, 0), (3 - len(m.table), 0)]))
        # The same group can come from many axes; one copy of it keeps the product small.
        distinct, same = np.unique(groups, axis=1, return_inverse=True)
        triples = same[np.vstack(cells)]
        prefixes, prefix = np.unique(triples[:, :2], axis=0, return_inverse=True)
        self._groups = _tensor(distinct)
        self._prefixes = torch.from_numpy(prefixes.T.copy())
        self._cells = torch.from_numpy(prefix * distinct.shape[1] + triples[:, 2])
        self._shares = _tensor(np.concatenate([m.shares for m in measurements]))
        self._precision = _tensor(np.concatenate([np.full(len(m.shares), 1 / m.sigma) for m in measurements]))

    def __call__(self, weights: Tensor, probabilities: Tensor) -> Tensor:
        groups = self._groups.T @ probabilities.T
        prefixes = groups.index_select(0, self._prefixes[0]) * groups.index_select(0, self._prefixes[1])
        shares = (prefixes @ (groups * weights).T).view(-1).index_select(0, self._cells)
        return ((shares - self._shares) * self._precision).square().sum() / 2


class GeneratorTrainer:
    def __init__(self, schema: Schema, encoding: Encoding, histograms: list[Measurement], seed: int) -> None:
        self.encoding = encoding
        self.measurements = list(histograms)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._network = Network(schema, encoding)

    @property
    def generator(self) -> Generator:
        with torch.no_grad():
            weights, probabilities = self._network()
        return Generator(
            encoding=self.encoding,
            weights=weights.double().numpy(),
            probabilities=probabilities.double().numpy(),
        )

    def fit(self, steps: int, target: Target | None = None, pace: float = 1.0) -> None:
        wide = WideLoss(self.encoding, self.measurements)
        counts = None if target is None else _tensor(target.counts * target.firmness)
        optimizer = torch.optim.Adam(self._network.parameters(), betas=(0.9, 0.98), fused=True)
        for step in range(steps):
            warm, cool = (step + 1) / 10, 2 * (1 - step / steps)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * pace * min(1, warm, cool)
            weights, probabilities = self._network()
            logs = (probabilities + 1e-12).log()
            loss = wide(weights, probabilities)
            if counts is None:
                # Dependence that no table asks for is noise: charge for what a component says of its columns.
                overall = weights @ probabilities
                information = weights @ (probabilities * logs).sum(1) - overall @ (overall + 1e-12).log()
                loss = loss + DEPENDENCE_PRICE * information
            else:
                loss = loss - (counts * logs).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
