from itertools import count

import numpy as np
import pandas as pd
import pytest

from ppcf_fed.privacy import noise

seeded_generator = noise.secure_generator


@pytest.fixture(autouse=True)
def repeatable_noise(monkeypatch):
    keys = count()
    monkeypatch.setattr(noise, "secure_generator", lambda key=None: seeded_generator(key or str(next(keys))))


def every_kind(size):
    """A table for which a draft needs each of its questions."""
    random = np.random.default_rng(2)
    height, marker = random.integers(150, 195, size), random.lognormal(1.5, 1, size).round(1)
    weight = (random.normal(27, 4, size) * (height / 100) ** 2).round(1)
    came = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 900, size), "D")
    stay = random.integers(0, 15, size)
    rare = [f"{random.choice(['41', '78'])}{random.integers(10)}.{random.integers(99)}" for _ in range(size)]
    return pd.DataFrame(
        {
            "height": height,
            "weight": [f"{kilos} kg" for kilos in weight],
            "BMI": (weight / (height / 100) ** 2).round(1),
            "marker": np.where(marker < 3, "<3", marker.astype(str)),
            "saturation": [f"{share}%" for share in random.integers(82, 100, size)],
            "cells": [f"{cells:,}" for cells in random.integers(120_000, 420_000, size)],
            "dose": random.choice([2.5, 5, 10, 25], size),
            "bill": np.where(random.random(size) < 0.7, 0, random.lognormal(6, 1.3, size).round()),
            "diag_1": np.where(
                random.random(size) < 0.5, random.choice(["250.80", "V58", "038"], size), rare
            ),
            "left": (came + pd.to_timedelta(stay, "D")).strftime("%d/%m/%Y"),
            "came": came.strftime("%d/%m/%Y"),
            "ill": np.where(random.logistic(size=size) < weight / height**2 * 3000 - 9, "yes", "no"),
        }
    )
