"""The papers' classifiers, and their training by epochs."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ppcf_fed.models.networks import dense, descend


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
    shuffles = (torch.randperm(len(rows)) for _ in range(epochs if len(rows) else 0))
    batches = (chosen for order in shuffles for chosen in order.split(batch))
    descend(optimizer, lambda chosen: loss(network(rows[chosen]), goals[chosen]), batches)
    network.eval().requires_grad_(False)


def agreement(log_odds: Tensor, labels: Tensor) -> float | None:
    return float(((log_odds > 0) == labels).float().mean()) if len(labels) else None
