"""Stealing the model: copies of it after more and more queries."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ppcf_fed.evaluation.attacks.client import Client
from ppcf_fed.evaluation.attacks.extraction.boundary import trace_boundary
from ppcf_fed.evaluation.attacks.extraction.surrogates import Copy, fit_surrogate
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.policy import Policy

CLAMPING_LEVEL = 0.5  # as in the authors' code

# A client, known rows, rising numbers of queries, k and a seed in. A copy for each number of queries out.
Extraction = Callable[[Client, Population, list[int], int, int], Iterator[Copy]]


def ask_at_random(
    client: Client, population: Population, stops: list[int], k: int, seed: int, level: float | None = None
) -> Iterator[Copy]:
    answers = client.answers(population.draw(stops[-1], np.random.default_rng(seed)), k)
    return (fit_surrogate(population, answers.first(stop), seed, level) for stop in stops)


def labels_only(
    client: Client, population: Population, stops: list[int], k: int, seed: int
) -> Iterator[Copy]:
    return ask_at_random(client, population, stops, 0, seed)


def dual(client: Client, population: Population, stops: list[int], k: int, seed: int) -> Iterator[Copy]:
    """DualCF: an answer and its own answer straddle the boundary. A pair costs two queries."""
    firsts = client.answers(population.draw(stops[-1] // 2, np.random.default_rng(seed)), 1)
    seconds = client.answers(firsts.counterfactuals, 1)
    for stop in stops:
        # The pairs alone lie too close together for a penalised network, so the first queries count too.
        asked = firsts.first(stop // 2)
        yield fit_surrogate(population, asked + seconds.first(len(asked.owners)), seed)


VARIANTS: dict[str, Extraction] = {
    "labels": labels_only,
    "ordinary": ask_at_random,
    "dual": dual,
    "clamping": partial(ask_at_random, level=CLAMPING_LEVEL),
    "boundary": trace_boundary,
    "boundary-risk": partial(trace_boundary, with_risks=True),
}


def obstacle(variant: str, policy: Policy) -> str | None:
    """Why a variant cannot be run against this provider."""
    if variant == "dual" and not policy.both_outcomes:
        return "The provider explains only the unwanted outcome."
    if variant == "boundary-risk" and policy.hide_risk:
        return "The provider hides the risk."
    return None
