"""Numbers with few values, the known direction of a risk, and a wanted class among three."""

import numpy as np
import pytest
from pydantic import ValidationError

from ppcf_fed.data.schema import Number, Schema

DOSE = Number.model_validate({"range": [0, 100], "values": [40, 2.5, 10, 80]})


def three_classes(**keys: str) -> Schema:
    columns = {"sugar": {"range": [0, 9]}, "level": {"categories": ["low", "normal", "high"]}}
    return Schema.model_validate({"target": "level", "positive": "high", "columns": columns} | keys)


def test_every_code_of_a_listed_number_is_one_of_its_values():
    assert DOSE.values(np.arange(DOSE.levels)).tolist() == [2.5, 10, 40, 80]
    assert DOSE.codes(np.array([0, 2.5, 11, 39, 100, np.nan])).tolist() == [0, 0, 1, 2, 3, 4]
    assert DOSE.holds(np.array([2.5, 10.001, 11, np.nan])).tolist() == [True, True, False, False]


@pytest.mark.parametrize("column", [DOSE, Number(range=(-3, 90), decimals=1)])
@pytest.mark.parametrize(("low", "high"), [(2.5, 40), (2.6, 39.95), (-np.inf, np.inf), (95, 99), (-9, -8)])
def test_codes_within_a_range_are_those_whose_values_lie_in_it(column, low, high):
    values = column.values(np.arange(column.levels))
    first, last = column.codes_within(low, high)
    assert list(range(first, last + 1)) == np.flatnonzero((values >= low) & (values <= high)).tolist()
    assert column.positions(values) == pytest.approx(np.arange(column.levels))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"values": [200]}, "outside the range"), ({"values": [2.5], "decimals": 0}, "decimals")],
)
def test_a_listed_value_must_fit_its_column(keys, message):
    with pytest.raises(ValidationError, match=message):
        Number.model_validate({"range": [0, 100]} | keys)


def test_new_keys_are_written_only_when_used():
    assert {"values", "risk"}.isdisjoint(Number(range=(0, 1)).model_dump())
    assert Number.model_validate_json(DOSE.model_dump_json()).listed == (2.5, 10, 40, 80)


@pytest.mark.parametrize(
    ("keys", "labels", "words"),
    [
        ({}, [False, False, True], "level being high"),
        ({"wanted": "high"}, [False, False, True], "level being high"),
        ({"wanted": "normal"}, [True, False, True], "level not being normal"),
    ],
)
def test_the_risk_is_of_any_class_but_the_wanted_one(keys, labels, words):
    schema = three_classes(**keys)
    assert schema.labels(np.array([[0, 0], [0, 1], [0, 2]])).tolist() == labels
    assert schema.outcome.risk_of == words
