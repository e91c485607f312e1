"""Training the deep discriminator with DP-SGD: Opacus clips, and the privacy core samples and adds noise."""

import logging
import warnings

import numpy as np
import torch
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes
from ppcf_fed.data.visits import Visits
from ppcf_fed.federation.messages import TrainCritic
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.critic import build_critic
from ppcf_fed.privacy import noise
from ppcf_fed.privacy.noise import GRID

# Opacus would give the user's root logger a format of its own. It leaves one that has a handler alone.
logging.root.addHandler(_placeholder := logging.NullHandler())
try:
    from opacus.grad_sample import GradSampleModule as GradSampleModule
    from opacus.grad_sample import GradSampleModuleFastGradientClipping
    from opacus.optimizers import DPOptimizerFastGradientClipping
    from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
finally:
    logging.root.removeHandler(_placeholder)

ROWS_AT_ONCE = 4_096
FAKE_ROWS = (512, 32_768)  # the fewest and the most

# On these grids the first layer is exact. Otherwise a row's place in the batch would change its rounding,
# and with crafted weights removing one patient could flip the ReLUs of the others.
INPUT_STEPS, WEIGHT_STEPS, LARGEST_WEIGHT = 2.0**11, 2.0**20, 4.0


class _WassersteinLoss:
    """By row, as Opacus asks. Cutting the weights bounds no gradient, so these are clipped as usual."""

    def __call__(self, scores: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        return (0.5 - real) * scores


class _Parameters:
    """All that Opacus needs of an optimizer that never steps. Torch's own take seconds over an import."""

    def __init__(self, parameters: list[torch.nn.Parameter]) -> None:
        self.param_groups = [{"params": parameters}]

    def zero_grad(self, set_to_none: bool) -> None:
        for parameter in self.param_groups[0]["params"]:
            parameter.grad = None


class ClippedCritic:
    def __init__(self, task: TrainCritic) -> None:
        network = build_critic(task.projection.shape[1], task.hidden, task.weights)
        self._parameters = list(network.parameters())
        self._network = GradSampleModuleFastGradientClipping(
            network, max_grad_norm=task.clip, loss_reduction="sum"
        )
        self._optimizer = DPOptimizerFastGradientClipping(
            _Parameters(self._parameters),
            noise_multiplier=0,
            max_grad_norm=task.clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )
        loss = _WassersteinLoss() if task.wasserstein_limit else torch.nn.BCEWithLogitsLoss(reduction="sum")
        self._loss = DPLossFastGradientClipping(self._network, self._optimizer, loss, "sum")
        self._clip = task.clip

    def clipped_sum(self, weights: Floats, inputs: NDArray[np.int16], *, real: bool) -> Ints:
        """The sum of the rows' gradients at `weights`, each cut to `clip`, in steps of `clip` / GRID."""
        exact = np.rint(weights.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT) * WEIGHT_STEPS) / WEIGHT_STEPS
        torch.nn.utils.vector_to_parameters(torch.from_numpy(exact), self._parameters)
        total = np.zeros_like(weights)
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            scores = self._network(torch.from_numpy(inputs[start : start + ROWS_AT_ONCE] / INPUT_STEPS))
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Full backward hook is firing")
                self._loss(scores, torch.full_like(scores, float(real))).backward()
            total += np.concatenate([p.grad.numpy().ravel() for p in self._parameters if p.grad is not None])
        return np.rint(total * GRID / self._clip).astype(np.int64)


def critic_inputs(task: TrainCritic, codes: Codes) -> NDArray[np.int16]:
    inputs = np.empty((len(codes), task.projection.shape[1]), np.int16)
    for start in range(0, len(codes), ROWS_AT_ONCE):
        piece = task.features.of(codes[start : start + ROWS_AT_ONCE]) @ task.projection
        inputs[start : start + ROWS_AT_ONCE] = np.rint(piece * INPUT_STEPS).clip(-(2**15), 2**15 - 1)
    return inputs


def train_critic(task: TrainCritic, rows: Visits | Codes, secret: np.random.Generator) -> Floats:
    visits = task.bound.counted(Visits.of(rows))
    codes, patients = visits.codes, visits.patients
    public = np.random.default_rng(task.seed)
    pool = int(np.clip(2 * task.noisy_rows, *FAKE_ROWS))
    reals, fakes = critic_inputs(task, codes), critic_inputs(task, task.generator.sample(pool, public))
    batch = task.noisy_rows * task.sample_rate
    fake_batch = int(np.clip(batch, FAKE_ROWS[0] // 2, pool // 2))
    variance = noise.share_variance(task.noise_multiplier, task.sensitivity, members=1, colluding=0)
    critic, weights, velocity = ClippedCritic(task), task.weights, np.zeros_like(task.weights)
    for _ in range(task.steps):
        drawn = np.zeros(len(visits.counts), bool)  # a patient's visits share one coin
        drawn[noise.poisson_sample(secret, len(drawn), task.sample_rate)] = True
        real = critic.clipped_sum(weights, reals[drawn[patients]], real=True)
        if task.noise_multiplier:
            real += noise.discrete_gaussian(secret, variance, len(weights))
        fake = critic.clipped_sum(weights, fakes[public.choice(pool, fake_batch, replace=False)], real=False)
        velocity = task.momentum * velocity + task.clip / GRID * (real / batch + fake / fake_batch)
        weights = weights - task.learning_rate * velocity
        if task.wasserstein_limit:
            weights = weights.clip(-task.wasserstein_limit, task.wasserstein_limit)
    return weights
