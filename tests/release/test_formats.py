"""A stored release keeps opening, whole. `format-1` was trained on made-up patients."""

from pathlib import Path

import pandas as pd
import pytest

import ppcf_fed
from ppcf_fed.release.spending import Spending

STORED = Path(__file__).parent / "format-1"
PATIENT = pd.DataFrame([{"age": 60, "bmi": 33.0, "dose": 0, "smoking": "current"}])


def test_a_release_of_format_1_opens_and_decides_as_it_did():
    release = ppcf_fed.load(STORED)
    assert release.predict(PATIENT).risk[0] == pytest.approx(0.68596694)
    assert release.explain(PATIENT).counterfactuals[0]
    assert release.sample(5000, seed=0).age.mean() == pytest.approx(54.5, abs=2)
    assert sum(Spending.of_release(release.release).shares().values()) == pytest.approx(1, abs=1e-3)
