"""The survey's query: exact, and bounded for any features that pass its checks."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from ppcf_fed.federation.moments import MAX_CLIP, MAX_FEATURE, WEIGHT_STEPS, Moments
from ppcf_fed.models.tables import Axis

AXES = [Axis.cut_at(column, np.arange(4)) for column in range(3)]


@given(st.sampled_from([1, 30, MAX_FEATURE]), st.sampled_from([1, 999, MAX_CLIP]), st.integers(0, 99))
def test_no_features_take_a_row_past_the_sensitivity_or_let_it_move_another(largest, clip, seed):
    random = np.random.default_rng(seed)
    features = [random.integers(-largest, largest + 1, (4, width)) for width in (1, 5, 2)]
    query, codes = Moments(axes=AXES, features=features, clip=clip), random.integers(4, size=(12, 3))
    rows = np.array([query.total(row[None]) for row in codes])
    assert np.linalg.norm(rows, axis=1).max() <= query.sensitivity
    assert (rows.sum(axis=0) == query.total(codes)).all()
    assert query.total(codes[:0]).tolist() == [0] * 17


def test_a_short_row_gives_its_products_and_a_long_one_is_scaled_to_the_clip():
    features = [np.arange(4)[:, None] * scale for scale in (1, 2, -3)]
    query = Moments(axes=AXES, features=features, clip=10)
    products = [a * b * WEIGHT_STEPS for a, b in combinations((1, 2, -3), 2)]
    assert query.total(np.ones((1, 3), int)).tolist() == products
    assert np.linalg.norm(query.total(np.full((1, 3), 3))) == pytest.approx(query.sensitivity, rel=0.03)


@pytest.mark.parametrize(
    "last", [np.ones((3, 1)), np.ones(4), np.ones((4, 0)), np.ones((4, 2_000)), np.full((4, 1), -(2**63))]
)
def test_features_that_do_not_fit_are_refused(last):
    with pytest.raises(ValidationError):
        Moments(axes=AXES, features=[np.ones((4, 1)), np.ones((4, 1)), last], clip=10)
