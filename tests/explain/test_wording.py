import pandas as pd
import pytest

from ppcf_fed.explain.wording import percent
from tests.explain.handmade import PATIENT, provider


@pytest.mark.parametrize(
    ("risk", "threshold", "words"),
    [
        (0.4999, 0.5, "just under 50.0%"),
        (0.9999, 0.5, "over 99.9%"),
        (0.0001, 0.5, "under 0.1%"),
        (0.0003, 0.0004, "0.030%"),
        (0.0004, 0.0004, "just over 0.040%"),
    ],
)
def test_a_risk_is_never_shown_as_certain_or_as_the_threshold(risk, threshold, words):
    assert percent(risk, threshold) == words


def test_a_clipped_value_is_shown_with_what_the_model_saw():
    model = provider({"bmi": lambda bmi: bmi - 29.96}, bmi={"outside": "clip"})
    (words,) = model.describe(pd.DataFrame([PATIENT | {"bmi": 64}]))
    assert "If bmi were 29.9 instead of 64 (counted as 60)." in words
