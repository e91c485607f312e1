"""Tables that nothing was tuned on: python -m benchmarks.made_up FOLDER

The outcomes that no pair of columns shows are for finding out whether interactions are learned.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.special import expit


def clinic(rows: int, seed: int = 0) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Correlated, skewed, spiked and partly blank columns, and their schema."""
    random = np.random.default_rng(seed)
    frailty, build = random.normal(size=(2, rows))

    def noise(spread: float) -> Any:
        return random.normal(0, spread, rows)

    frame = pd.DataFrame(
        {
            "age": (58 + 12 * frailty + noise(9)).clip(18, 90).round().astype(int),
            "weight": (78 + 13 * build + noise(6)).clip(35, 200).round(1),
            "pressure": ((130 + 9 * frailty + 7 * build + noise(12)) / 5).round().clip(14, 50).astype(int)
            * 5,
            "creatinine": np.exp(0.25 * frailty + noise(0.3)).clip(0.1, 15).round(2),
            "crp": np.where(
                random.random(rows) < 0.3, np.nan, np.exp(1 + 0.5 * build + noise(1)).clip(0, 400).round(1)
            ),
            "stays": random.poisson(np.exp(0.8 * frailty - 1)).clip(0, 50),
            "sex": np.where(build + noise(1.5) > 0, "male", "female"),
            "smoker": random.choice(["no", "yes"], rows),
            "ward": np.array(list("ABCDEF"))[(3 + frailty + noise(1.5)).clip(0, 5).astype(int)],
        }
    )
    numbers = {"age": (18, 90, 0), "weight": (20, 300, 1), "pressure": (50, 260, 0), "creatinine": (0, 20, 2)}
    numbers |= {"crp": (0, 500, 1), "stays": (0, 50, 0)}
    columns: dict[str, Any] = {
        name: {"range": [low, high], "decimals": places, "missing": name == "crp"}
        for name, (low, high, places) in numbers.items()
    }
    categories = {"sex": ["female", "male"], "smoker": ["no", "yes"], "ward": list("ABCDEF"), "y": ["0", "1"]}
    columns |= {name: {"categories": names} for name, names in categories.items()}
    return frame, {"target": "y", "positive": "1", "columns": columns}


def with_outcome(frame: pd.DataFrame, log_odds: Any, seed: int = 1) -> pd.DataFrame:
    return frame.assign(y=(np.random.default_rng(seed).random(len(frame)) < expit(log_odds)).astype(int))


def tables(rows: int = 10_000) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    frame, schema = clinic(rows)
    age, weight, smoker = (frame.age - 58) / 15, (frame.weight - 78) / 14, frame.smoker == "yes"
    outcomes = {
        "clinic": -2 + 0.8 * age + 0.6 * np.log(frame.creatinine) / 0.4 + 0.7 * smoker + 0.3 * frame.stays,
        "valley": 2.5 * (weight**2 - 0.6),
        "crossed": 2.2 * np.sign(age) * np.sign(weight),
        "product": 4 * age * weight,
        "reversal": 3 * age * (2 * smoker - 1),
        "three-crossed": 2.2 * np.sign(age) * np.sign(weight) * (2 * smoker - 1),
        "three-product": -1 + 0.5 * age + 2 * age * weight * (2 * smoker - 1),
        "three-numbers": 3 * age * weight * (frame.pressure - 130) / 16,
        "three-parity": -1
        + 0.6 * age
        + 1.5 * (2 * (smoker ^ (frame.sex == "male") ^ (frame.ward < "D")) - 1),
    }
    for name, log_odds in outcomes.items():
        yield name, with_outcome(frame, log_odds), schema


def wide(columns: int, rows: int = 5_000) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Numbers and short lists in turn, each tied to one of six factors. Two of those decide the outcome."""
    random = np.random.default_rng(0)
    factors, cells, specs = random.normal(size=(rows, 6)), {}, dict[str, Any]()
    for column in range(columns - 1):
        name, scores = f"x{column}", factors[:, column % 6] * random.random() + random.normal(size=rows)
        if column % 2:
            cells[name] = (50 + 10 * scores).clip(0, 100).round(1)
            specs[name] = {"range": [0, 100], "decimals": 1}
        else:
            names = list("abcd"[: 2 + column % 4])
            cells[name] = np.array(names)[np.digitize(scores, np.linspace(-1, 1, len(names) + 1)[1:-1])]
            specs[name] = {"categories": names}
    frame = with_outcome(pd.DataFrame(cells), factors[:, 0] + factors[:, 1] - 1)
    return frame, {"target": "y", "positive": "1", "columns": specs | {"y": {"categories": ["0", "1"]}}}


def long_list(categories: int, rows: int = 5_000) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The clinic, with a list of codes whose frequencies fall as 1 / rank."""
    _, frame, schema = next(tables(rows))
    names, weights = [f"c{rank}" for rank in range(categories)], 1 / np.arange(1, categories + 1)
    frame["code"] = np.random.default_rng(0).choice(names, rows, p=weights / weights.sum())
    return frame, schema | {"columns": schema["columns"] | {"code": {"categories": names}}}


def write_table(folder: Path, frame: pd.DataFrame, schema: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    train = len(frame) * 4 // 5
    frame[:train].to_csv(folder / "train.csv", index=False)
    frame[train:].to_csv(folder / "test.csv", index=False)
    (folder / "columns.yaml").write_text(yaml.safe_dump(schema, sort_keys=False))


if __name__ == "__main__":
    for name, frame, schema in tables():
        write_table(Path(sys.argv[1], name), frame, schema)
