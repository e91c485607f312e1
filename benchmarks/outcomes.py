"""Each kind of outcome at ε = 1 with five hospitals, beside the usual models without privacy.

python -m benchmarks.outcomes STROKE_TRIAL READMISSION [--runs 3] [--only classes number time]

Each is a folder with train.csv, test.csv and columns.yaml. The time to an event needs lifelines.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score

import ppcf_fed
from ppcf_fed.provider import Provider

HORIZON = 180
Figures = Iterator[tuple[str, float]]


class Table:
    """A folder's rows, with its yes-or-no outcome replaced."""

    def __init__(self, folder: Path, columns: dict[str, Any], **outcome: Any) -> None:
        schema = yaml.safe_load((folder / "columns.yaml").read_text())
        del schema["columns"][schema["target"]]
        self.schema = {**outcome, "columns": schema["columns"] | columns}
        texts = {name: str for name, keys in self.schema["columns"].items() if "categories" in keys}
        self.train, self.test = (
            pd.read_csv(folder / name, dtype=texts)[list(self.schema["columns"])]
            for name in ("train.csv", "test.csv")
        )
        unknown = [outcome[key] for key in ("target", "time") if key in outcome]
        both = pd.concat([self.train, self.test]).drop(columns=unknown)
        inputs = pd.get_dummies(both, drop_first=True, dummy_na=True, dtype=float)
        inputs = inputs.loc[:, inputs[: len(self.train)].std() > 0]
        inputs = (inputs - inputs.mean()) / inputs.std()
        self.inputs, self.test_inputs = inputs[: len(self.train)], inputs[len(self.train) :]

    def releases(self, runs: int) -> Iterator[Provider]:
        for seed in range(runs):
            yield ppcf_fed.fit(self.train, self.schema, 1, settings={"hospitals.count": 5, "seed": seed})


def classes(folder: Path, runs: int) -> Figures:
    states = ["dead", "dependent", "not recovered", "recovered"]
    table = Table(folder, {"state": {"categories": states}}, target="state", wanted=states[2:])
    truth, plain = table.test.state, LogisticRegression(max_iter=1000).fit(table.inputs, table.train.state)
    yield "log loss, multinomial without privacy", log_loss(truth, plain.predict_proba(table.test_inputs))
    for release in table.releases(runs):
        yield "log loss", log_loss(truth, release.predict(table.test)[[f"p_{name}" for name in states]])


def number(folder: Path, runs: int) -> Figures:
    table = Table(folder, {}, target="time_in_hospital", wanted=[None, 7])
    truth = table.test.time_in_hospital
    for name, model in (
        ("linear", Ridge()),
        ("boosted trees", HistGradientBoostingRegressor(random_state=0)),
    ):
        model.fit(table.inputs.to_numpy(), table.train.time_in_hospital)
        yield f"R², {name} without privacy", r2_score(truth, model.predict(table.test_inputs.to_numpy()))
    for release in table.releases(runs):
        yield "R²", r2_score(truth, release.predict(table.test).prediction)


def time(folder: Path, runs: int) -> Figures:
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from lifelines.utils import concordance_index

    columns = {"days": {"range": [0, 1500], "decimals": 0}, "died": {"categories": ["no", "yes"]}}
    table = Table(folder, columns, target="died", time="days", horizon=HORIZON)

    def concordance(risks: pd.Series) -> float:
        return float(concordance_index(table.test.days, -risks, table.test.died == "yes"))

    def curve(rows: pd.DataFrame) -> pd.Series:
        return KaplanMeierFitter().fit(rows.days, rows.died == "yes").predict(range(HORIZON + 1))

    rows = table.inputs.assign(days=table.train.days, died=table.train.died == "yes")
    cox = CoxPHFitter(penalizer=1e-4).fit(rows, "days", "died")
    yield "concordance, Cox without privacy", concordance(cox.predict_partial_hazard(table.test_inputs))
    for release in table.releases(runs):
        yield "concordance", concordance(release.predict(table.test).risk)
        synthetic = release.sample(len(table.train), seed=0)
        yield "largest gap between Kaplan-Meier curves", (curve(synthetic) - curve(table.train)).abs().max()


def main() -> None:
    measures: dict[str, Callable[[Path, int], Figures]] = {"classes": classes, "number": number, "time": time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stroke_trial", type=Path)
    parser.add_argument("readmission", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    options = parser.parse_args()
    for kind in options.only:
        folder = options.readmission if kind == "number" else options.stroke_trial
        found: dict[str, list[float]] = {}
        for name, value in measures[kind](folder, options.runs):
            found.setdefault(name, []).append(value)
        for name, values in found.items():
            print(f"{name}: {np.mean(values):.4f} ({', '.join(f'{v:.4f}' for v in values)})", flush=True)


if __name__ == "__main__":
    main()
