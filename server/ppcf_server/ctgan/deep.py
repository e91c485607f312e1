"""The deep discriminators: each hospital trains its own, and the generator learns from their odds."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import block_diag

from ppcf_fed.data.schema import Codes, Column, Number, Schema
from ppcf_fed.federation.messages import MAX_CRITIC_INPUTS, CriticWeights, Sum, Summand, TrainCritic
from ppcf_fed.federation.queries import Counts
from ppcf_fed.federation.transport import coarse
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.critic import build_critic
from ppcf_fed.models.encoding import Cells, offsets
from ppcf_fed.models.features import Features
from ppcf_fed.models.generator import Generator
from ppcf_server.ctgan.generator import GeneratorTrainer, Target
from ppcf_server.ctgan.plan import Plan
from ppcf_server.ctgan.shapes import normal_scores
from ppcf_server.ctgan.wide import merge_cells
from ppcf_server.federation import Federation
from ppcf_server.oracle import EVERYONE, LEAST_SIGMA

PURPOSE = "deep discriminators"
SIZE_SHARE = 0.04  # of the deep part's
HIDDEN = 32
JUDGED_ROWS = 200  # for each component of one member
BATCH = 256
BANDS = 6
CLIP = 1.0
FASTEST = 0.5  # learning rate
MOMENTUM = 0.85
SOFTENING = 0.3  # keeps whitening from blowing up rare inputs
WASSERSTEIN_LIMIT = 0.5  # on each weight
BITS, CHANCE_BITS = 8, 5  # of each weight that is sent, and of each of the generator's probabilities


@dataclass(frozen=True)
class Schedule:
    rounds: int
    steps: int  # of DP-SGD in a hospital, each round
    noise: float  # the most that the noise may move a weight of the combined discriminator, each round
    pseudo_count: float  # how many patients the odds count as, for each real one
    pace: float  # the generator's learning rate, against its usual one


ALONE = Schedule(rounds=8, steps=15, noise=0.15, pseudo_count=0.3, pace=0.5)
BESIDE_WIDE = Schedule(rounds=1, steps=15, noise=0.02, pseudo_count=0.1, pace=0.2)


def train_deep(
    federation: Federation, trainer: GeneratorTrainer, plan: Plan, random: np.random.Generator
) -> None:
    training = federation.training
    schedule = BESIDE_WIDE if plan.wide else ALONE
    sizes = _noisy_sizes(federation, plan.deep * SIZE_SHARE)
    share, steps = plan.deep * (1 - SIZE_SHARE) / schedule.rounds, schedule.steps
    for _ in range(schedule.rounds):
        generator = trainer.generator
        components, fakes = generator.draw(JUDGED_ROWS * plan.components, random)
        features, projection = _whitening(training.table_schema, generator, fakes)
        projection, weights = (
            coarse(projection, BITS),
            coarse(_neutral_weights(projection.shape[1], random), BITS),
        )
        sent = _first_member(generator)
        rows = sum(sizes[node] for node in federation.members)
        # Every hospital moves as far, and only so far that the noise in their combined odds stays small.
        clip = CLIP * federation.visits  # of one patient
        noise = federation.noise_multiplier(share) * clip * math.sqrt(len(federation.members)) / rows
        distance = min(FASTEST * steps / (1 - MOMENTUM), schedule.noise / max(noise, 1e-9))
        tasks = {}
        for node in federation.members:
            rate = min(1.0, BATCH / sizes[node]) if training.limit.accounting == "renyi" else 1.0
            tasks[node] = TrainCritic(
                purpose=PURPOSE,
                noise_multiplier=federation.noise_multiplier(share, rate, steps),
                sample_rate=rate,
                steps=steps,
                clip=CLIP,
                learning_rate=max(distance * (1 - MOMENTUM) / steps, 1e-6),
                momentum=MOMENTUM,
                noisy_rows=sizes[node],
                generator=sent,
                features=features,
                projection=projection,
                hidden=HIDDEN,
                wasserstein_limit=WASSERSTEIN_LIMIT if plan.recipe.wasserstein else None,
                weights=weights,
                bound=federation.bound(),
                seed=int(random.integers(2**32)),
            )
        inputs = features.of(fakes) @ projection
        if plan.wide and federation.masks:
            # Beside wide ones the networks move little, so their mean will do, and hides whose is whose.
            mean = federation.average(next(iter(tasks.values())), sizes, share)
            odds = _odds(weights if mean is None else mean, inputs)
        else:
            critics = federation.ask_each(tasks, CriticWeights, share)
            # Hospitals differ, and all patients are a mixture of theirs: so odds add, and logits do not.
            odds = np.sum([sizes[node] * _odds(c.weights, inputs) for node, c in critics.items()], axis=0)
        counts = _reweighted(generator, components, fakes, odds)
        trainer.fit(plan.late_steps, Target(counts, rows * schedule.pseudo_count), schedule.pace)


def _first_member(generator: Generator) -> Generator:
    """All members fit the same marginals, so one stands for them at the hospitals, in a part of the bytes."""
    count = len(generator.weights) // generator.members
    probabilities = coarse(generator.probabilities[:count], CHANCE_BITS)
    weights = generator.members * generator.weights[:count]
    return Generator(encoding=generator.encoding, weights=weights, probabilities=probabilities)


def _noisy_sizes(federation: Federation, share: float) -> dict[int, float]:
    query = Counts.of([EVERYONE], np.ones(1))
    noise = federation.noise_multiplier(share)
    task = Sum(purpose="hospital sizes", noise_multiplier=noise, query=query, bound=federation.bound())
    replies = federation.ask_each(dict.fromkeys(federation.members, task), Summand, share)
    least = max(noise * federation.visits, LEAST_SIGMA)
    return {node: max(reply.vector[0] / query.weights[0], least) for node, reply in replies.items()}


def _whitening(schema: Schema, generator: Generator, fakes: Codes) -> tuple[Features, Floats]:
    """Inputs that are centred and uncorrelated among the generator's rows, so that differences stand out."""
    parts = [_inputs(spec, cells) for spec, cells in zip(schema.specs, generator.encoding, strict=True)]
    features = Features(knots={column: knots for column, (knots, _) in enumerate(parts)})
    basis = block_diag(*(shapes for _, shapes in parts))
    inputs = features.of(fakes[:8_000]) @ basis
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(inputs.T)))
    kept = np.flatnonzero(values >= min(0.01, values[-1]))[-MAX_CRITIC_INPUTS:]
    centred = basis - inputs.mean(axis=0) / len(parts)
    return features, centred @ vectors[:, kept] / np.sqrt(values[kept] + SOFTENING)


def _inputs(spec: Column, cells: Cells) -> tuple[Ints, Floats]:
    if not isinstance(spec, Number):
        common = (cells.mass > 0.01) | (cells.mass == cells.mass.max())
        return np.arange(cells.size), np.sqrt(2) * np.eye(cells.size)[:, common]
    middles = (cells.edges[:-1] + cells.edges[1:] - 1) // 2
    bands = merge_cells(spec, cells, BANDS)
    return middles, np.c_[normal_scores(spec, cells), np.eye(bands.max() + 1)[bands]]


def _neutral_weights(inputs: int, random: np.random.Generator) -> Floats:
    """Hidden units in pairs that cancel, so that an untrained critic gives even odds for every row."""
    first = random.normal(0, inputs**-0.5, (HIDDEN // 2, inputs))
    bias = random.normal(0, 0.3, HIDDEN // 2)
    last = np.repeat([1, -1], HIDDEN // 2) / math.sqrt(HIDDEN)
    return np.r_[first.ravel(), first.ravel(), bias, bias, last, 0]


def _odds(weights: Floats, inputs: Floats) -> Floats:
    with torch.no_grad():
        odds = build_critic(inputs.shape[1], HIDDEN, weights)(torch.from_numpy(inputs)).clamp(-3, 3).exp()
    return np.asarray(odds / odds.mean())


def _reweighted(generator: Generator, components: Ints, fakes: Codes, odds: Floats) -> Floats:
    """Each component's cells among the generator's rows, once those are weighted by the odds."""
    starts = offsets(generator.encoding)
    # Only the change comes from the sample, so even odds leave the generator exactly as it is.
    counts = generator.weights[:, None] * generator.probabilities
    change = (odds / odds.mean() - 1) / len(odds)
    for column, cells in enumerate(generator.encoding):
        np.add.at(counts, (components, starts[column] + cells.encode(fakes[:, column])), change)
    return np.maximum(counts, 0)
