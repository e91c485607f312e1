"""Today's practice, for the attacks to be compared with. None of it is ever written or served."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from ppcf_fed.data.readers.tables import read_frame
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.explain.records import user_value
from ppcf_fed.frozen import Floats
from ppcf_fed.provider import Provider


class Forest:
    """An overfitted model from outside: its trees grow until each training row has a leaf."""

    def __init__(self, schema: Schema, rows: Codes, seed: int) -> None:
        self._schema, self.classes_ = schema, schema.outcomes
        self._trees = ExtraTreesClassifier(30, random_state=seed % 2**32)
        self._trees.fit(rows[:, schema.predictors], schema.outcome.classify(rows))

    def predict_proba(self, patients: pd.DataFrame) -> Floats:
        codes = codes_of(self._schema, patients)[:, self._schema.predictors]
        chances = np.zeros((len(codes), len(self.classes_)))
        chances[:, self._trees.classes_] = self._trees.predict_proba(codes)
        return chances


def codes_of(schema: Schema, patients: pd.DataFrame) -> Codes:
    return schema.codes(schema.with_target(read_frame(patients, schema.predictor_columns)))


class RealRows:
    """Answers with the nearest whole training rows that have the other decision, whatever the rules.

    With `noise`, each number of an answer then moves by that many standard deviations, and each category is
    drawn anew with that chance.
    """

    def __init__(self, provider: Provider, rows: Codes, noise: float, seed: int) -> None:
        self._provider, self._task, self._noise = provider, provider.task, noise
        self._population, self._random = Population(provider.task.schema, rows), np.random.default_rng(seed)
        risks, margin = self._task.classifier.risk(rows), provider.policy.margin
        self._by_decision = [
            rows[risks < self._task.threshold - margin],
            rows[risks >= self._task.threshold + margin],
        ]

    def __call__(self, patients: pd.DataFrame, k: int, **_: Any) -> Iterator[dict[str, Any]]:
        schema, rows = self._task.schema, self._provider.read(patients)
        told, codes = self._provider.predictions(rows), schema.codes(rows)
        options: list[list[dict[str, Any]]] = [[] for _ in rows]
        goals = [0, 1] if self._provider.policy.both_outcomes else [schema.wanted_decision]
        for goal in goals if k else ():
            asking, among = np.flatnonzero(told["decision"] != goal), self._by_decision[goal]
            nearest = self._population.nearest(codes[asking], among, k)[1]
            found = self._noised(among[nearest.ravel()])
            changes = [_as_changes(schema, row) for row in schema.rows(found).tolist()]
            risks = self._provider.predictions(schema.rows(found))["risk"]
            for owner, changed, risk in zip(asking.repeat(nearest.shape[1]), changes, risks, strict=True):
                options[owner].append({"changes": changed, "risk": risk})
        for decision, risk, answers in zip(told["decision"], told["risk"], options, strict=True):
            yield {"decision": decision, "risk": risk, "counterfactuals": answers}

    def _noised(self, rows: Codes) -> Codes:
        population, random = self._population, self._random
        moved = rows + np.rint(random.normal(0, self._noise * population.spreads, rows.shape)).astype(
            np.int64
        )
        redrawn = np.where(
            random.random(rows.shape) < self._noise, random.integers(population.blanks, size=rows.shape), rows
        )
        noised = np.where(population.numeric, moved.clip(0, population.blanks - 1), redrawn)
        return np.where(rows == population.blanks, rows, noised)


def _as_changes(schema: Schema, row: list[float]) -> dict[str, Any]:
    return {
        schema.names[c]: None if np.isnan(row[c]) else user_value(schema.specs[c], row[c])
        for c in schema.predictors
    }
