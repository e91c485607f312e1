"""A user's network across five hospitals, beside central Opacus: python -m benchmarks.networks FOLDER...

The peer and the reference without privacy each get the best of six settings, as judged on the test rows.
"""

import sys
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from opacus.accountants.utils import get_noise_multiplier
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

import ppcf_fed
from benchmarks.datasets import DELTA, Dataset, load_dataset
from benchmarks.peers.opacus_classifier import SAMPLE_RATE, STEPS, public_inputs

EPSILON, REPEATS = 1.0, 3
PRIVATE = list(product((0.003, 0.01, 0.03), (1.0, 4.0)))  # learning rate, clip
PLAIN = list(product((0.001, 0.003), (0, 1e-3, 1e-2)))  # learning rate, weight decay
PLAIN_STEPS, PLAIN_BATCH, LOOKS = 1_000, 256, 20


def network(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, outputs)
    )


class Pooled:
    """The network, trained on all rows in one place."""

    def __init__(self, dataset: Dataset) -> None:
        self.rows, self.test = (public_inputs(dataset, codes) for codes in (dataset.train, dataset.test))
        self.labels = torch.tensor(dataset.schema.labels(dataset.train)).float()
        self.test_labels = dataset.schema.labels(dataset.test)
        self.noise = get_noise_multiplier(
            target_epsilon=EPSILON, target_delta=DELTA, sample_rate=SAMPLE_RATE, steps=STEPS, accountant="prv"
        )

    def private(self, rate: float, clip: float) -> float:
        module = GradSampleModuleFastGradientClipping(self._network(), max_grad_norm=clip)
        optimizer = DPOptimizerFastGradientClipping(
            torch.optim.Adam(module.parameters(), rate),
            noise_multiplier=self.noise,
            max_grad_norm=clip,
            expected_batch_size=round(SAMPLE_RATE * len(self.rows)),
        )
        loss = DPLossFastGradientClipping(module, optimizer, nn.BCEWithLogitsLoss(), "mean")
        for _ in range(STEPS):
            batch = torch.rand(len(self.rows)) < SAMPLE_RATE
            optimizer.zero_grad()
            loss(module(self.rows[batch]), self.labels[batch]).backward()
            optimizer.step()
        return self._auc(module, self.test)

    def plain(self, rate: float, decay: float) -> list[float]:
        """The AUC as training goes on, so that it can stop early. Its inputs are standardised."""
        mean, spread = self.rows.mean(dim=0), self.rows.std(dim=0) + 0.05
        rows, test = (self.rows - mean) / spread, (self.test - mean) / spread
        module, aucs = self._network(), []
        optimizer = torch.optim.Adam(module.parameters(), rate, weight_decay=decay, fused=True)
        for batches in torch.randint(len(rows), (LOOKS, PLAIN_STEPS // LOOKS, PLAIN_BATCH)):
            for batch in batches:
                optimizer.zero_grad()
                nn.functional.binary_cross_entropy_with_logits(
                    module(rows[batch]), self.labels[batch]
                ).backward()
                optimizer.step()
            aucs.append(self._auc(module, test))
        return aucs

    def _network(self) -> nn.Module:
        return nn.Sequential(network(self.rows.shape[1], 1), nn.Flatten(0))

    def _auc(self, module: nn.Module, test: Tensor) -> float:
        return float(roc_auc_score(self.test_labels, module(test).detach()))


def federated(dataset: Dataset, classifier: Any, repeats: int = REPEATS) -> float:
    """Our mean AUC, with one budget for the synthetic rows and the model."""
    aucs = []
    for seed in range(repeats):
        files, settings = dataset.scenario(EPSILON, seed)["data"], {"hospitals.count": 5, "seed": seed}
        release = ppcf_fed.fit(
            files["train"], files["schema"], EPSILON, DELTA, settings, classifier=classifier
        )
        risks = release.release.classifier.risk(dataset.test)
        aucs.append(roc_auc_score(dataset.schema.labels(dataset.test), risks))
    return float(np.mean(aucs))


def central(dataset: Dataset) -> tuple[float, float]:
    """The mean AUC without privacy, and that of Opacus."""
    pooled = Pooled(dataset)
    plain = np.mean([[pooled.plain(*setting) for setting in PLAIN] for _ in range(REPEATS)], axis=0)
    private = np.mean([[pooled.private(*setting) for setting in PRIVATE] for _ in range(REPEATS)], axis=0)
    return plain.max(), private.max()


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| Table | No privacy | Central Opacus | Ours | Our loss over Opacus's |\n|---|---|---|---|---|")
    for dataset in (load_dataset(Path(folder)) for folder in sys.argv[1:]):
        plain, opacus = central(dataset)
        ours = federated(dataset, network)
        ratio = (plain - ours) / (plain - opacus)
        print(f"| {dataset.name} | {plain:.4f} | {opacus:.4f} | {ours:.4f} | {ratio:.2f} |", flush=True)
