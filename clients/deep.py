"""Training the deep discriminator with DP-SGD: Opacus clips, and the privacy core samples and adds noise."""

import warnings

import numpy as np
import torch
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping

from ppcf_fed.federation.messages import TrainCritic
from ppcf_fed.frozen import Floats
from ppcf_fed.models.critic import build_critic
from ppcf_fed.privacy.noise import poisson_sample
from ppcf_fed.schema import Codes

ROWS_AT_ONCE = 4_096
FAKE_ROWS = (512, 16_384)  # the fewest and the most


class ClippedCritic:
    def __init__(self, task: TrainCritic) -> None:
        network = build_critic(task.projection.shape[1], task.hidden, task.weights)
        self._parameters = list(network.parameters())
        self._network = GradSampleModuleFastGradientClipping(
            network, max_grad_norm=task.clip, loss_reduction="sum"
        )
        self._optimizer = DPOptimizerFastGradientClipping(
            torch.optim.SGD(self._parameters),
            noise_multiplier=0,
            max_grad_norm=task.clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )
        self._loss = DPLossFastGradientClipping(
            self._network, self._optimizer, torch.nn.BCEWithLogitsLoss(reduction="sum"), "sum"
        )

    def clipped_sum(self, weights: Floats, inputs: Floats, *, real: bool) -> Floats:
        """The sum of the rows' gradients at `weights`, each cut to the task's `clip`."""
        torch.nn.utils.vector_to_parameters(torch.tensor(weights), self._parameters)
        total = np.zeros_like(weights)
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            scores = self._network(torch.from_numpy(inputs[start : start + ROWS_AT_ONCE]))
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Full backward hook is firing")
                self._loss(scores, torch.full_like(scores, float(real))).backward()
            total += np.concatenate([p.grad.numpy().ravel() for p in self._parameters if p.grad is not None])
        return total


def train_critic(task: TrainCritic, codes: Codes, secret: np.random.Generator) -> Floats:
    public = np.random.default_rng(task.seed)
    pool = int(np.clip(2 * task.noisy_rows, *FAKE_ROWS))
    fakes = task.features.times(task.generator.sample(pool, public), task.projection)
    reals = task.features.times(codes, task.projection)
    batch = task.noisy_rows * task.sample_rate
    fake_batch = int(np.clip(batch, FAKE_ROWS[0] // 2, pool // 2))
    critic, weights = ClippedCritic(task), task.weights
    for _ in range(task.steps):
        real = critic.clipped_sum(
            weights, reals[poisson_sample(secret, len(reals), task.sample_rate)], real=True
        )
        real += secret.normal(0, task.noise_multiplier * task.clip, len(weights))
        fake = critic.clipped_sum(weights, fakes[public.choice(pool, fake_batch, replace=False)], real=False)
        weights = weights - task.learning_rate * (real / batch + fake / fake_batch)
    return weights
