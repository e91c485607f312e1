"""Each row's gradient in a user's network, by Opacus.

A linear layer's gradient is δ aᵀ, for a row's input a and the loss's slope δ in the layer's output. The
request aims it along one vector u of outputs, which leaves (u · δ) a: the gradient of v in W + u vᵀ, at 0.
"""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ppcf_clients.deep import GradSampleModule
from ppcf_fed.data.schema import Codes
from ppcf_fed.federation.queries import NetworkGradient
from ppcf_fed.frozen import Floats
from ppcf_fed.models.layers import MAX_VALUE, Layer, Network, exact_product
from ppcf_fed.threads import one_thread

# In whole blocks on one thread, torch takes every row through the same vector instructions.
BLOCK, ROWS_AT_ONCE = 64, 1_024


class _ExactProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: Floats) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(exact_product(rows.detach().numpy(), matrix))

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(exact_product(_modest(slopes).numpy(), context.matrix.T)), None


class _Aimed(nn.Module):
    """The network, with a trainable v for each linear layer."""

    def __init__(self, network: Network, aims: list[Floats]) -> None:
        super().__init__()
        self._network, self._aims = network, aims
        self.steps = nn.ModuleList(nn.Linear(len(layer.weight), 1).double() for layer in network.linear)
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def forward(self, inputs: Tensor) -> Tensor:
        parts = zip(self.steps, self._aims, strict=True)

        def linear(layer: Layer, rows: Tensor) -> Tensor:
            step, aim = next(parts)
            product = _ExactProduct.apply(rows, layer.weight)  # type: ignore[no-untyped-call]
            return product + step(rows) * torch.from_numpy(aim)

        return self._network.run(inputs, torch, linear)


def network_slopes(query: NetworkGradient, codes: Codes) -> Floats:
    """Each row's gradient of its log-odds, `along` the query. It depends on no other row, to the last bit."""
    network = query.classifier.network
    assert network
    inputs = query.classifier.features.of(codes) @ network.embedding
    with torch.random.fork_rng(devices=[]):  # new layers draw from the user's generator
        module = GradSampleModule(_Aimed(network, query.aims), loss_reduction="sum")
    padded = torch.from_numpy(np.pad(inputs, [(0, BLOCK - len(inputs) % BLOCK), (0, 0)]))
    torch.set_flush_denormal(True)  # subnormal numbers would slow just the rows that meet them
    try:
        with one_thread(), torch.enable_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Full backward hook is firing")
            pieces = [exact_product(_tangents(module, p), query.along) for p in padded.split(ROWS_AT_ONCE)]
    finally:
        torch.set_flush_denormal(False)
    return np.concatenate(pieces)[: len(inputs)]


def _tangents(module: nn.Module, inputs: Tensor) -> Floats:
    module.zero_grad(set_to_none=True)
    module(inputs).sum().backward()
    samples: Iterable[Any] = ((weight.grad_sample, weight.numel()) for weight in module.parameters())  # type: ignore[attr-defined]
    # A layer that the output does not read has no gradient.
    parts = [inputs.new_zeros(len(inputs), size) if rows is None else rows for rows, size in samples]
    return _modest(torch.hstack([part.flatten(1) for part in parts])).numpy()


def _modest(values: Tensor) -> Tensor:
    return values.nan_to_num().clip(-MAX_VALUE, MAX_VALUE)
