"""A lower bound on ε from canary rows that enter by coin flip (Steinke, Nasr and Jagielski 2023).

The auditor knows every other row, and reads every message. Each run has canaries of its own, so the runs
together are one mechanism with the same guarantee, and their guesses are pooled.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.sparse import csr_array, vstack
from scipy.stats import binom

from ppcf_clients.deep import ClippedCritic, critic_inputs, train_critic
from ppcf_clients.summands import summand
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.evaluation.attacks.view import Message, as_numbered, network_in
from ppcf_fed.federation.messages import Sum, TrainCritic
from ppcf_fed.frozen import Floats
from ppcf_fed.privacy.noise import GRID

CONFIDENCE = 0.95
GUESSED_SHARES = (0.03, 0.1, 0.3, 1.0)  # of the canaries, surest first. The confidence is split among them
NOISE_SCALES = (1.0, 0.5, 0.35, 0.25, 0.18, 0.14, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.001)  # of the stated

# What noise and canaries have added to a message, each canary's part in it, and the noise's size.
Reading = tuple[Floats, csr_array, float]


def make_canaries(population: Population, count: int, visits: int, random: np.random.Generator) -> Visits:
    """Patients whose columns are unrelated and fill the cells evenly, so that few share a table's cell.

    All `visits` of one are alike, and so pull the same way.
    """
    columns = [
        random.choice(population.rows[:, column], count) if numeric else random.integers(levels, size=count)
        for column, (numeric, levels) in enumerate(zip(population.numeric, population.blanks, strict=True))
    ]
    return alike(np.column_stack(columns), visits)


def alike(rows: Codes, visits: int) -> Visits:
    """A patient for each row, who has it so many times."""
    return Visits(rows.repeat(visits, axis=0), np.full(len(rows), visits))


@dataclass(frozen=True)
class Evidence:
    """A run's messages as a regression on the coins less a half, in units of the stated noise."""

    gram: Floats
    moments: Floats
    squares: float
    values: int

    @classmethod
    def of(
        cls, messages: list[Message], schema: Schema, hospitals: list[Visits], canaries: Visits
    ) -> "Evidence":
        count = len(canaries.counts)
        gram, moments, squares, values = np.zeros((count, count)), np.zeros(count), 0.0, 0
        for message in messages:
            read = _sum if isinstance(message.task, Sum) else _training
            rest, parts, sigma = read(message, schema, hospitals, canaries)
            parts, rest = parts / sigma, (rest - parts.sum(axis=0) / 2) / sigma
            gram, moments = gram + (parts @ parts.T).toarray(), moments + parts @ rest
            squares, values = squares + rest @ rest, values + len(rest)
        return cls(gram, moments, squares, values)

    def scores(self) -> Floats:
        """Each canary's log-odds of having entered, at the size of noise that fits the messages best."""
        sizes, axes = np.linalg.eigh(self.gram)
        sizes, moments = sizes.clip(0), self.moments @ axes

        def misfit(scale: float) -> float:
            unexplained = self.squares - np.sum(moments**2 / (sizes + 4 * scale**2))
            return float(
                unexplained / scale**2
                + 2 * self.values * np.log(scale)
                + np.log1p(sizes / 4 / scale**2).sum()
            )

        scale = min(NOISE_SCALES, key=misfit)
        inverse = 1 / (sizes + 4 * scale**2)
        return np.asarray(axes @ (moments * inverse) / (axes**2 @ inverse) / scale**2)

    def simulated(self, coins: NDArray[np.bool_], scale: float, random: np.random.Generator) -> "Evidence":
        """What the same requests would have shown with noise of this size."""
        sizes, axes = np.linalg.eigh(self.gram)
        seen = np.sqrt(sizes.clip(0)) * ((coins - 0.5) @ axes) + scale * random.normal(size=len(coins))
        squares = seen @ seen + scale**2 * max(self.values - len(coins), 0)
        return Evidence(
            self.gram, axes @ (np.sqrt(sizes.clip(0)) * seen), squares, max(self.values, len(coins))
        )


def step_weights(task: TrainCritic) -> Floats:
    """How far one integer of each step's sum of gradients has moved a weight by the end, to first order."""
    pace = task.learning_rate * task.clip / GRID / (task.noisy_rows * task.sample_rate)
    return np.asarray(pace * np.cumsum(task.momentum ** np.arange(task.steps)))


def without_noise(task: TrainCritic, rows: Visits) -> Floats:
    return train_critic(task.model_copy(update={"noise_multiplier": 0}), rows, np.random.default_rng(0))


def _sum(message: Message, schema: Schema, hospitals: list[Visits], canaries: Visits) -> Reading:
    """A query of any kind is read through its exact statistic and its sensitivity alone."""
    task = cast(Sum, message.task)
    rest = message.value - summand(task, message.rows(hospitals), schema)
    # A marginal may have millions of cells, of which a row fills few.
    parts = vstack([csr_array(summand(task, one, schema)[None], dtype=float) for one in canaries.apart()])
    return rest.astype(float), parts, max(message.sigma, 1e-3 * task.charge.sensitivity)


def _training(message: Message, schema: Schema, hospitals: list[Visits], canaries: Visits) -> Reading:
    tasks = cast(dict[int, TrainCritic], message.tasks)
    task = tasks[0]
    canaries, *hospitals = (as_numbered(task, rows, schema) for rows in (canaries, *hospitals))
    quiet = sum(task.share * without_noise(task, hospitals[sender]) for sender, task in tasks.items())
    critic, steps = ClippedCritic(task), task.share * step_weights(task)
    counted = task.bound.counted(canaries)
    inputs = np.split(critic_inputs(task, counted.codes), counted.starts[1:])
    pulls = [critic.clipped_sum(task.weights, rows, real=True) for rows in inputs]
    # A first-order reading is never exact, so it is not trusted beyond one row's worth.
    sigma = max(message.sigma, task.sensitivity) * float(np.linalg.norm(steps))
    parts = csr_array(-task.sample_rate * steps.sum() * np.array(pulls))
    return network_in(task, message.value) - quiet, parts, sigma


@dataclass(frozen=True)
class Bound:
    epsilon: float
    guesses: int
    right: int


def lower_bound(scores: Floats, coins: NDArray[np.bool_], delta: float) -> Bound:
    right = np.cumsum(((scores > 0) == coins)[np.argsort(-np.abs(scores), kind="stable")])
    doubt = (1 - CONFIDENCE) / len(GUESSED_SHARES)
    counts = [max(1, round(share * len(coins))) for share in reversed(GUESSED_SHARES)]
    bounds = [
        Bound(_refuted(len(coins), n, right[n - 1], delta, doubt), n, int(right[n - 1])) for n in counts
    ]
    return max(bounds, key=lambda bound: bound.epsilon)


def _refuted(canaries: int, guesses: int, right: int, delta: float, doubt: float) -> float:
    """The largest ε under which so many right guesses have a chance of at most `doubt`."""

    def excess(epsilon: float) -> float:
        each, fewer = 1 / (1 + np.exp(-epsilon)), np.arange(1, right + 1)
        slack = np.max(np.cumsum(binom.pmf(right - fewer, guesses, each)) / fewer, initial=0)
        return float(binom.sf(right - 1, guesses, each) + 2 * canaries * delta * slack - doubt)

    return float(brentq(excess, 0, 30, xtol=1e-4)) if excess(0) < 0 else 0.0


def faintest_fault(evidence: list[Evidence], epsilon: float, delta: float, seed: int) -> float | None:
    """The most noise, as a share of the stated, at which these canaries would usually refute `epsilon`."""
    random = np.random.default_rng(seed)

    def refutes(scale: float) -> bool:
        coins = [random.random(len(run.moments)) < 0.5 for run in evidence]
        scores = [run.simulated(c, scale, random).scores() for run, c in zip(evidence, coins, strict=True)]
        return lower_bound(np.concatenate(scores), np.concatenate(coins), delta).epsilon > epsilon

    return next((scale for scale in NOISE_SCALES[1:] if sum(refutes(scale) for _ in range(5)) >= 4), None)
