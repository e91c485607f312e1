import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from ppcf_fed.papers.pictures import boundary, grid
from ppcf_fed.papers.poster.theft import closest
from ppcf_fed.papers.poster.theorems import Ellipsoid, centres_net, posters_net

ellipsoids = st.lists(st.floats(0.05, 0.49), min_size=2, max_size=3).map(lambda r: Ellipsoid(np.array(r)))


def radius(target, net):
    return KDTree(target.closest(net)).query(target.surface(500, np.random.default_rng(0)))[0].max()


@given(ellipsoids, st.integers(2, 9))
def test_the_posters_net_has_its_count_and_covers(target, divisions):
    d = len(target.radii)
    net = posters_net(d, divisions)
    assert len(net) == 2 * d * (divisions - 1) ** (d - 1)
    assert radius(target, net) <= math.sqrt(d - 1) / divisions


@given(ellipsoids, st.floats(0.05, 3))
def test_cell_centres_cover_at_any_epsilon(target, epsilon):
    d = len(target.radii)
    assert radius(target, centres_net(d, math.sqrt(d - 1) / epsilon)) <= epsilon


@given(ellipsoids)
def test_no_point_of_the_boundary_is_closer_than_the_projection(target):
    net = posters_net(len(target.radii), 3)
    found, others = target.closest(net), target.surface(500, np.random.default_rng(0))
    assert target.log_odds(found) == pytest.approx(0, abs=1e-9)
    assert (np.linalg.norm(found - net, axis=1) <= KDTree(others).query(net)[0] + 1e-9).all()


def test_the_gradients_path_ends_at_the_closest_point_of_a_plane():
    queries = np.array([[0.1, 0.3], [0.9, 0.9], [1, 0]])
    found, reached = closest(lambda points: points @ torch.ones(2) - 1.2, queries)
    assert reached.all() and found == pytest.approx(np.array([[0.5, 0.7], [0.9, 0.9], [1, 0.2]]), abs=1e-3)


def test_a_boundary_is_drawn_with_x_across():
    (line,) = boundary(grid(20)[:, 0] - 0.3)
    assert {x for x, _ in line} == {0.3}
