from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppcf_fed.data.schema import Schema
from ppcf_fed.inference import populations
from ppcf_fed.inference.populations import perturbed

NUMBER, FLAG = {"range": [0, 99], "decimals": 0}, {"categories": ["no", "yes"]}


@pytest.fixture(scope="module")
def release_of(stored):
    def release(columns, rules=(), patients=2000, synthesizer="dp-ctgan"):
        schema = Schema(target="y", positive="yes", columns=columns | {"y": FLAG}, rules=rules)
        manifest = stored[1].manifest
        settings = manifest.procedure.synthesizer | {"kind": synthesizer}
        procedure = manifest.procedure.model_copy(update={"synthesizer": settings})
        changes = {"table_schema": schema, "patients": patients, "procedure": procedure, "found_rules": ()}
        return replace(stored[1].release, manifest=manifest.model_copy(update=changes))

    return release


@given(rows=st.integers(1, 300), spread=st.integers(1, 101), seed=st.integers(0, 99))
def test_marginals_and_blanks_are_kept(release_of, rows, spread, seed):
    release = release_of({"a": NUMBER | {"missing": True}, "b": FLAG | {"missing": True}, "c": NUMBER})
    random = np.random.default_rng(seed)
    codes = random.integers([101 - spread, 0, 0, 0], [101, 3, min(spread, 100), 2], (rows, 4))
    moved = perturbed(release, codes, random)
    assert (np.sort(moved, axis=0) == np.sort(codes, axis=0)).all()
    assert ((moved[:, 0] == 100) == (codes[:, 0] == 100)).all()


def test_rules_and_formulas_are_kept(release_of):
    release = release_of({"a": NUMBER, "b": NUMBER, "gap": NUMBER | {"formula": "b - a"}}, ["a < b"])
    random = np.random.default_rng(0)
    codes = release.rules.derive(random.integers([100, 100, 1, 2], size=(4000, 4)))
    codes = codes[release.rules.kept(codes)]
    moved = perturbed(release, codes, random)
    assert release.rules.kept(moved).all()
    assert (moved[:, 2] == moved[:, 1] - moved[:, 0]).all()
    assert (moved != codes).any(axis=1).mean() > 0.5


@pytest.mark.parametrize(
    ("terms", "pair"),
    [({}, 0.075), ({"patients": 10**6}, 0.013), ({"patients": 10**6, "synthesizer": "mst"}, 0.075)],
)
def test_pairs_move_as_far_as_noise_hides_them_and_triples_always(release_of, terms, pair):
    release, random = release_of(dict.fromkeys("abcd", NUMBER), **terms), np.random.default_rng(0)
    codes = random.integers([100, 100, 100, 100, 2], size=(10_000, 5))

    def moments(rows):
        a, b, c, d, _ = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).T
        return np.mean([[a * b, c * d, a * d], [a * b * c, b * c * d, a * c * d]], axis=2)

    moves = np.array([moments(perturbed(release, codes, random)) - moments(codes) for _ in range(12)])
    assert np.sqrt(np.square(moves).mean(axis=(0, 2))) == pytest.approx([pair, 0.035], rel=0.35)


def test_a_relation_within_the_noise_is_made_stronger(release_of):
    release, random = release_of(dict.fromkeys("ab", NUMBER), patients=300), np.random.default_rng(0)
    codes = random.integers([100, 100, 2], size=(10_000, 3))
    codes[:1000, 1] = codes[:1000, 0]
    found = [np.corrcoef(perturbed(release, codes, random).T)[0, 1] for _ in range(10)]
    assert np.mean(found) > 1.5 * np.corrcoef(codes.T)[0, 1]


def test_regressions_are_those_of_least_squares():
    random = np.random.default_rng(0)
    scores = random.normal(size=(500, 3)) @ (np.eye(3) + 0.3)
    slopes, unexplained = populations._regressions(scores)
    expected, squares, *_ = np.linalg.lstsq(scores[:, 1:], scores[:, 0])
    assert slopes[0] == pytest.approx([0, *expected], abs=0.01)
    assert unexplained[0] == pytest.approx(squares[0] / 500, abs=0.02)


def test_products_hold_each_pair_at_its_size_and_no_square():
    scores, random = np.array([[1.0, 0, 0], [1, 1, 0], [1, 0, 1]]), np.random.default_rng(0)
    sums = [populations._products(scores, np.array([0.5, 0.5, 0]), random) for _ in range(3000)]
    assert np.std(sums, axis=0) == pytest.approx([0, 0.5, 0], abs=0.03)
