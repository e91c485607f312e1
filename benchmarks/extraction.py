"""How fast a 20-10 network on a class-balanced table is stolen: python -m benchmarks.extraction FOLDER

Every attack gets the same target, and one closest counterfactual for the unwanted outcome. Only
`boundary-risk` sees the risk.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import typer
from sklearn.neural_network import MLPClassifier

from benchmarks.datasets import load_dataset
from ppcf_fed.data.schema import Codes, Number, Schema
from ppcf_fed.evaluation.attacks.access import in_process
from ppcf_fed.evaluation.attacks.baselines import codes_of
from ppcf_fed.evaluation.attacks.client import Ask, Client
from ppcf_fed.evaluation.attacks.extraction.adversary import VARIANTS
from ppcf_fed.evaluation.attacks.extraction.surrogates import PENALTY
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.evaluation.reports.results import estimate
from ppcf_fed.frozen import Floats
from ppcf_fed.models.classifier import sigmoid
from ppcf_fed.papers.poster.theft import BATCH, balanced, closest
from ppcf_fed.policy import Policy
from ppcf_fed.provider import Explainer
from ppcf_fed.release.model import Release
from ppcf_fed.simulation.scenario import load_scenario
from ppcf_fed.simulation.shadows import shadow_run
from ppcf_fed.threads import one_thread

STOPS = [100, 200, 400]
ATTACKS = ("labels", "ordinary", "clamping", "boundary", "boundary-risk")
STEPS = 10_000  # across a column's range, in the published set-up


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

    def forward(self, inputs: Any, convert: Callable[[Floats], Any] = np.asarray) -> Any:
        """The log-odds, in NumPy or in torch."""
        for depth, (weights, biases) in enumerate(self.layers):
            inputs = (inputs.clip(0) if depth else inputs) @ convert(weights) + convert(biases)
        return inputs[:, 0]

    def log_odds(self, codes: Codes) -> Floats:
        return self.forward(self.inputs(codes))

    def predict_proba(self, patients: pd.DataFrame) -> Floats:
        risks = sigmoid(self.log_odds(codes_of(self.schema, patients)))[:, None]
        return np.where(np.array(self.schema.outcomes) == self.schema.positive, risks, 1 - risks)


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
    scale = STEPS / (STEPS + 1)

    def as_rounded(points: torch.Tensor) -> torch.Tensor:
        rounded = points + (points.round(decimals=4) - points).detach()
        return target.forward(rounded.double() * scale, torch.from_numpy).float() - 1e-5

    def ask(patients: pd.DataFrame, k: int, **_: Any) -> Iterable[dict[str, Any]]:
        own = patients.to_numpy(float)
        new = closest(as_rounded, own)[0]
        before, after = (sigmoid(target.forward(rows.round(4) * scale)) for rows in (own, new))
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
    return shadow_run(load_scenario(keys), {"everyone": rows})


def fidelities(schema: Schema, rows: Codes, release: Release | None, seed: int) -> dict[str, list[float]]:
    train, known, test = (rows[part] for part in balanced(schema.labels(rows), np.random.default_rng(seed)))
    target, found = Target.fit(schema, train, seed), {}
    for name in ATTACKS:
        policy = Policy(hide_risk=name != "boundary-risk")
        if release:
            ask = in_process(Explainer(target, release, classes=schema.outcomes, hide_risk=policy.hide_risk))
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
            release_for(folder, schema, rows[balanced(schema.labels(rows), np.random.default_rng(0))[0]]),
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
