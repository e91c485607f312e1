"""The audit: runs with canaries, the direct checks of their messages, and a pair of runs from the CSV on."""

import math
from dataclasses import asdict

import numpy as np
import pandas as pd

from ppcf_clients.hospital import reads_held_out
from ppcf_fed.data.visits import Visits
from ppcf_fed.evaluation.attacks.audit import Audit, checks
from ppcf_fed.evaluation.attacks.audit.canaries import Evidence, faintest_fault, lower_bound, make_canaries
from ppcf_fed.evaluation.attacks.audit.checks import Check, Noises
from ppcf_fed.evaluation.attacks.audit.paired import paired_checks
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.evaluation.attacks.scoring import Mask
from ppcf_fed.evaluation.attacks.stage import Stage
from ppcf_fed.evaluation.attacks.view import messages_of_first
from ppcf_fed.evaluation.metrics import Figures
from ppcf_fed.plugins import Oracle, registry
from ppcf_fed.settings import ClassifierOptions, Synthesizer
from ppcf_fed.simulation.scenario import Scenario
from ppcf_fed.simulation.shadows import watched_run


def play(stage: Stage, settings: Audit) -> Figures:
    random, limit = stage.random("audit"), stage.scenario.limit
    population = Population(stage.schema, stage.member_codes)
    coins = random.random((settings.shadows, settings.canaries)) < 0.5
    # As many as a patient has on average, since the canaries' own visits move the bound.
    visits = math.ceil(Visits.joined(stage.hospitals.values()).counts.mean())
    cases = [
        (stage.hospitals, make_canaries(population, settings.canaries, visits, random), c) for c in coins
    ]
    evidence, found, clipped = zip(*stage.each("Training with canaries", _canary_run, cases), strict=True)
    bound = lower_bound(np.concatenate([run.scores() for run in evidence]), coins.ravel(), limit.delta)
    noises = [message for run in found for message in run]
    noises += stage.each("Asking one question twice", _repeated_run, [(stage.hospitals,)])[0]
    results = {"clipping": max(clipped, key=lambda check: check.figure)}
    if noises:
        results |= {"noise_size": checks.noise_size(noises), "fresh_noise": checks.fresh_noise(noises)}
    results |= stage.each(
        "Training on a pair of tables", paired_checks, [(stage.member_codes, len(stage.hospitals))]
    )[0]
    holds = limit.epsilon and bound.epsilon <= limit.epsilon and all(c.passed for c in results.values())
    return {
        "epsilon_lower_bound": bound.epsilon,
        "epsilon": limit.epsilon,
        "passed": holds if limit.epsilon else None,
        "canaries": coins.size,
        "guesses": bound.guesses,
        "right": bound.right,
        "shadows": settings.shadows,
        "noise_that_canaries_expose": limit.epsilon
        and faintest_fault(list(evidence), limit.epsilon, limit.delta, stage.scenario.seed),
        "noise_that_checks_expose": 1 - checks.smallest_shortfall(noises) if noises else None,
        "checks": {name: asdict(check) for name, check in results.items()},
    }


def _canary_run(
    scenario: Scenario, hospitals: dict[str, Visits], canaries: Visits, coins: Mask
) -> tuple[Evidence, Noises, Check]:
    """The canaries that win their coin flip join the first hospital.

    Copies of every other patient are held out. Questions about those have their own ε, and no canaries.
    """
    schema, (first, rows) = scenario.data.table_schema, next(iter(hospitals.items()))
    entered = hospitals | {first: Visits.joined([rows, canaries.of_patients(coins)])}
    held_out = [own.of_patients(np.arange(len(own.counts)) % 2 == 0) for own in hospitals.values()]
    messages = messages_of_first(watched_run(scenario, entered, held_out)[1])
    training = [message for message in messages if not reads_held_out(message.task)]
    evaluation = [message for message in messages if reads_held_out(message.task)]
    return (
        Evidence.of(training, schema, list(hospitals.values()), canaries),
        checks.noise_in(training, schema, list(entered.values()))
        + checks.noise_in(evaluation, schema, held_out),
        checks.clipping(messages, schema, rows, np.random.default_rng(scenario.seed)),
    )


class _AskingTwice:
    """A synthesizer. Draws from one key are alike only where their number and variance are the same."""

    def fit(self, oracle: Oracle, rows: int, random: np.random.Generator) -> pd.DataFrame:
        for _ in range(2):
            oracle.marginals([[name] for name in oracle.sizes] * 4, 0.4)
        return pd.DataFrame({name: random.integers(size, size=rows) for name, size in oracle.sizes.items()})


def _repeated_run(scenario: Scenario, hospitals: dict[str, Visits]) -> Noises:
    with registry.lent("synthesizers", _AskingTwice) as kind:
        parts = {"synthesizer": Synthesizer(kind=kind), "classifier": ClassifierOptions(kind="logistic")}
        view = watched_run(scenario.model_copy(update=parts), hospitals)[1]
    return checks.noise_in(messages_of_first(view), scenario.data.table_schema, list(hospitals.values()))
