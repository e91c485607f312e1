"""Direct checks of a run's messages, for faults too small for canaries. The auditor knows every row."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import betainc
from scipy.stats import chi2

from ppcf_clients.deep import train_critic
from ppcf_clients.summands import summand
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks.audit.canaries import alike, step_weights, without_noise
from ppcf_fed.evaluation.attacks.view import Message, as_numbered
from ppcf_fed.federation.messages import Sum, TrainCritic
from ppcf_fed.federation.queries import MAX_MAGNITUDE
from ppcf_fed.frozen import Floats
from ppcf_fed.privacy import noise

FALSE_ALARM = 1e-6  # the chance that a check fails on a sound pipeline
COMPARED = (8, 1_000)  # the fewest and the most values on which two messages' noise is compared
EXTREME_ROWS, USUAL_ROWS, OTHER_ROWS = 16, 4, 300
FREQUENT, FREQUENT_VISITS = 4, 40  # so many of the extreme rows are patients with so many visits

Noises = list[tuple[str, Floats]]  # each message's purpose, and its noise over the stated size


@dataclass(frozen=True)
class Check:
    passed: bool
    figure: float
    where: str = ""  # the purpose of the message that came closest to failing


def extreme_rows(schema: Schema, random: np.random.Generator) -> Codes:
    """Corners of the schema, where a row pulls hardest."""
    tops = schema.levels - 1
    ends = random.integers(2, size=(EXTREME_ROWS, len(tops))) * tops
    return np.where(random.random(ends.shape) < 0.8, ends, random.integers(tops + 1, size=ends.shape))


def noise_in(messages: list[Message], schema: Schema, hospitals: list[Visits]) -> Noises:
    found = []
    for message in filter(lambda message: message.sigma, messages):
        rows, task = message.rows(hospitals), message.task
        if isinstance(task, Sum):
            added = message.value - summand(task, rows, schema)
        else:  # training bends the noise, so a few steps are replayed, too small for that
            task, rows = _replayed(task, steps=3), as_numbered(task, _some(rows), schema)
            noisy = train_critic(task, rows, noise.secure_generator())
            added = (noisy - without_noise(task, rows)) / np.linalg.norm(step_weights(task))
            added *= len(message.tasks) ** 0.5  # of one sender
        found.append((task.purpose, added / message.sigma))
    return found


def noise_size(noises: Noises) -> Check:
    """The noise over the stated size. More would mean that a reply holds more than what was asked for."""
    pooled = {purpose: np.concatenate([v for p, v in noises if p == purpose]) for purpose, _ in noises}
    pooled["all messages"] = np.concatenate(list(pooled.values()))
    chances = {p: min(chi2.cdf(v @ v, len(v)), chi2.sf(v @ v, len(v))) for p, v in pooled.items()}
    passed = bool(min(chances.values()) * 2 * len(chances) > FALSE_ALARM)
    where = "all messages" if passed else min(chances, key=chances.__getitem__)
    return Check(passed, float(np.sqrt(np.mean(pooled[where] ** 2))), where)


def smallest_shortfall(noises: Noises) -> float:
    """The share by which all noise could fall short before `noise_size` would fail nine times in ten."""
    tests = 2 * (len({purpose for purpose, _ in noises}) + 1)
    values = sum(len(values) for _, values in noises)
    return float(1 - np.sqrt(chi2.ppf(FALSE_ALARM / tests, values) / chi2.ppf(0.9, values)))


def fresh_noise(noises: Noises) -> Check:
    """The chance of so strong a correlation between the noise of any two messages, in one run or in two."""
    long = [(purpose, values[: COMPARED[1]]) for purpose, values in noises if len(values) >= COMPARED[0]]
    found = [(1.0, "")]
    for (purpose, first), (_, second) in combinations(long, 2):
        first, second = first[: len(second)], second[: len(first)]
        cosine = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300)
        found.append((betainc((len(first) - 1) / 2, 0.5, max(0, 1 - cosine**2)), purpose))
    least, purpose = min(found)
    chance = min(1.0, float(least * len(found)))
    return Check(chance > FALSE_ALARM, chance, purpose)


def clipping(messages: list[Message], schema: Schema, rows: Visits, random: np.random.Generator) -> Check:
    """The furthest that dropping one patient moves a message, over its stated sensitivity."""
    extremes = extreme_rows(schema, random)
    rows = Visits.joined([alike(extremes[:FREQUENT], FREQUENT_VISITS), extremes[FREQUENT:], _some(rows)])
    patients = np.arange(len(rows.counts))
    tables = [rows, *(rows.of_patients(patients != one) for one in patients[: EXTREME_ROWS + USUAL_ROWS])]
    moves = []
    for task in (message.task for message in messages):
        if isinstance(task, Sum):
            values = np.array([summand(task, table, schema) for table in tables], float)
        else:
            task = _replayed(task, steps=1)
            trained = [without_noise(task, as_numbered(task, table, schema)) for table in tables]
            values = np.array(trained) / step_weights(task)
        moves.append(
            (np.linalg.norm(values[1:] - values[0], axis=1).max() / task.charge.sensitivity, task.purpose)
        )
    move, purpose = max(moves)
    return Check(bool(move <= 1 + 1e-9), float(move), purpose)


def _some(rows: Visits) -> Visits:
    return rows.of_patients(rows.starts < OTHER_ROWS)


def _replayed(task: TrainCritic, steps: int) -> TrainCritic:
    changes = {"steps": steps, "sample_rate": 1.0, "noisy_rows": 1.0, "learning_rate": 1e-9}
    return task.model_copy(update=changes | {"wasserstein_limit": task.wasserstein_limit and MAX_MAGNITUDE})
