"""The published surrogates: a small network, fitted to decisions and counterfactuals."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation.attacks.client import Answers
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.frozen import Floats
from ppcf_fed.models.networks import dense, descend, tensor

HIDDEN = (20, 10)
STEPS, LEARNING_RATE, PENALTY = 400, 0.01, 0.001

Copy = Callable[[Codes], Floats]  # a stolen model: above zero for the wanted outcome


def clamping_loss(log_odds: torch.Tensor, labels: torch.Tensor, level: float) -> torch.Tensor:
    """By row, KL(level ‖ chance of the row's label) while that chance is under `level`, and nothing above.

    This is the loss of Dissanayake and Dutta for a counterfactual, which lies near the boundary.
    """
    towards, goal = log_odds * (2 * labels - 1), torch.full_like(log_odds, level)
    entropy = binary_cross_entropy_with_logits(torch.logit(goal), goal, reduction="none")
    divergence = binary_cross_entropy_with_logits(towards, goal, reduction="none") - entropy
    return divergence * (towards < torch.logit(goal))


def fit_network(
    inputs: Floats,
    labels: Floats,
    seed: int,
    *,
    counterfactuals: int = 0,
    level: float | None = None,
    steps: int = STEPS,
) -> Callable[[Floats], Floats]:
    """A network's log-odds. With a `level`, the last rows, which are `counterfactuals`, are clamped to it."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = dense([inputs.shape[1], *HIDDEN, 1], glorot=False).append(nn.Flatten(0))
    parameters = list(network.parameters())
    groups: list[dict[str, Any]] = [
        {"params": parameters[::2], "weight_decay": 2 * PENALTY},
        {"params": parameters[1::2]},  # the biases
    ]
    optimizer = torch.optim.Adam(groups, LEARNING_RATE, fused=True)
    goals, ordinary = tensor(labels), len(labels) - (0 if level is None else counterfactuals)

    def loss(rows: torch.Tensor) -> torch.Tensor:
        log_odds = network(rows)
        total = binary_cross_entropy_with_logits(log_odds[:ordinary], goals[:ordinary], reduction="sum")
        if level is not None:
            total = total + clamping_loss(log_odds[ordinary:], goals[ordinary:], level).sum()
        return total / len(rows)

    descend(optimizer, loss, [tensor(inputs)] * (steps if len(inputs) else 0))
    return lambda new: network(tensor(new)).detach().numpy().astype(float)


def fit_surrogate(population: Population, answers: Answers, seed: int, level: float | None = None) -> Copy:
    """Counterfactuals as ordinary rows of the other outcome (Aïvodji et al.), or clamped to `level`."""
    rows, labels = answers.labelled()
    network = fit_network(
        population.inputs(rows), labels.astype(float), seed, counterfactuals=len(answers.owners), level=level
    )
    return lambda codes: network(population.inputs(codes))
