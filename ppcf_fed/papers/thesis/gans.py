"""The thesis's three GANs (Algorithms 2 to 4, Table 7.2). Their noise is seeded, so none is private."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import torch
from torch import Tensor, nn

from ppcf_fed.papers.thesis.table import Part
from ppcf_fed.privacy.accounting import fixed_plan_epsilon

Kind = Literal["DP-GAN", "DP-WGAN", "DP-CTGAN"]

BATCH, LATENT, LEARNING_RATE = 250, 21, 1e-4
CLIP, WEIGHT_CLIP, ROWS_MADE = 3.0, 0.1, 8_000
THESIS_DELTA, SOUND_DELTA = 1e-4, 1e-6
HIDDEN = (32, 32)  # the thesis's text does not give the layers
STAGES = 10  # of training, over each of which the accuracy is averaged


class Stack:
    """Networks of one shape, run as one. Tensors are networks by rows by values."""

    def __init__(self, count: int, sizes: Sequence[int]) -> None:
        # They all start alike, so that only their noise sets them apart.
        starts = [nn.init.xavier_uniform_(torch.empty(shape)) for shape in pairwise(sizes)]
        self.weights = [start.repeat(count, 1, 1) for start in starts]
        self.biases = [torch.zeros(count, 1, size) for size in sizes[1:]]
        self.parameters = [*self.weights, *self.biases]

    def forward(self, rows: Tensor) -> list[Tensor]:
        """Each layer's input, and then the output."""
        values = [rows]
        for weights, biases in zip(self.weights, self.biases, strict=True):
            values.append(torch.baddbmm(biases, values[-1].relu_() if len(values) > 1 else rows, weights))
        return values

    def backward(self, values: list[Tensor], slope: Tensor) -> list[Tensor]:
        """Row by row, the loss's slope at each layer's output, given that at the last."""
        slopes = [slope]
        for weights, value in zip(self.weights[:0:-1], values[-2:0:-1], strict=True):
            slopes.insert(0, (slopes[0] @ weights.mT).mul_(value.sign()))
        return slopes

    def gradients(
        self, values: list[Tensor], slopes: list[Tensor], clip: float | None = None
    ) -> list[Tensor]:
        """The sum of the rows' gradients. A row's is an outer product, so its norm needs no such product."""
        if clip:
            squares = sum(_square(s) * (_square(v) + 1) for v, s in zip(values, slopes, strict=False))
            scale = (clip * torch.as_tensor(squares).rsqrt()).clamp_(max=1)
            slopes = [slope * scale for slope in slopes]
        of_weights = [value.mT @ slope for value, slope in zip(values, slopes, strict=False)]
        return [*of_weights, *(slope.sum(dim=1, keepdim=True) for slope in slopes)]


def _square(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=2, keepdim=True).square_()


@dataclass(frozen=True)
class Synthetic:
    rows: Tensor  # not yet cut into categories
    labels: Tensor
    accuracies: list[float]  # of the discriminator, in each stage


@dataclass(frozen=True)
class Schedule:
    """The sound way draws Poisson samples, clips every gradient, and shows the generator no outcome."""

    rate: float
    steps: int
    sound: bool = False

    @classmethod
    def of(cls, epochs: int, rows: int) -> Self:
        return cls(min(1, BATCH / rows), max(STAGES, epochs * rows // BATCH))

    def epsilon(self, kind: Kind, noise: float) -> float:
        """Unless it is sound, this is only what the thesis would claim."""
        if not self.sound:
            return fixed_plan_epsilon(noise, self.rate, self.steps, THESIS_DELTA)
        return fixed_plan_epsilon(noise, self.rate, self.steps * _critic_steps(kind), SOUND_DELTA)

    def sample(self, rows: Tensor) -> Tensor:
        return rows[torch.rand(len(rows)) < self.rate if self.sound else torch.randperm(len(rows))[:BATCH]]


def _critic_steps(kind: Kind) -> int:
    return 2 if kind == "DP-WGAN" else 1


def train_gans(
    kind: Kind, noises: Sequence[float], table: Part, schedule: Schedule, advance: Callable[[float], None]
) -> list[Synthetic]:
    """Rows from one GAN for each noise multiplier."""
    count, given, wasserstein = len(noises), int(kind == "DP-CTGAN"), kind == "DP-WGAN"
    real = torch.column_stack([table.rows, 2.0 * table.labels - 1])
    width = real.shape[1]
    generator = Stack(count, [LATENT + given, *HIDDEN, width - given])
    discriminator = Stack(count, [width, *HIDDEN, 1])
    optimizer = torch.optim.Adam(generator.parameters, LEARNING_RATE, fused=True)
    clip = None if wasserstein and not schedule.sound else CLIP
    # A sampled patient brings two clipped gradients: their own, and that of a fake row with their outcome.
    spread = torch.tensor(noises)[:, None, None] * (2 * CLIP if schedule.sound else clip or 1)
    balanced = (2.0 * (torch.arange(ROWS_MADE) % 2) - 1)[:, None]

    def generate(like: Tensor) -> tuple[list[Tensor], Tensor]:
        """If the GAN is conditional, each row has the outcome in the last column of `like`."""
        labels = like[:, like.shape[1] - given :].expand(count, -1, -1)
        values = generator.forward(
            torch.cat([torch.randn(len(like), LATENT).expand(count, -1, -1), labels], 2)
        )
        return values, torch.cat([values[-1].tanh_(), labels], 2)

    def slope(scores: Tensor, goals: Tensor | float) -> Tensor:
        return (torch.ones_like(scores) - 2 * goals) if wasserstein else scores.sigmoid() - goals

    right = torch.zeros(schedule.steps, count)
    for step in range(schedule.steps):
        for _ in range(_critic_steps(kind)):
            chosen = schedule.sample(real)
            made, fake = generate(chosen)
            is_real = (torch.arange(2 * len(chosen)) < len(chosen)).float()[:, None]
            values = discriminator.forward(torch.cat([chosen.expand(count, -1, -1), fake], 1))
            slopes = discriminator.backward(values, slope(values[-1], is_real))
            gradients = discriminator.gradients(values, slopes, clip)
            for parameter, gradient in zip(discriminator.parameters, gradients, strict=True):
                parameter -= LEARNING_RATE * gradient.addcmul_(spread, torch.randn(gradient.shape[1:]))
                if wasserstein:
                    parameter.clamp_(-WEIGHT_CLIP, WEIGHT_CLIP)
        right[step] = ((values[-1] > 0) == is_real).float().mean(dim=(1, 2))
        if schedule.sound:
            made, fake = generate(balanced[: BATCH // 2])
        values = discriminator.forward(fake)
        first = discriminator.backward(values, slope(values[-1], 1))[0]
        at_rows = (first @ discriminator.weights[0][:, : width - given].mT) * (1 - made[-1].square())
        gradients = generator.gradients(made, generator.backward(made, at_rows))
        for parameter, gradient in zip(generator.parameters, gradients, strict=True):
            parameter.grad = gradient
        optimizer.step()
        advance(1)
    accuracies = torch.stack([stage.mean(dim=0) for stage in right.tensor_split(STAGES)], dim=1).tolist()
    return [
        Synthetic(r[:, :-1], r[:, -1] > 0, a) for r, a in zip(generate(balanced)[1], accuracies, strict=True)
    ]
