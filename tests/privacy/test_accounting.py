import math

import dp_accounting as dp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opacus.accountants.analysis.rdp import compute_rdp

from ppcf_fed.privacy import accounting
from ppcf_fed.privacy.ledger import Charge, Ledger, Limit, RefusalError
from tests.support import independent_epsilon


@pytest.mark.parametrize(
    ("noise", "epsilon", "places"),
    [(0.5, 475.9, 1), (0.7, 142.7, 1), (1, 56.5, 1), (10, 2.18, 2), (150, 0.11, 2)],
)
def test_the_five_epsilons_of_the_thesis(noise, epsilon, places):
    assert round(accounting.fixed_plan_epsilon(noise, 250 / 7777, 31_108, 1e-4), places) == epsilon


@given(st.floats(0.4, 200), st.floats(0.001, 0.99), st.sampled_from([1.5, 2, 3.25, 18, 64, 256]))
def test_renyi_divergence_agrees_with_opacus(noise, rate, order):
    theirs = compute_rdp(q=rate, noise_multiplier=noise, steps=1, orders=float(order))
    assert accounting.renyi_divergence(noise, rate, order) == pytest.approx(theirs, rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("epsilon", [0.01, 1, 30])
def test_gaussian_dp_is_exact(epsilon):
    assert 1 / accounting.gaussian_mu(epsilon, 1e-6) == pytest.approx(dp.get_sigma_gaussian(epsilon, 1e-6))


@pytest.mark.parametrize(("kind", "rate", "tight"), [("gaussian", 1.0, 0.99), ("renyi", 0.05, 0.85)])
def test_a_full_ledger_is_within_its_limit_and_near_it(kind, rate, tight):
    limit = Limit(epsilon=1, delta=1e-5, accounting=kind)
    ledger = Ledger(limit=limit)
    for share, sample_rate, steps in [(0.2, 1.0, 1), (0.3, 1.0, 4), (0.5, rate, 100)]:
        noise = limit.noise_for(share * limit.capacity, sample_rate, steps)
        ledger = ledger.charged(
            Charge(purpose="a", noise_multiplier=noise, sample_rate=sample_rate, steps=steps)
        )
    assert tight < independent_epsilon([c.model_dump() for c in ledger.charges], 1e-5) <= 1
    with pytest.raises(RefusalError, match=r"0\.0% of the budget is left"):
        ledger.charged(Charge(purpose="a", noise_multiplier=1000))


@given(
    st.floats(0.001, 1000),
    st.floats(1e-12, 0.01),
    st.sampled_from(["gaussian", "renyi"]),
    st.floats(0.001, 1),
)
def test_noise_bought_with_a_share_costs_that_share(epsilon, delta, kind, share):
    limit = Limit(epsilon=epsilon, delta=delta, accounting=kind)
    cost = share * limit.capacity
    assert 0.999 * cost < limit.cost(Charge(purpose="a", noise_multiplier=limit.noise_for(cost))) <= cost


def test_no_noise_is_only_for_a_hospital_with_no_limit():
    silent = Charge(purpose="a", noise_multiplier=0)
    assert Ledger(limit=Limit(epsilon=None, delta=1e-6)).charged(silent).spent == math.inf
    with pytest.raises(RefusalError):
        Ledger(limit=Limit(epsilon=1000, delta=1e-6)).charged(silent)
