"""Links, the copula and conditions, on a generator small enough to work out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from ppcf_fed.frozen import pack, unpack
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.generator import Copula, Generator, Link
from ppcf_fed.models.pool import Pool
from ppcf_fed.models.tables import Axis, Score, Tree

FLAG = Cells(edges=np.arange(3), density=Density.even(2))
NUMBER = Cells(edges=np.array([0, 250, 500, 750, 1000]), density=Density.even(1000))
FLAG_AXIS = Axis.cut_at(1, np.arange(2))
HIGH = Axis.cut_at(2, np.array([0, 500]))
# Column 0 is drawn last, and is 1 just where the flag is set and column 2 is high.
BOTH = Tree(axes=(FLAG_AXIS, HIGH), parents=np.array([0, 1]))
GENERATOR = Generator(
    encoding=(FLAG, FLAG, NUMBER, NUMBER),
    weights=np.array([0.5, 0.5]),
    probabilities=np.array([[0.5, 0.5, 0.9, 0.1, *[0.25] * 8], [0.2, 0.8, 0.3, 0.7, *[0.25] * 8]]),
    links=(Link(column=0, contexts=(BOTH,), factors=np.array([[1, 1e-9], [1, 1e-9], [1e-9, 1]])),),
    copula=Copula(columns=np.array([3, 2]), correlations=np.array([[1, 0.9], [0.9, 1]])),
)


def sample(generator, count=40_000):
    return generator.sample(count, np.random.default_rng(0))


def test_a_link_holds_a_rule_of_three_columns_and_a_copula_keeps_the_marginals():
    rows = sample(unpack(Generator, *pack(GENERATOR)))
    assert (rows[:, 0] == rows[:, 1] * (rows[:, 2] >= 500)).all()
    assert np.corrcoef(rows[:, 2], rows[:, 3])[0, 1] == pytest.approx(6 / np.pi * np.arcsin(0.45), abs=0.005)
    assert np.quantile(rows[:, 3], [0.1, 0.6]) == pytest.approx([100, 600], abs=8)


@pytest.mark.parametrize(
    "conditions", [{0: 1}, {2: (600, 820)}, {3: (100, 299), 0: 0}, {1: 1, 3: (900, 999)}]
)
def test_conditions_give_the_rows_that_filtering_would(conditions):
    filtered = sample(GENERATOR, 200_000)
    rows = sample(GENERATOR.given(conditions), 10_000)
    for column, wanted in conditions.items():
        first, last = np.resize(wanted, 2)
        filtered = filtered[(filtered[:, column] >= first) & (filtered[:, column] <= last)]
        assert (rows[:, column].min(), rows[:, column].max()) == (first, last)
    assert len(rows) == 10_000
    assert (np.abs(rows.mean(axis=0) - filtered.mean(axis=0)) <= 0.06 * filtered.std(axis=0)).all()


@pytest.mark.parametrize("count", [0, 1])
def test_any_number_of_rows_can_be_asked_for(count):
    assert sample(GENERATOR, count).shape == sample(GENERATOR.given({0: 1}), count).shape == (count, 4)


def test_a_pool_gives_rows_in_a_range_that_cuts_its_bands():
    pool = Pool(encoding=(NUMBER,), cells=np.tile(np.arange(4), 500)[:, None].astype(np.uint16))
    values = sample(pool.given({0: (200, 599)}))
    assert (values.min(), values.max()) == (200, 599)
    assert values.mean() == pytest.approx(400, abs=5)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=8), st.integers(0, 99))
def test_a_tree_puts_each_row_in_the_leaf_that_its_splits_lead_to(picks, seed):
    random = np.random.default_rng(seed)
    axes = [Axis.cut_at(int(random.integers(3)), np.array([0, random.integers(1, 9)])) for _ in picks]
    parents = [pick % (split + 1) for split, pick in enumerate(picks)]
    rows = random.integers(10, size=(30, 3))
    for row, found in zip(rows, Tree(axes=axes, parents=np.array(parents)).place_rows(rows), strict=True):
        leaf = 0
        for split, (axis, parent) in enumerate(zip(axes, parents, strict=True)):
            leaf = split + 1 if leaf == parent and row[axis.column] >= axis.starts[1] else leaf
        assert found == leaf


def test_a_score_adds_points_and_cuts_them_into_bands():
    points = Axis(column=0, starts=np.arange(3), groups=np.array([0, 10, 7]))
    score = Score(axes=(points, FLAG_AXIS), cuts=np.array([1, 11]))
    assert score.place_rows(np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 1]])).tolist() == [0, 1, 1, 2, 1]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Tree(axes=(HIGH,), parents=np.array([1])),
        lambda: Tree(axes=(HIGH,), parents=np.array([-1])),
        lambda: Tree(axes=(HIGH,), parents=np.array([0, 0])),
        lambda: Tree(axes=(HIGH,) * 256, parents=np.zeros(256)),
        lambda: Score(axes=(HIGH,), cuts=np.array([2, 2])),
        lambda: Score(axes=(Axis(column=0, starts=np.zeros(1), groups=np.array([2**62])),), cuts=np.ones(1)),
    ],
)
def test_a_side_that_could_lose_a_row_is_refused(build):
    with pytest.raises(ValidationError):
        build()
