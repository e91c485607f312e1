"""Plain networks, and their training without privacy."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ppcf_fed.frozen import Floats


def tensor(array: Floats) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def dense(sizes: Sequence[int], dropout: float = 0) -> nn.Sequential:
    """ReLU layers and a last linear one, which start as Keras starts them."""
    parts: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layer = nn.Linear(inputs, outputs)
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
        parts += [*([nn.ReLU(), nn.Dropout(dropout)][: 2 if dropout else 1] if parts else []), layer]
    return nn.Sequential(*parts)


class Classifier(nn.Module):
    """Rows in, log-odds out. With two outputs it is a softmax classifier."""

    def __init__(self, sizes: Sequence[int], dropout: float = 0) -> None:
        super().__init__()
        self.layers = dense(sizes, dropout)
        self._contrast = torch.tensor([-1.0, 1.0])[-sizes[-1] :]

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers(rows) @ self._contrast


def log_loss(log_odds: Tensor, labels: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(log_odds, labels.float(), reduction="sum")


def train(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    rows: Tensor,
    goals: Tensor,
    epochs: int,
    batch: int = 64,
    loss: Callable[[Tensor, Tensor], Tensor] = log_loss,
) -> None:
    """The loss is a sum over the batch, so a learning rate of plain SGD is that of each row."""
    for _ in range(epochs if len(rows) else 0):
        for chosen in torch.randperm(len(rows)).split(batch):
            optimizer.zero_grad()
            loss(network(rows[chosen]), goals[chosen]).backward()
            optimizer.step()
    network.eval().requires_grad_(False)


def agreement(log_odds: Tensor, labels: Tensor) -> float | None:
    return float(((log_odds > 0) == labels).float().mean()) if len(labels) else None
