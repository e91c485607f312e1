import math

import dp_accounting as dp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opacus.accountants.analysis.rdp import compute_rdp

from ppcf_fed.data.schema import DraftCost
from ppcf_fed.privacy import accounting
from ppcf_fed.privacy.ledger import Charge, Ledger, Limit, RefusalError, combined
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


@pytest.mark.parametrize(("mu", "delta"), [(0.05, 1e-9), (1, 1e-5), (8, 1e-3)])
def test_the_gaussian_curve_agrees_with_googles_both_ways(mu, delta):
    epsilon = dp.get_epsilon_gaussian(1 / mu, delta)
    assert accounting.gaussian_epsilon(mu, delta) == pytest.approx(epsilon)
    assert accounting.gaussian_delta(mu, epsilon) == pytest.approx(delta)


@pytest.mark.parametrize("order", [1.5, 8, 200])
def test_the_conversion_from_renyi_dp_agrees_with_googles(order):
    theirs, _ = dp.rdp.compute_epsilon([order], [0.3], 1e-6)
    assert 0.3 + accounting.renyi_overhead(order, 1e-6) == pytest.approx(theirs)


@pytest.mark.parametrize("epsilon", [0.1, 1, 10])
def test_no_other_order_does_better_than_the_best(epsilon):
    order = accounting.best_order(epsilon, 1e-6)
    noise = math.sqrt(order / 2 / (epsilon - accounting.renyi_overhead(order, 1e-6)))
    assert accounting.fixed_plan_epsilon(noise, 1, 1, 1e-6) == pytest.approx(epsilon)


def test_combined_drafts_cost_what_they_do_one_after_another():
    drafts = [DraftCost(noise_multiplier=noise, delta=1e-8) for noise in (7, 9, 20)]
    apart = [Charge(purpose="a", noise_multiplier=draft.noise_multiplier).model_dump() for draft in drafts]
    together = combined(drafts)
    epsilon = accounting.gaussian_epsilon(1 / together.noise_multiplier, 1e-6)
    assert epsilon == pytest.approx(independent_epsilon(apart, 1e-6), rel=1e-3)
    assert together.delta == pytest.approx(3e-8)


def test_a_patient_at_three_hospitals_costs_what_the_published_charge_does():
    charge = Charge(purpose="a", noise_multiplier=30, sample_rate=0.1, steps=4)
    one, three = (Limit(epsilon=1, delta=1e-6, accounting="renyi", hospitals_per_patient=m) for m in (1, 3))
    assert three.cost(charge) == one.cost(charge.for_group(3)) == pytest.approx(4 * one.order / (2 * 10**2))


def test_no_noise_is_only_for_a_hospital_with_no_limit():
    silent = Charge(purpose="a", noise_multiplier=0)
    assert Ledger(limit=Limit(epsilon=None, delta=1e-6)).charged(silent).spent == math.inf
    with pytest.raises(RefusalError):
        Ledger(limit=Limit(epsilon=1000, delta=1e-6)).charged(silent)
