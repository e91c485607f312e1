"""Training the shared conditional generator against the discriminators."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from ppcf_fed.data.schema import Column, Number, Schema
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells, Encoding, offsets
from ppcf_fed.models.generator import Generator
from ppcf_server.ctgan.plan import Plan
from ppcf_server.ctgan.shapes import normal_scores
from ppcf_server.ctgan.wide_loss import WideLoss
from ppcf_server.oracle import Measurement

LATENT = 16
HIDDEN = 64
LEARNING_RATE = 0.02
ROUGHNESS = 0.15  # how freely one cell of a number moves, against the smooth shapes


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

    def __init__(self, schema: Schema, encoding: Encoding, plan: Plan) -> None:
        super().__init__()
        frequencies = encoding[schema.target_index].mass if plan.recipe.conditional else np.ones(1)
        codes = max(8, plan.components // len(frequencies))
        condition = torch.eye(len(frequencies)).repeat_interleave(codes, dim=0)
        self.inputs = torch.hstack([torch.randn(codes, LATENT).repeat(len(frequencies), 1), 2 * condition])
        self.shapes = _tensor(block_diag(*map(_shapes, schema.specs, encoding)))
        self.body = nn.Sequential(
            nn.Linear(self.inputs.shape[1], HIDDEN), nn.SiLU(), last := nn.Linear(HIDDEN, len(self.shapes))
        )
        last.weight.data *= 0.3
        self.base = nn.Parameter(_tensor(np.log(np.concatenate([cells.mass for cells in encoding]))))
        self.frequencies = nn.Parameter(_tensor(np.log(frequencies)))
        self.codes = codes
        self.same_column = _tensor(block_diag(*(np.ones((cells.size, 1)) for cells in encoding)))
        self.allowed = torch.ones(len(condition), len(self.base))
        if plan.recipe.conditional:
            start = int(offsets(encoding)[schema.target_index])
            self.allowed[:, start : start + len(frequencies)] = condition

    def forward(self) -> tuple[Tensor, Tensor]:
        """Each component's weight, and its cells' probabilities."""
        odds = (self.body(self.inputs) @ self.shapes + self.base).clamp(-25, 25).exp() * self.allowed
        probabilities = odds * ((odds @ self.same_column).reciprocal() @ self.same_column.T)
        return self.frequencies.softmax(0).repeat_interleave(self.codes) / self.codes, probabilities


class GeneratorTrainer:
    def __init__(
        self, schema: Schema, encoding: Encoding, histograms: list[Measurement], plan: Plan, seed: int
    ) -> None:
        self.encoding = encoding
        self.measurements = list(histograms)
        self._schema, self._plan, self._seeds = schema, plan, count(seed)
        self.restart()

    def restart(self) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(next(self._seeds))
            self._network = Network(self._schema, self.encoding, self._plan)

    @property
    def generator(self) -> Generator:
        with torch.no_grad():
            weights, probabilities = self._network()
        return Generator(
            encoding=self.encoding,
            weights=weights.double().numpy(),
            probabilities=probabilities.double().numpy(),
        )

    def finished(self) -> Generator:
        """The generator, with each column's density brought into line with its rows."""
        generator = self.generator
        masses = np.split(generator.weights @ generator.probabilities, offsets(self.encoding)[1:-1])
        encoding = tuple(cells.with_mass(mass) for cells, mass in zip(self.encoding, masses, strict=True))
        return Generator(encoding=encoding, weights=generator.weights, probabilities=generator.probabilities)

    def fit(
        self, steps: int, target: Target | None = None, pace: float = 1.0, *, simple_first: bool = False
    ) -> None:
        """`simple_first` ignores the noise, and holds to a table more firmly the fewer sides it has."""
        tables = [
            replace(m, sigma=1e-4 * 2 ** len(m.table)) if simple_first else m for m in self.measurements
        ]
        wide = WideLoss(self.encoding, tables)
        counts = None if target is None else _tensor(target.counts * target.firmness)
        optimizer = torch.optim.Adam(self._network.parameters(), betas=(0.9, 0.98), fused=True)
        for step in range(steps):
            warm, cool = (step + 1) / 10, 2 * (1 - step / steps)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * pace * min(1, warm, cool)
            weights, probabilities = self._network()
            logs = (probabilities + 1e-12).log()
            loss = wide(weights, probabilities)
            if self._plan.wide:
                # Dependence that no table asks for is noise: charge for what a component says of its columns.
                overall = weights @ probabilities
                information = weights @ (probabilities * logs).sum(1) - overall @ (overall + 1e-12).log()
                loss = loss + self._plan.dependence_price * information
            if counts is not None:
                loss = loss - (counts * logs).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
