"""How fast a 20-10 network on a class-balanced table is stolen: python -m benchmarks.extraction FOLDER

Every attack gets the same target, and one closest counterfactual for the unwanted outcome. Only
`boundary-risk` sees the risk.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from sklearn.neural_network import MLPClassifier

from benchmarks.datasets import load_dataset
from ppcf_fed.attacks.client import Ask, Client, in_process
from ppcf_fed.attacks.extraction import VARIANTS
from ppcf_fed.attacks.population import Population
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import sigmoid
from ppcf_fed.policy import Policy
from ppcf_fed.provider.provider import Provider
from ppcf_fed.release.model import Release
from ppcf_fed.report.results import estimate
from ppcf_fed.scenario import load_scenario
from ppcf_fed.schema import Codes, Number, Schema
from ppcf_fed.simulation.baselines import with_classifier
from ppcf_fed.simulation.shadows import shadow_run
from ppcf_fed.simulation.threads import one_thread

STOPS = [100, 200, 400]
ATTACKS = ("labels", "ordinary", "clamping", "boundary", "boundary-risk")
STEPS = 10_000  # across a column's range, in the published set-up
BATCH, PENALTY = 32, 0.001


@dataclass
class Target:
    """The authors' network and training. Numbers are scaled to [0, 1], and categories are one-hot."""

    schema: Schema
    layers: list[tuple[Floats, Floats]]

    @classmethod
    def fit(cls, schema: Schema, rows: Codes, seed: int) -> "Target":
        network = MLPClassifier(
            (20, 10), alpha=2 * PENALTY * BATCH, batch_size=BATCH, learning_rate_init=0.01, random_state=seed
        )
        network.fit(cls(schema, []).inputs(rows), schema.labels(rows))
        return cls(schema, list(zip(network.coefs_, network.intercepts_, strict=True)))

    def inputs(self, codes: Codes) -> Floats:
        parts = [(self.schema.specs[column], codes[:, [column]]) for column in self.schema.predictors]
        return np.hstack(
            [c / s.levels if isinstance(s, Number) else c == np.arange(s.levels) for s, c in parts]
        )

    def forward(self, inputs: Floats) -> tuple[Floats, list[Floats]]:
        """The log-odds, and which hidden units are on."""
        gates = []
        for weights, biases in self.layers[:-1]:
            inputs = np.maximum(inputs @ weights + biases, 0)
            gates.append(inputs > 0)
        return inputs @ self.layers[-1][0][:, 0] + self.layers[-1][1], gates

    def log_odds(self, codes: Codes) -> Floats:
        return self.forward(self.inputs(codes))[0]

    def risk(self, codes: Codes) -> Floats:
        return sigmoid(self.log_odds(codes))


def as_numbers(schema: Schema, rows: Codes) -> tuple[Schema, Codes]:
    """The authors' encoding: each column, categories too, is a number in [0, 1] that may change freely."""
    columns = dict.fromkeys(schema.names, Number(range=(0, 1), decimals=4)) | {
        schema.target: schema.columns[schema.target]
    }
    scaled = np.rint((rows - rows.min(axis=0)) / np.ptp(rows, axis=0) * STEPS).astype(np.int64)
    scaled[:, schema.target_index] = rows[:, schema.target_index]
    return Schema(
        target=schema.target, positive=schema.positive, wanted=schema.wanted, columns=columns
    ), scaled


def closest_in_l2(target: Target, hide_risk: bool) -> Ask:
    """The authors' explanations: small steps along the gradient, until the decision changes."""

    def ask(patients: pd.DataFrame, k: int) -> Iterable[dict[str, Any]]:
        own = patients.to_numpy(float)
        new, scale = own.copy(), STEPS / (STEPS + 1)
        for _ in range(2_000):
            log_odds, gates = target.forward(new.round(4) * scale)
            if not (short := log_odds < 0).any():
                break
            slopes = target.layers[-1][0].T
            for (weights, _), gate in zip(target.layers[-2::-1], gates[::-1], strict=True):
                slopes = (slopes * gate) @ weights.T
            slopes *= np.where(slopes > 0, new < 1, new > 0)
            length = np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-9
            new = np.clip(
                new + short[:, None] * slopes / length * np.clip(-log_odds[:, None] / length, 1e-4, 0.02),
                0,
                1,
            )
        before, after = (sigmoid(target.forward(rows.round(4) * scale)[0]) for rows in (own, new))
        for risk, new_risk, row in zip(before, after, new.round(4), strict=True):
            option = {
                "changes": dict(zip(patients, row, strict=True)),
                "risk": None if hide_risk else new_risk,
            }
            options = [option] if k and risk < 0.5 <= new_risk else []
            yield {
                "decision": int(risk >= 0.5),
                "risk": None if hide_risk else risk,
                "counterfactuals": options,
            }

    return ask


def release_for(folder: Path, schema: Schema, rows: Codes) -> Release:
    """The search takes its scales, and its sense of what is plausible, from a release."""
    data = {"train": folder / "train.csv", "schema": schema.model_dump(exclude_none=True)}
    keys = {"data": data, "privacy": {"trust": "none"}, "synthesizer": {"discriminators": "wide"}}
    release = shadow_run(load_scenario(keys), {"everyone": rows})
    return Release(release.manifest.model_copy(update={"threshold": 0.5}), release.model)


def balanced(schema: Schema, rows: Codes, random: np.random.Generator) -> list[Codes]:
    """As many of each outcome: a half to train the target, a quarter to ask with, a quarter to score on."""
    labels = schema.labels(rows)
    each = min(labels.sum(), (~labels).sum())
    rows = np.concatenate([random.permutation(rows[side])[:each] for side in (labels, ~labels)])
    return np.split(random.permutation(rows), [each, each * 3 // 2])


def fidelities(schema: Schema, rows: Codes, release: Release | None, seed: int) -> dict[str, list[float]]:
    train, known, test = balanced(schema, rows, np.random.default_rng(seed))
    target, found = Target.fit(schema, train, seed), {}
    for name in ATTACKS:
        policy = Policy(hide_risk=name != "boundary-risk")
        if release:
            ask = in_process(Provider(with_classifier(release, target), policy))
        else:
            ask = closest_in_l2(target, policy.hide_risk)
        copies = VARIANTS[name](
            Client(ask, schema, policy, STOPS[-1]), Population(schema, known), STOPS, 1, seed
        )
        found[name] = [np.mean((copy(test) > 0) == (target.log_odds(test) >= 0)) for copy in copies]
    return found


def main(folder: Path, repeats: int = 10, first_seed: int = 100) -> None:
    data = load_dataset(folder)
    schema = data.schema.model_copy(update={"wanted": data.schema.positive})
    rows = np.r_[data.train, data.test]
    setups = {
        "The authors' set-up": (*as_numbers(schema, rows), None),
        "Our provider": (
            schema,
            rows,
            release_for(folder, schema, balanced(schema, rows, np.random.default_rng(0))[0]),
        ),
    }
    for title, setup in setups.items():
        with one_thread():
            runs = [fidelities(*setup, first_seed + repeat) for repeat in range(repeats)]
        table = {name: np.array([run[name] for run in runs]) for name in ATTACKS}
        print(f"\n| {title} | {' | '.join(f'{stop} queries' for stop in STOPS)} |\n|---|---|---|---|")
        for name, found in table.items():
            print(f"| `{name}` | {' | '.join(f'{estimate(column):.3f}' for column in found.T)} |")
        ratios = (1 - table["boundary"].mean(axis=0)) / (1 - table["clamping"].mean(axis=0))
        print(f"| Our disagreement over clamping's | {' | '.join(f'{r:.2f}' for r in ratios)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
