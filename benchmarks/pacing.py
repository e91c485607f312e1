"""How much of its allowed time a reply takes at a hospital whose size class is full.

python -m benchmarks.pacing
"""

import time
from collections.abc import Iterator

import numpy as np

from ppcf_clients.deep import train_critic
from ppcf_clients.summands import summand
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.federation.messages import Sum, TrainCritic
from ppcf_fed.federation.pacing import SMALLEST_CLASS, allowed_seconds
from ppcf_fed.federation.queries import Counts, Gradient
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.features import Features
from ppcf_fed.models.tables import Axis
from ppcf_fed.privacy import noise
from ppcf_fed.threads import one_thread
from tests.support import record


def seconds(task: Sum | TrainCritic, codes: Codes, schema: Schema) -> float:
    """Processor time for the rows and the noise."""
    secret, start = noise.secure_generator(), time.process_time()
    if isinstance(task, Sum):
        noise.discrete_gaussian(secret, 1e12, len(summand(task, Visits.of(codes), schema)))
    else:
        train_critic(task, codes, secret)
    return time.process_time() - start


def gradient(schema: Schema, hidden: float) -> Gradient:
    """Through the widest hidden layer. A row sets off every unit if `hidden` is positive, or else none."""
    features = Features(knots={at: np.array([0, schema.levels[at]]) for at in schema.predictors})
    first, weights = np.full((features.size, 256), hidden), np.ones(features.size + 256)
    classifier = Classifier(features=features, hidden=first, weights=weights)
    return Gradient(classifier=classifier, projection=np.ones((len(weights), 1_024)), clip=1)


def extremes(schema: Schema) -> Iterator[Sum]:
    axes = [Axis.cut_at(at % len(schema.columns), np.arange(1_000)) for at in range(2_000)]
    small = [Axis.cut_at(at, np.arange(2)) for at in range(4)]
    queries = {
        "gradient with no unit on": gradient(schema, -1),
        "gradient with every unit on": gradient(schema, 1),
        "most axes and cells": Counts(axes=axes, sides=[(at,) for at in range(2_000)], weights=[1] * 2_000),
        "powers that overflow": Tallies(tallies=[f"max({','.join(['age**999'] * 200)}) > 1"] * 2),
        "most tables": Counts(axes=small, sides=[(0, 1, 2, 3)] * 25_000, weights=[1] * 25_000),
    }
    return (Sum(purpose=name, noise_multiplier=1, query=query) for name, query in queries.items())


def main() -> None:
    print(f"{'Request':<32}{'Takes':>8}{'Allowed':>9}")
    for discriminators in ("both", "deep"):
        run = record("quickstart", {"synthesizer.discriminators": discriminators, "hospitals.count": 2})
        schema = run.scenario.data.table_schema
        codes = np.random.default_rng(0).choice(run.cohort.pooled, SMALLEST_CLASS)
        tasks = [next(iter(asked.values())) for asked, _ in run.grid.exchanges[1:]]
        if discriminators == "both":
            print(
                f"{'A whole default run':<40}{sum(allowed_seconds(t, SMALLEST_CLASS) for t in tasks):>9.1f}"
            )
            tasks += extremes(schema)
        else:
            tasks = [task for task in tasks if isinstance(task, TrainCritic)][:1]
        for task in tasks:
            allowed = allowed_seconds(task, SMALLEST_CLASS)
            with one_thread():
                print(f"{task.purpose:<32}{seconds(task, codes, schema):>8.2f}{allowed:>9.1f}")


if __name__ == "__main__":
    main()
