"""The deep discriminator's network: the log-odds that a row is real and not the generator's."""

import torch
from torch import nn

from ppcf_fed.frozen import Floats


def build_critic(inputs: int, hidden: int, weights: Floats) -> nn.Module:
    network = nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.ReLU(),
        nn.Linear(hidden, 1),
        # Opacus's ghost clipping silently fails to clip a loss of shape (rows, 1).
        nn.Flatten(0),
    ).double()
    nn.utils.vector_to_parameters(torch.tensor(weights), network.parameters())
    return network
