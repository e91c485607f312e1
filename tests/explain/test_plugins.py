"""Methods from outside, and the contract that they and the built-in ones meet."""

import sys
from pathlib import Path

import numpy as np
import pytest

from ppcf_fed.errors import PluginError
from ppcf_fed.plugins.registry import lent
from ppcf_fed.testing import check_explainer
from tests.explain.handmade import ask, changes, provider

sys.path.append(str(Path(__file__).parents[2] / "examples/plugin"))
from ppcf_example.spheres import Spheres


class Borrow:
    def propose(self, space):
        owners = np.zeros(200, int)
        return owners, space.project(owners, space.population[:200])


class Unseeded:
    def propose(self, space):
        owners = np.zeros(50, int)
        return owners, space.project(owners, np.random.default_rng().permutation(space.population)[:50])


class Idle:
    def propose(self, space):
        return [], []


class Meddling(Borrow):
    def propose(self, space):
        space.low[:] = 0
        return super().propose(space)


class NoOwners:
    def propose(self, space):
        return space.population[:5]


@pytest.mark.parametrize("method", ["search", "nearest", Spheres, Borrow()])
def test_a_sound_method_meets_the_contract(method):
    check_explainer(method)


@pytest.mark.parametrize(
    ("method", "fault"),
    [
        (Unseeded, "same answers"),
        (Idle, "find an answer"),
        (Meddling, "not alter"),
        (NoOwners, "owners and rows"),
    ],
)
def test_a_faulty_method_is_told_what_it_broke(method, fault):
    with pytest.raises(AssertionError, match=fault):
        check_explainer(method)


def test_a_request_or_a_policy_names_a_plug_in_as_it_names_a_built_in():
    curves = {"bmi": lambda bmi: bmi - 29.96}
    with lent("explainers", Borrow) as name:
        (found,) = changes(ask(provider(curves), method=name))
        assert changes(ask(provider(curves, policy={"method": name}))) == [found]
    assert list(found) == ["bmi"]


def test_rows_that_do_not_exist_are_dropped_and_a_wrong_shape_is_named():
    class Wild:
        def propose(self, space):
            return [0] * 3, space.start + np.array([[0, -999, 0, 0, 0, 0], [0, 0, 0, 9, 0, 0], [np.nan] * 6])

    model = provider({"bmi": lambda bmi: bmi - 29.96})
    with lent("explainers", Wild) as name:
        assert changes(ask(model, method=name)) == []
    with lent("explainers", NoOwners) as name, pytest.raises(PluginError, match="a row of 6 codes"):
        ask(model, method=name)
