"""The published surrogates: a small network, fitted to decisions and counterfactuals."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation.attacks.client import Answers
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.frozen import Floats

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
    hidden: Sequence[int] = HIDDEN,
    steps: int = STEPS,
) -> Callable[[Floats], Floats]:
    """A network's log-odds. With a `level`, the last rows, which are `counterfactuals`, are clamped to it."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        layers = [nn.Linear(*sizes) for sizes in pairwise([inputs.shape[1], *hidden, 1])]
    network = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1], nn.Flatten(0))
    groups: list[dict[str, Any]] = [
        {"params": [layer.weight for layer in layers], "weight_decay": 2 * PENALTY},
        {"params": [layer.bias for layer in layers]},
    ]
    optimizer = torch.optim.Adam(groups, LEARNING_RATE, fused=True)
    rows, goals = (torch.tensor(array, dtype=torch.float32) for array in (inputs, labels))
    ordinary = len(rows) - (0 if level is None else counterfactuals)
    for _ in range(steps if len(rows) else 0):
        log_odds = network(rows)
        loss = binary_cross_entropy_with_logits(log_odds[:ordinary], goals[:ordinary], reduction="sum")
        if level is not None:
            loss = loss + clamping_loss(log_odds[ordinary:], goals[ordinary:], level).sum()
        optimizer.zero_grad()
        (loss / len(rows)).backward()
        optimizer.step()
    return lambda new: network(torch.tensor(new, dtype=torch.float32)).detach().numpy().astype(float)


def fit_surrogate(population: Population, answers: Answers, seed: int, level: float | None = None) -> Copy:
    """Counterfactuals as ordinary rows of the other outcome (Aïvodji et al.), or clamped to `level`."""
    rows, labels = answers.labelled()
    network = fit_network(
        population.inputs(rows), labels.astype(float), seed, counterfactuals=len(answers.owners), level=level
    )
    return lambda codes: network(population.inputs(codes))
