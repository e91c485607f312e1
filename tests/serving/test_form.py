"""What a patient is told about the values that they entered."""

import pytest
from starlette.testclient import TestClient

from ppcf_fed.serving.app import create_app
from tests.explain.handmade import COLUMNS, provider

KINDS = {
    "low": {"range": [30, 130], "decimals": 0},
    "high": {"range": [60, 250], "decimals": 0},
    "count": {"range": [0, 5000], "outside": "blank", "text": "blank", "decimals": 1},
    "dose": {"range": [5, 80], "values": [5, 20, 80], "outside": "clip", "unit": "mg"},
    "code": {"categories": ["heart", "rest"], "prefixes": {"I2": "heart"}, "other": "rest"},
    "came": {"range": [2000, 2030], "date": "year"},
    "left": {"range": [2000, 2030], "date": "year"},
    "stay": {"range": [0, 60], "decimals": 0, "formula": "days(came, left)"},
    "ill": COLUMNS["ill"],
}
GOOD = {
    "low": 80,
    "high": 120,
    "count": "",
    "dose": 20,
    "code": "I21",
    "came": "2020-03-04",
    "left": "2020-03-09",
}


@pytest.fixture(scope="module")
def ask():
    model = provider({}, columns=KINDS, rules=["low < high", "ill == 'yes' or low > 90"])
    client = TestClient(create_app(model), "http://localhost")
    return lambda **values: client.post("/explain", json={"patients": [GOOD | values], "words": True}).json()


@pytest.mark.parametrize(
    ("values", "doubts"),
    [
        ({}, []),
        ({"count": "n/a", "code": "Rest"}, []),
        ({"count": "59000"}, ["“59000”, which counts as not known"]),
        ({"dose": "25"}, ["counts as 20 mg"]),
        ({"code": "121"}, ["counts as “rest”"]),
        ({"low": 120, "high": 80}, ["do not fit together: low, high"]),
    ],
)
def test_a_slip_that_the_schema_lets_pass_is_pointed_out(ask, values, doubts):
    told = ask(**values)["words"][0]["doubts"]
    assert all(doubt in text for doubt, text in zip(doubts, told, strict=True)), told


@pytest.mark.parametrize(
    ("values", "remedy"),
    [
        ({"came": "03/04/2020"}, "with the year first"),
        ({"left": "1950-01-01"}, "for a year from 2000 to 2030"),
        ({"low": "12 kPa"}, "a number from 30 to 130"),
        ({"low": 140}, "the model does not cover it"),
        ({"code": ""}, "This is needed. Give the code"),
    ],
)
def test_a_refusal_names_the_field_and_what_it_takes(ask, values, remedy):
    ((name, text),) = ask(**values)["fields"].items()
    assert (name in values, remedy in text) == (True, True), text
