"""A PyTorch network, which ppcf-fed trains across the hospitals. See docs/networks.md."""

from torch import nn


def two_layers(inputs: int, outputs: int) -> nn.Module:
    """Two hidden layers. Its output is in log-odds."""
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, outputs)
    )
