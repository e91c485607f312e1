"""Training a user's network. Synthetic rows start it and aim its gradients, which the hospitals then take.

Noise in each of thousands of weights would drown a few gradients. So each is aimed at the steps of the
network that would move its log-odds along the design's terms, and the posterior over those terms says where
to go. The network then gets there on synthetic rows, for free.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.federation.queries import NetworkGradient
from ppcf_fed.federation.transport import coarse
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import Classifier, sigmoid
from ppcf_fed.models.layers import Layer, Network
from ppcf_fed.models.networks import descend, tensor
from ppcf_fed.models.tracing import Factory, build, traced, trial
from ppcf_server.classifier.design import Design, most_terms
from ppcf_server.classifier.interactions import input_scales, ridge
from ppcf_server.classifier.monotone import ordered_knots
from ppcf_server.classifier.training import CorrectedClassifier
from ppcf_server.seam import PluginOracle

FIRST_STEPS, LATER_STEPS, BATCH, RATE = 600, 300, 256, 0.01
SWAPPED = 0.3  # of the values in the made-up rows, which stand for rare patients and for counterfactuals
LEAST_WEIGHT = 0.05  # of a row, beside its r (1 - r): even sure rows must keep their order
RIDGE, BITS = 1e-5, 16


class UserNetwork(CorrectedClassifier):
    """Making one refuses a network that cannot be trained, before anything is spent."""

    def __init__(self, factory: Factory, schema: Schema) -> None:
        self._factory = factory
        self.layout = trial(factory, most_terms(schema)).layout

    def embodied(self, oracle: PluginOracle, design: Design, random: np.random.Generator) -> Design:
        return NetworkDesign(self._factory, oracle.schema, design, oracle.background, random)


class NetworkDesign(Design):
    """A design whose classifier is the network. A column with a `risk` keeps a curve beside it."""

    def __init__(
        self, factory: Factory, schema: Schema, design: Design, synthetic: Codes, random: np.random.Generator
    ) -> None:
        super().__init__(**vars(design))
        self._random, self._steps = random, FIRST_STEPS
        others = random.permuted(synthetic, axis=0)
        self._rows = np.r_[synthetic, np.where(random.random(synthetic.shape) < SWAPPED, others, synthetic)]
        self._synthetic = synthetic
        self._beside = np.zeros(len(design.basis), bool)
        for places in ordered_knots(schema, design.features):
            self._beside[places] = True
        scales = input_scales(schema, design, design.inputs(synthetic))
        self._embedding = (design.basis[: design.features.size] * scales)[:, scales > 0]
        self._inputs = design.features.of(self._rows) @ self._embedding
        self._module = build(factory, self._embedding.shape[1], int(random.integers(2**63)))

    def classifier(self, weights: Floats) -> Classifier:
        """Trains the network on towards the log-odds of these weights."""
        whole = super().classifier(weights)
        curves = whole.changed(weights=whole.weights * self._beside)
        log_odds = whole.log_odds(self._rows)
        risks = sigmoid(log_odds)
        self._fit(log_odds - curves.log_odds(self._rows), risks * (1 - risks) + LEAST_WEIGHT * risks.mean())
        return curves.changed(network=traced(self._module, self._embedding))

    def gradient(self, weights: Floats, projection: Floats, **fields: Any) -> NetworkGradient:
        """The query whose rows are as like the projected terms as the network allows."""
        classifier, beside = self.classifier(weights), projection * self._beside[:, None]
        assert classifier.network
        aims, tangents = _aimed(classifier.network, self._inputs[: len(self._synthetic)])
        along = coarse(_regress(tangents, classifier.terms_times(self._synthetic, projection - beside)), BITS)
        return NetworkGradient(classifier=classifier, projection=beside, aims=aims, along=along, **fields)

    def _fit(self, log_odds: Floats, importance: Floats) -> None:
        x, y, weight = map(tensor, (self._inputs, log_odds, importance / importance.mean()))

        def loss(rows: Tensor) -> Tensor:
            return (weight[rows] * (self._module(x[rows]).reshape(-1) - y[rows]) ** 2).mean()

        steps, self._steps = self._steps, LATER_STEPS
        batches = torch.from_numpy(self._random.integers(len(x), size=(steps, BATCH)))
        optimizer = torch.optim.Adam(self._module.parameters(), fused=True)
        descend(optimizer, loss, batches, rate=lambda step: RATE * min(step / 20, 1 - step / steps))


def _aimed(network: Network, inputs: Floats) -> tuple[list[Floats], Floats]:
    """For each linear layer the u that moves all rows' log-odds most alike, and the rows' (u · δ) a."""
    taken, given = [], []

    def linear(layer: Layer, rows: Tensor) -> Tensor:
        taken.append(np.c_[rows.detach().numpy(), np.ones(len(rows))])
        given.append(rows @ torch.from_numpy(layer.weight))
        return given[-1]

    total = network.run(torch.from_numpy(inputs).requires_grad_(), torch, linear).sum()
    slopes = [slope.numpy() for slope in torch.autograd.grad(total, given, materialize_grads=True)]
    aims = [_regress(slope, np.ones((len(slope), 1)))[:, 0] for slope in slopes]
    parts = zip(taken, slopes, aims, strict=True)
    return aims, np.hstack([rows * (slope @ aim)[:, None] for rows, slope, aim in parts])


def _regress(inputs: Floats, targets: Floats) -> Floats:
    return ridge(inputs, targets, RIDGE * np.square(inputs).sum(axis=0).mean() + 1e-3)
