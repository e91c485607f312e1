import numpy as np
import pandas as pd
import pytest

import ppcf_fed

SCHEMA = {
    "target": "ill",
    "positive": "yes",
    "columns": {
        "age": {"range": [18, 95], "decimals": 0},
        "bmi": {"range": [10, 60], "decimals": 1, "missing": True},
        "ward": {"categories": ["heart", "lung", "=other"]},
        "ill": {"categories": ["no", "yes"]},
    },
}


def people(count, seed):
    random = np.random.default_rng(seed)
    age = random.integers(20, 90, count)
    bmi = (22 + age / 10 + random.normal(0, 4, count)).clip(12, 58).round(1)
    return pd.DataFrame(
        {
            "age": age,
            "bmi": np.where(random.random(count) < 0.1, np.nan, bmi),
            "ward": random.choice(["heart", "lung", "=other"], count, p=[0.5, 0.3, 0.2]),
            "ill": np.where(random.logistic(size=count) < (age - 70) / 20, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def population():
    return people(200_000, seed=0)


@pytest.fixture(scope="session")
def train(population):
    def fit(settings=(), **arguments):
        usual = {"hospitals.count": 3, "privacy.noise_seed": 0, "synthesizer.discriminators": "wide"}
        return ppcf_fed.fit(
            population[:2000], arguments.pop("schema", SCHEMA), settings=usual | dict(settings), **arguments
        )

    return fit


@pytest.fixture(scope="session")
def stored(train, tmp_path_factory):
    """A folder with a release and its replicates, and the release in memory, which has made them."""
    folder, release = tmp_path_factory.mktemp("intervals"), train(epsilon=0.5)
    release.save(folder / "release")
    release.interval(len, replicates=folder / "replicates", progress=False)
    return folder, release
