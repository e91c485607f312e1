"""Plain networks, and the one loop that trains them. It adds no noise, so no hospital uses it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Batch = TypeVar("Batch")


def tensor(array: NDArray[Any]) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


def dense(sizes: Sequence[int], dropout: float = 0, *, glorot: bool = True) -> nn.Sequential:
    """ReLU layers and a last linear one. With `glorot` they start as in Keras, and otherwise as in torch."""
    parts: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        if parts:
            parts += [nn.ReLU(), nn.Dropout(dropout)] if dropout else [nn.ReLU()]
        parts.append(layer := nn.Linear(inputs, outputs))
        if glorot:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*parts)


def descend(
    optimizer: torch.optim.Optimizer,
    loss: Callable[[Batch], Tensor],
    batches: Iterable[Batch],
    rate: Callable[[int], float] | None = None,
) -> None:
    """Take one step down the `loss` of each batch, at the learning `rate` of that step if one is given."""
    for step, batch in enumerate(batches):
        for group in optimizer.param_groups:
            group["lr"] = rate(step) if rate else group["lr"]
        optimizer.zero_grad()
        loss(batch).backward()
        optimizer.step()
