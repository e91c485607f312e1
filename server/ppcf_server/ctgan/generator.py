"""Training the shared conditional generator against the discriminators."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from ppcf_fed.data.schema import Category, Column, Number, Schema
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells, Encoding, offsets
from ppcf_fed.models.generator import Generator
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.plan import Plan
from ppcf_server.ctgan.shapes import normal_scores
from ppcf_server.ctgan.survey import Products
from ppcf_server.ctgan.wide_loss import WideLoss
from ppcf_server.oracle import Measurement


@dataclass(frozen=True)
class Target:
    """What the deep discriminators would have each component's cells be, and how firmly."""

    counts: Floats  # components by cells; each column's add up to one
    pseudo_count: float  # the patients that it counts as


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _shapes(spec: Column, cells: Cells) -> tuple[Floats, Floats]:
    """The smooth ways in which a network can bend a column's logits, and how freely it moves each cell."""
    if not isinstance(spec, Number):
        return np.zeros((0, cells.size)), np.ones(cells.size)
    scores = normal_scores(spec, cells)
    stands_apart = (np.diff(cells.edges) == 1) & ((cells.mass > 0.1) | (cells.edges[:-1] == spec.levels))
    return np.array([scores, (scores**2 - 1) / 2]), np.where(stands_apart, 1, tuning.CELL_ROUGHNESS)


class Ensemble(nn.Module):
    """Networks from a latent code and an outcome to a softmax over each column's cells, trained side by side.

    Marginals of two columns leave open how three or more go together, and each network settles that by
    chance. Those inventions differ from one member to the next, and so cancel in their mixture.
    """

    def __init__(self, schema: Schema, encoding: Encoding, plan: Plan) -> None:
        super().__init__()
        conditional = plan.recipe.conditional and isinstance(
            schema.columns.get(schema.target or ""), Category
        )
        frequencies = encoding[schema.target_index].mass if conditional else np.ones(1)
        # A rare outcome gets more codes than its share, as CTGAN trains on it more often than its share.
        codes = np.maximum(8, np.rint(plan.components * frequencies**0.5 / np.sum(frequencies**0.5)))
        outcomes = torch.from_numpy(np.repeat(np.arange(len(codes)), codes.astype(int)))
        self.condition = torch.eye(len(frequencies))[outcomes]
        latent = torch.randn(plan.members, len(outcomes), tuning.LATENT)
        self.inputs = torch.cat([latent, 2 * self.condition.expand(plan.members, -1, -1)], dim=2)
        shapes, freedoms = zip(*map(_shapes, schema.specs, encoding), strict=True)
        self.shapes, self.freedoms = _tensor(block_diag(*shapes)), _tensor(np.concatenate(freedoms))
        self.first, self.first_bias = _layer(plan.members, self.inputs.shape[2], tuning.HIDDEN)
        self.smooth, self.smooth_bias = _layer(plan.members, tuning.HIDDEN, len(self.shapes), scale=0.3)
        self.rough, self.rough_bias = _layer(plan.members, tuning.HIDDEN, len(self.freedoms), scale=0.3)
        logs = np.log(np.concatenate([cells.mass for cells in encoding]))
        self.base = nn.Parameter(_tensor(np.tile(logs, (plan.members, 1, 1))))
        self.frequencies = nn.Parameter(_tensor(np.tile(np.log(frequencies), (plan.members, 1))))
        self.same_column = _tensor(block_diag(*(np.ones((cells.size, 1)) for cells in encoding)))
        self.barred = torch.zeros(len(outcomes), len(logs))
        if conditional:
            start = int(offsets(encoding)[schema.target_index])
            self.barred[:, start : start + len(frequencies)] = 100 * (self.condition - 1)

    def forward(self) -> tuple[Tensor, Tensor, Tensor]:
        """By member: each component's weight, its cells' probabilities, and their logarithms."""
        hidden = nn.functional.silu(self.first_bias.baddbmm(self.inputs, self.first))
        bias = self.base + self.smooth_bias @ self.shapes + self.rough_bias * self.freedoms + self.barred
        logits = bias.baddbmm(hidden, self.smooth @ self.shapes + self.rough * self.freedoms).clamp(-30, 25)
        logs = logits - (logits.exp() @ self.same_column).log() @ self.same_column.T
        weights = self.frequencies.softmax(1) @ (self.condition / self.condition.sum(0)).T
        return weights, logs.exp(), logs


def _layer(members: int, inputs: int, outputs: int, scale: float = 1.0) -> tuple[nn.Parameter, nn.Parameter]:
    """Each member's weights and biases: `scale` times those that `torch.nn.Linear` would draw."""
    limit = scale / inputs**0.5
    weights, biases = (torch.empty(members, rows, outputs).uniform_(-limit, limit) for rows in (inputs, 1))
    return nn.Parameter(weights), nn.Parameter(biases)


class GeneratorTrainer:
    """The ensemble, and the measurements that it is fitted to."""

    def __init__(
        self, schema: Schema, encoding: Encoding, histograms: list[Measurement], plan: Plan, seed: int
    ) -> None:
        self.encoding = encoding
        self.measurements = list(histograms)
        self.products: Products | None = None
        self._schema, self._plan, self._seeds = schema, plan, count(seed)
        self.restart()

    def restart(self) -> None:
        """Starts again from new random networks."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(next(self._seeds))
            self._ensemble = Ensemble(self._schema, self.encoding, self._plan)

    @property
    def generator(self) -> Generator:
        """The mixture of all members' components, as they are now."""
        with torch.no_grad():
            weights, probabilities, _ = self._ensemble()
        return Generator(
            encoding=self.encoding,
            weights=weights.flatten().double().numpy() / len(weights),
            probabilities=probabilities.flatten(0, 1).double().numpy(),
            members=len(weights),
        )

    def finished(self) -> Generator:
        """The generator, with each column's density brought into line with its rows."""
        generator = self.generator
        masses = np.split(generator.weights @ generator.probabilities, offsets(self.encoding)[1:-1])
        encoding = tuple(cells.with_mass(mass) for cells, mass in zip(self.encoding, masses, strict=True))
        return generator.model_copy(update={"encoding": encoding})

    def fit(
        self, steps: int, target: Target | None = None, pace: float = 1.0, *, simple_first: bool = False
    ) -> None:
        """`simple_first` ignores the noise, and holds to a marginal more firmly the fewer sides it has."""
        tables = [
            replace(m, sigma=1e-4 * 2 ** len(m.table)) if simple_first else m for m in self.measurements
        ]
        wide = WideLoss(self.encoding, tables, self.products)
        counts = None if target is None else _tensor(target.counts * target.pseudo_count * self._plan.members)
        optimizer = torch.optim.Adam(self._ensemble.parameters(), betas=(0.9, 0.98), fused=True)
        for step in range(steps):
            warm, cool = (step + 1) / 10, 2 * (1 - step / steps)
            optimizer.param_groups[0]["lr"] = tuning.LEARNING_RATE * pace * min(1, warm, cool)
            weights, probabilities, logs = self._ensemble()
            loss = wide(weights, probabilities)
            if self._plan.wide:
                loss = loss + self._plan.dependence_price * information(weights, probabilities, logs)
            if counts is not None:
                loss = loss - (counts * logs.flatten(0, 1)).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()


def information(weights: Tensor, probabilities: Tensor, logs: Tensor) -> Tensor:
    """Σ_j I(component; column j), in nats, summed over the members.

    It bounds the columns' total correlation from above, so its price is paid by dependence that no marginal
    asks for. Probabilities add up to one, so its gradient is the same with the logarithms held constant.
    """
    with torch.no_grad():
        lifts = logs - (weights[:, None] @ probabilities).log()
    return (weights * (probabilities * lifts).sum(-1)).sum()
