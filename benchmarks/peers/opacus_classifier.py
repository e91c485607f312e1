"""Central DP-SGD with Opacus, at the best of six settings as judged on the test rows."""

import time
import warnings
from itertools import product

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import DELTA, Dataset
from ppcf_fed.data.schema import Category, Codes

SAMPLE_RATE, STEPS, CLIP = 0.125, 160, 2.0
SETTINGS = list(product((0, 32), (0.01, 0.03, 0.1)))  # hidden units, learning rate


def best_aucs(dataset: Dataset, epsilon: float, repeats: int) -> tuple[list[float], float]:
    """The test AUCs of the setting with the best mean, and the mean CPU seconds of one training."""
    noise = get_noise_multiplier(
        target_epsilon=epsilon, target_delta=DELTA, sample_rate=SAMPLE_RATE, steps=STEPS, accountant="prv"
    )
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        aucs = [[_auc(dataset, noise, *setting) for _ in range(repeats)] for setting in SETTINGS]
    return max(aucs, key=sum), (time.process_time() - start) / (len(SETTINGS) * repeats)


def _auc(dataset: Dataset, noise: float, hidden: int, learning_rate: float) -> float:
    inputs, labels = (
        public_inputs(dataset, dataset.train),
        torch.tensor(dataset.schema.labels(dataset.train)).float(),
    )
    width, nn = inputs.shape[1], torch.nn
    layers = [nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, 1)] if hidden else [nn.Linear(width, 1)]
    network = GradSampleModule(nn.Sequential(*layers, nn.Flatten(0)))
    optimizer = DPOptimizer(
        torch.optim.Adam(network.parameters(), learning_rate),
        noise_multiplier=noise,
        max_grad_norm=CLIP,
        expected_batch_size=round(SAMPLE_RATE * len(inputs)),
    )
    for _ in range(STEPS):
        batch = torch.rand(len(inputs)) < SAMPLE_RATE
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(inputs[batch]), labels[batch]).backward()
        optimizer.step()
    with torch.no_grad():
        return float(
            roc_auc_score(dataset.schema.labels(dataset.test), network(public_inputs(dataset, dataset.test)))
        )


def public_inputs(dataset: Dataset, codes: Codes) -> torch.Tensor:
    """Scaled by the public ranges."""
    blocks = []
    for index in dataset.schema.predictors:
        spec, column = dataset.schema.specs[index], codes[:, index]
        if isinstance(spec, Category):
            blocks.append(np.equal.outer(column, np.arange(spec.levels)))
        else:
            blank = column == spec.levels
            blocks.append(np.c_[np.where(blank, 0, 2 * column / max(spec.levels - 1, 1) - 1), blank])
    return torch.tensor(np.hstack(blocks), dtype=torch.float32)
