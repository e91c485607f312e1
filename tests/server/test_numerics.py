"""The synthesizer's numerical routines, each against a known answer."""

import numpy as np
import pytest
import torch

from ppcf_fed.data.schema import Number
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.tables import Axis, Tree, count
from ppcf_server.ctgan.copula import valid_correlations
from ppcf_server.ctgan.generator import information
from ppcf_server.ctgan.links import drawing_order, fit_links
from ppcf_server.ctgan.refinement import earnings
from ppcf_server.ctgan.shapes import normal_scores
from ppcf_server.ctgan.shrinkage import frequencies, shrink, signal_shares
from ppcf_server.ctgan.smoothing import smooth
from ppcf_server.ctgan.spikes import digit_weights, exact_axis, last_digit_axis, with_spikes
from ppcf_server.ctgan.survey import column_features
from ppcf_server.ctgan.trees import TreeGrower
from ppcf_server.ctgan.wide_loss import WideLoss
from ppcf_server.oracle import Measurement


@pytest.fixture
def random():
    return np.random.default_rng(0)


def measured(table, rows, sigma, random):
    shares = count([table], rows)[0] / len(rows)
    return Measurement(table, shares + random.normal(0, sigma, len(shares)), sigma)


def mixture(random, sizes, components=6):
    encoding = tuple(Cells(edges=np.arange(size + 1), density=Density.even(size)) for size in sizes)
    chances = np.hstack([random.dirichlet([2] * size, components) for size in sizes])
    return Generator(encoding=encoding, weights=random.dirichlet([5] * components), probabilities=chances)


def whole(column, size, **options):
    return Axis(column=column, starts=np.arange(size), groups=np.arange(size), **options)


def test_shrinking_keeps_empty_cells_empty_and_a_right_model_right(random):
    noise, even, sparse = random.normal(0, 0.004, 400), np.full(400, 1 / 400), np.eye(20).ravel() / 20
    found = shrink(sparse + noise, even, 0.004, 10_000)
    assert found.shares[sparse == 0].sum() < 0.13  # the noise above zero comes to 0.6
    assert found.shares[sparse > 0] == pytest.approx(0.05, abs=0.012)
    right = shrink(even + noise, even, 0.004, 10_000)
    assert np.abs(right.shares - even).sum() < 0.18 * np.abs(noise).sum()
    assert right.evidence < 1 < found.evidence


def test_noise_does_not_inflate_the_rare_codes_of_a_long_list(random):
    true = np.arange(1, 301) ** -1.5 / (np.arange(1, 301) ** -1.5).sum()
    seen = true + random.normal(0, 0.001, 300)
    found = frequencies(seen, 0.001)
    assert found.sum() == pytest.approx(1)
    assert found[:10] == pytest.approx(true[:10], abs=0.004)
    assert found[100:].sum() < 0.7 * seen[100:].clip(0).sum()


def test_signal_shares_tell_null_marginals_from_strong_ones(random):
    shares = signal_shares(random.chisquare(9, 200) * np.repeat([1, 50], [180, 20]), np.full(200, 9))
    assert np.median(shares[:180]) < 0.15
    assert shares[180:].min() > 0.8


@pytest.mark.parametrize(("step", "lowest"), [(1, 0), (2, 0), (5, 63), (10, -7)])
def test_rounding_is_found_whatever_the_range_starts_at(random, step, lowest):
    spec = Number(range=(lowest, 300), decimals=0)
    codes = spec.codes(np.rint(random.normal(180, 25, 20_000) / step) * step)
    weights = digit_weights(spec, measured((last_digit_axis(0, spec),), codes[:, None], 0.01, random))
    assert weights == pytest.approx(step * ((np.arange(10) + lowest) % step == 0), abs=0.1 * step)


def test_a_spike_inside_a_wide_cell_is_found(random):
    spec, codes = Number(range=(0, 9_999), decimals=0), random.integers(10_000, size=20_000)
    codes[:1_000] = 7_688
    cells = Cells(edges=np.array([0, 5_000, 10_000]), density=Density.even(10_000)).with_mass(
        np.array([0.475, 0.525])
    )
    histogram = measured((exact_axis(0, spec, cells.density, 10_000),), codes[:, None], 0.002, random)
    masses = with_spikes(cells, histogram, 20_000).between(np.arange(10_001))
    assert masses[7_688] == pytest.approx(0.05, abs=0.006)
    assert np.delete(masses, 7_688).max() < 0.006  # the largest noise is 0.008


def test_smoothing_brings_a_histogram_nearer_the_truth(random):
    spec, edges = Number(range=(0, 999), decimals=0), np.r_[0, np.arange(260, 741, 20), 1_000]
    codes, axis = spec.codes(random.normal(500, 100, 200_000))[:, None], Axis.cut_at(0, edges[:-1])
    true, noisy = (measured((axis,), codes, sigma, random) for sigma in (0, 0.01))
    cells = Cells(edges=edges, density=Density.even(1_000)).with_mass(noisy.shares.clip(0.002))
    errors = [np.abs(shares - true.shares).sum() for shares in (smooth(spec, cells, [noisy]), noisy.shares)]
    assert errors[0] < 0.7 * errors[1]


def test_a_numbers_scores_are_normal_and_its_features_centred_and_uncorrelated():
    spec = Number(range=(0, 98), decimals=0, missing=True)
    cells = Cells(edges=np.r_[np.arange(0, 100, 11), 100], density=Density.even(100))
    assert normal_scores(spec, cells)[[1, 4, 9]] == pytest.approx([-0.9674, 0, 0], abs=1e-4)
    features = column_features(spec, cells, cells.mass, 0.01, 8)
    covariance = (features.T * cells.mass) @ features
    assert cells.mass @ features == pytest.approx([0, 0, 0], abs=1e-9)
    assert covariance == pytest.approx(np.diag(covariance.diagonal()), abs=1e-9)


def test_the_wide_loss_and_its_gradient_are_those_of_the_chi_square(random):
    generator, merged = mixture(random, [3, 4, 2]), np.array([0, 1, 1, 2])
    a, b, c = (
        whole(0, 3, centred=True),
        Axis(column=1, starts=np.arange(4), groups=merged, centred=True),
        whole(2, 2),
    )
    tables = [(a,), (a, b), (c, b), (whole(1, 4), c), (a, b, c)]
    other = mixture(random, [3, 4, 2])
    measurements = [Measurement(table, other.table(table), 0.01) for table in tables]

    def chi_square(weights, probabilities):
        changed = Generator(encoding=generator.encoding, weights=weights, probabilities=probabilities)
        return sum(np.square((changed.table(m.table) - m.shares) / 0.01).sum() for m in measurements) / 2

    parts = [generator.weights, generator.probabilities]
    tensors = [torch.tensor(part[None], dtype=torch.float32, requires_grad=True) for part in parts]
    loss = WideLoss(generator.encoding, measurements)(*tensors)
    loss.backward()
    assert loss.item() == pytest.approx(chi_square(*parts), rel=1e-3)
    # A step that keeps each column's chances adding up to one.
    steps = [1e-6 * (other.weights - parts[0]), 1e-6 * (other.probabilities - parts[1])]
    rise = chi_square(*(part + step for part, step in zip(parts, steps, strict=True))) - chi_square(*parts)
    slope = sum((tensor.grad[0].numpy() * step).sum() for tensor, step in zip(tensors, steps, strict=True))
    assert slope == pytest.approx(rise, rel=1e-2)


def test_the_loss_of_a_tree_is_zero_at_the_generators_own_counts(random):
    generator = mixture(random, [3, 4, 2])
    splits = [Axis.cut_at(column, np.array([0, cut])) for column, cut in [(1, 1), (0, 2), (1, 3)]]
    table = (Tree(axes=splits, parents=np.array([0, 0, 1])), whole(2, 2))
    counted = measured(table, generator.sample(100_000, random), 0, random).shares
    tensors = [
        torch.tensor(part[None], dtype=torch.float32) for part in (generator.weights, generator.probabilities)
    ]
    right, wrong = (
        WideLoss(generator.encoding, [Measurement(table, s, 0.01)]) for s in (counted, counted[::-1])
    )
    assert right(*tensors) < 0.1 < 10 < wrong(*tensors)


def test_information_is_the_entropy_of_a_column_that_the_component_decides():
    probabilities = torch.tensor([[[1.0, 1e-9, 0.5, 0.5], [1e-9, 1.0, 0.5, 0.5]]])
    nats = information(torch.tensor([[0.5, 0.5]]), probabilities, probabilities.log())
    assert nats.item() == pytest.approx(np.log(2))


def test_a_tree_finds_a_rule_and_a_link_learns_it(random):
    generator = mixture(random, [2, 2, 2, 2], components=1)
    real = generator.sample(20_000, random)
    real[:, 3] = real[:, 0] & real[:, 2]
    grower = TreeGrower([whole(column, 2) for column in range(3)], real)
    tree, nats = grower.grow(np.eye(2)[real[:, 3]], [0, 1, 2], leaves=8, least_share=0.01)
    share = real[:, 3].mean()
    assert sorted(axis.column for axis in tree.axes) == [0, 2]
    assert nats == pytest.approx(-share * np.log(share) - (1 - share) * np.log(1 - share), rel=1e-3)

    chances = np.r_[generator.probabilities[0, :6], 1 - share, share][None]
    blind = Generator(encoding=generator.encoding, weights=np.ones(1), probabilities=chances)
    found, null = (
        measured(t, real, 0.002, random) for t in [(tree, whole(3, 2)), (whole(0, 2), whole(1, 2))]
    )
    earned = earnings([found, null], blind.sample(20_000, random), 20_000)
    assert earned[0] > 100 * earned[1]
    rows = fit_links(blind, [0, 1, 2, 3], [], [found], 20_000, random).generator.sample(20_000, random)
    assert (rows[:, 3] != rows[:, 0] & rows[:, 2]).mean() < 0.01


def test_the_column_that_others_foretell_is_drawn_last():
    a, b = np.indices((2, 2)).reshape(2, -1)
    chances = np.hstack([np.eye(3)[a + b], np.eye(2)[a], np.eye(2)[b], np.full((4, 2), 0.5)])
    encoding = tuple(Cells(edges=np.arange(size + 1), density=Density.even(size)) for size in (3, 2, 2, 2))
    generator = Generator(encoding=encoding, weights=np.full(4, 0.25), probabilities=chances)
    order = drawing_order(generator, [np.eye(size) for size in (3, 2, 2, 2)], first=[3])
    assert (order[0], order[-1]) == (3, 0)


def test_correlations_that_contradict_each_other_are_made_valid():
    valid = valid_correlations(np.array([[1, 0.9, 0], [0.9, 1, 0.9], [0, 0.9, 1]]))
    assert np.linalg.eigvalsh(valid).min() > 0
    assert valid.diagonal() == pytest.approx(1)
    assert valid[0, 1] == pytest.approx(0.73, abs=0.02)
    assert valid_correlations(valid * 0.5 + np.eye(3) / 2) == pytest.approx(valid * 0.5 + np.eye(3) / 2)
