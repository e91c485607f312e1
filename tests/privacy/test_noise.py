import numpy as np
import pytest
from scipy import stats

from ppcf_fed.privacy import noise


def test_the_discrete_gaussian_has_its_exact_probabilities():
    draws = noise.discrete_gaussian(noise.secure_generator("a"), 16, 400_000)
    support = np.arange(-12, 13)
    expected = np.exp(-(support**2) / 32)
    seen = (draws[:, None] == support).sum(axis=0)
    assert stats.chisquare(seen, expected * seen.sum() / expected.sum()).pvalue > 0.001


@pytest.mark.parametrize("sigma", [1e3, 1e7, 1e12, 2.0**57])
def test_large_noise_is_gaussian_and_fills_its_low_bits(sigma):
    draws = noise.discrete_gaussian(noise.secure_generator("b"), sigma**2, 100_000)
    assert stats.kstest(draws / sigma, "norm").pvalue > 0.001
    assert stats.chisquare(np.bincount(draws % 64)).pvalue > 0.001


@pytest.mark.parametrize(("members", "colluding", "honest"), [(1, 0, 1), (5, 1, 4), (5, 9, 1)])
def test_the_shares_of_those_who_do_not_collude_add_up_to_the_noise(members, colluding, honest):
    share = noise.share_variance(3, 1000, members, colluding)
    assert honest * (share - noise.ROUNDING_VARIANCE) == pytest.approx(3000**2)


def test_the_geometric_has_its_exact_probabilities():
    draws = noise._geometric(noise.secure_generator("e"), 5, 100_000)
    seen, expected = np.bincount(draws)[:25], np.exp(-np.arange(25) / 5)
    assert stats.chisquare(seen, expected * seen.sum() / expected.sum()).pvalue > 0.001


def test_generators_differ_unless_asked_to_repeat():
    assert noise.secure_generator().random() != noise.secure_generator().random()
    assert noise.secure_generator("c").random() == noise.secure_generator("c").random()


def test_batches_are_poisson_samples():
    generator = noise.secure_generator("d")
    sizes = [len(noise.poisson_sample(generator, 1000, 0.1)) for _ in range(2000)]
    assert np.mean(sizes) == pytest.approx(100, rel=0.01)
    assert np.var(sizes) == pytest.approx(90, rel=0.1)
