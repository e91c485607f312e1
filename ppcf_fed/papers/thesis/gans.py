"""The thesis's three GANs (Algorithms 2 to 4, Table 7.2). They keep its errors, so none is private."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from ppcf_fed.papers.thesis.table import Part

Kind = Literal["DP-GAN", "DP-WGAN", "DP-CTGAN"]

BATCH, LATENT, LEARNING_RATE = 250, 21, 1e-4
CLIP, WEIGHT_CLIP, CRITIC_STEPS = 3.0, 0.1, 2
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


def step_count(epochs: int, rows: int) -> int:
    return max(STAGES, epochs * rows // BATCH)


def train_gans(
    kind: Kind, noises: Sequence[float], table: Part, steps: int, advance: Callable[[float], None]
) -> list[Synthetic]:
    """As many rows as the table has, from one GAN for each noise multiplier."""
    count, given, wasserstein = len(noises), int(kind == "DP-CTGAN"), kind == "DP-WGAN"
    real = torch.column_stack([table.rows, 2.0 * table.labels - 1])
    width, batch = real.shape[1], min(BATCH, len(real))
    generator = Stack(count, [LATENT + given, *HIDDEN, width - given])
    discriminator = Stack(count, [width, *HIDDEN, 1])
    optimizer = torch.optim.Adam(generator.parameters, LEARNING_RATE, fused=True)
    spread = torch.tensor(noises)[:, None, None] * (1 if wasserstein else CLIP)
    is_real = (torch.arange(2 * batch) < batch).float()[:, None]

    def generate(like: Tensor) -> tuple[list[Tensor], Tensor]:
        """Rows with the outcomes of `like`, if the GAN is conditional."""
        labels = like[:, width - given :].expand(count, -1, -1)
        values = generator.forward(
            torch.cat([torch.randn(len(like), LATENT).expand(count, -1, -1), labels], 2)
        )
        return values, torch.cat([values[-1].tanh_(), labels], 2)

    def slope(scores: Tensor, goals: Tensor | float) -> Tensor:
        return (torch.ones_like(scores) - 2 * goals) if wasserstein else scores.sigmoid() - goals

    right = torch.zeros(steps, count)
    for step in range(steps):
        for _ in range(CRITIC_STEPS if wasserstein else 1):
            chosen = real[torch.randperm(len(real))[:batch]]
            made, fake = generate(chosen)
            values = discriminator.forward(torch.cat([chosen.expand(count, -1, -1), fake], 1))
            slopes = discriminator.backward(values, slope(values[-1], is_real))
            gradients = discriminator.gradients(values, slopes, None if wasserstein else CLIP)
            for parameter, gradient in zip(discriminator.parameters, gradients, strict=True):
                parameter.sub_(
                    gradient.addcmul_(spread, torch.randn(gradient.shape[1:])), alpha=LEARNING_RATE
                )
                if wasserstein:
                    parameter.clamp_(-WEIGHT_CLIP, WEIGHT_CLIP)
        right[step] = ((values[-1] > 0) == is_real).float().mean(dim=(1, 2))
        values = discriminator.forward(fake)
        first = discriminator.backward(values, slope(values[-1], 1))[0]
        at_rows = (first @ discriminator.weights[0][:, : width - given].mT) * (1 - made[-1].square())
        gradients = generator.gradients(made, generator.backward(made, at_rows))
        for parameter, gradient in zip(generator.parameters, gradients, strict=True):
            parameter.grad = gradient
        optimizer.step()
        advance(1)
    accuracies = torch.stack([stage.mean(dim=0) for stage in right.tensor_split(STAGES)], dim=1).tolist()
    return [Synthetic(r[:, :-1], r[:, -1] > 0, a) for r, a in zip(generate(real)[1], accuracies, strict=True)]
