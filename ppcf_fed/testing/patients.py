"""Made-up patients on which the contracts are checked."""

from typing import Any

import numpy as np
import pandas as pd

SCHEMA: dict[str, Any] = {
    "target": "ill",
    "positive": "yes",
    "columns": {
        "age": {"range": [18, 95], "decimals": 0, "mutable": False},
        "bmi": {"range": [10, 80], "decimals": 1, "missing": True, "direction": "down"},
        "dose": {"range": [0, 5000], "decimals": 0},
        "smoking": {"categories": ["never", "former", "current"], "transitions": {"current": ["former"]}},
        "ill": {"categories": ["no", "yes"]},
    },
}


def patients(count: int, seed: int = 0, base_rate: float = -1.5) -> pd.DataFrame:
    """Rows in `SCHEMA`'s columns, and a `site`. The log-odds of `ill` start from `base_rate`."""
    random = np.random.default_rng(seed)
    age = random.integers(20, 90, count)
    bmi = np.round(np.clip(22 + age / 10 + random.normal(0, 4, count), 12, 70), 1)
    smoking = random.choice(["never", "former", "current"], count, p=[0.5, 0.3, 0.2])
    log_odds = base_rate + (age - 55) / 18 + (bmi - 27.5) / 4 + (smoking == "current")
    return pd.DataFrame(
        {
            "site": random.choice(["north", "south", "east"], count),
            "age": age,
            "bmi": np.where(random.random(count) < 0.1, np.nan, bmi),
            "dose": np.where(random.random(count) < 0.7, 0, random.integers(100, 900, count)),
            "smoking": smoking,
            "ill": np.where(random.logistic(size=count) < log_odds, "yes", "no"),
        }
    )


def require(holds: object, promise: str) -> None:
    """As `assert`, which Python may be told to skip."""
    if not holds:
        raise AssertionError(promise)
