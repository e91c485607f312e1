"""Rows that are made to keep rules, from a generator that knows none."""

from types import SimpleNamespace

import numpy as np
import pytest

from ppcf_fed.data.rules.book import Rulebook
from ppcf_fed.data.rules.found import Found
from ppcf_fed.data.rules.keeping import draw_keeping, rake
from ppcf_fed.data.schema import Number

COLUMNS = {name: Number(range=(0, 99), decimals=0) for name in "abc"}
BLIND = SimpleNamespace(sample=lambda count, random: random.binomial(99, [0.3, 0.35, 0.65], (count, 3)))


def kept_rows(*rules, count=8000):
    return draw_keeping(Rulebook(COLUMNS, rules), BLIND, count, np.random.default_rng(0))


def test_replacing_the_rows_that_break_a_rule_keeps_the_marginals():
    blind, rows = BLIND.sample(8000, np.random.default_rng(1)), kept_rows("a <= b")
    dropped = blind[blind[:, 0] <= blind[:, 1]]
    assert (rows[:, 0] <= rows[:, 1]).all()
    assert np.abs(dropped.mean(axis=0) - blind.mean(axis=0)).max() > 1
    assert np.abs(rows.mean(axis=0) - blind.mean(axis=0)).max() < 0.25
    assert len(np.unique(rows, axis=0)) > 0.75 * len(np.unique(dropped, axis=0))


@pytest.mark.parametrize("count", [0, 1, 2500])
@pytest.mark.parametrize("rule", ["a + b == c", "a + b + c == 130", "a * b == 900", "c == 3", "c < a - 20"])
def test_a_rule_that_the_generator_seldom_or_never_keeps_is_kept(rule, count):
    rows = kept_rows(rule, count=count)
    assert rows.shape == (count, 3)
    assert np.all(eval(rule, dict(zip("abc", rows.T, strict=True))))


def test_raking_meets_both_marginals():
    random = np.random.default_rng(0)
    marginals = [(random.integers(2, size=4000), np.array(shares)) for shares in ([0.3, 0.7], [0.6, 0.4])]
    chances = rake(np.zeros(4000), marginals, 1000)
    for cells, shares in marginals:
        assert np.bincount(cells, chances) == pytest.approx(1000 * shares, abs=1)


def test_a_derived_value_moves_only_with_its_inputs():
    book = Rulebook(COLUMNS, found=[Found(words="", column="c", formula="a + b", tolerance=1)])
    own = np.array([[10, 20, 31]])
    moved = np.array([[10, 20, 31], [12, 20, 31], [90, 20, 31]])
    assert book.follows == {2: (0, 1)}
    assert book.derive(moved, since=own)[:, 2].tolist() == [31, 32, 99]
    assert book.kept(book.derive(moved, since=own)).tolist() == [True, True, False]
