"""A patient with too few answers is told the true cause."""

import pandas as pd
import pytest

from tests.explain.handmade import PATIENT, ask, changes, provider

# Neither column is enough alone, and both together take the risk down to 27%.
CURVES = {"flag": lambda flag: 2 * flag - 1, "smoking": lambda smoking: 2 * smoking - 2}


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"max_changes": 1}, "within your limits: at most 1 change."),
        ({"margin": 0.3}, "within your limits: a margin of 0.3."),
        ({"ranges": {"flag": ["1"]}}, "within your limits: the range of flag."),
        ({"margin": 0.3, "max_changes": 3}, "at most 3 changes, a margin of 0.3."),
        ({"margin": 0.3, "fixed": ["flag"]}, "something that you cannot (flag)"),
        ({"ranges": {"bmi": [20, 25], "hdl": [50, 60]}, "max_changes": 1}, "need 2 changes"),
        ({"ranges": {"bmi": [20, 25]}, "fixed": ["bmi"]}, "cannot change bmi"),
        ({"ranges": {"smoking": ["never"]}}, "No allowed change brings smoking"),
    ],
    ids=str,
)
def test_the_reason_names_the_limit_that_leaves_no_answer(limits, cause):
    answer = ask(provider(CURVES), **limits)
    assert changes(answer) == []
    assert cause in answer.reason


def test_each_patient_of_a_batch_gets_their_own_reason():
    model = provider(CURVES | {"age": lambda age: age - 60})
    patients = pd.DataFrame([PATIENT | own for own in ({"age": 90}, {"age": 20}, {"flag": "0"}, {})])
    reasons = model.explain(patients, 1, max_changes=1).reason
    assert "decision rests on" in reasons[0]
    assert "already" in reasons[1]
    assert reasons[2] is None
    assert "at most 1 change" in reasons[3]


def test_another_method_blames_a_margin_only_if_no_row_can_meet_it():
    assert "a margin of 0.3" in ask(provider(CURVES), margin=0.3, method="nearest").reason


def test_with_a_hidden_layer_it_does_not_claim_that_no_answer_exists():
    reason = ask(provider({"age": lambda age: 9 * age}, hidden=2)).reason
    assert "may rest on" in reason
