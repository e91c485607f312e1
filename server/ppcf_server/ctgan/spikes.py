"""The shape inside a number's cells: round numbers, and single values at which patients pile up."""

from functools import cache

import numpy as np
from scipy.special import softmax

from ppcf_fed.data.schema import Number
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.encoding import Cells, Density
from ppcf_fed.models.tables import Axis
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.shrinkage import shrink
from ppcf_server.oracle import Measurement

ROUNDINGS = (1, 2, 5, 10)  # people write down multiples of these
GRID_STEPS = 20
RAREST_DIGIT = 0.002  # against an even spread
MOST_MULTIPLES = 1_500
STANDS_OUT = 0.1  # of the noise
LEAST_LEFT = 0.02  # of what the values beside a spike had before


def usual_spikes(spec: Number) -> Ints:
    """Values pile up at zero and at the ends of a range."""
    return np.unique(np.clip([0, -spec.first, spec.levels - 1], 0, spec.levels - 1))


def last_digit_axis(column: int, spec: Number) -> Axis:
    """Last digits, apart from those of the usual spikes and of blanks."""
    spikes = np.r_[usual_spikes(spec), spec.levels]
    starts = np.unique(np.r_[spikes, spikes[:-1] + 1])
    return Axis(column=column, starts=starts, groups=np.isin(starts, spikes).astype(int), by_last_digit=True)


def digit_weights(spec: Number, measured: Measurement) -> Floats:
    """The posterior mean weight of each last digit, if each value is rounded in one of a few ways."""
    patterns, log_prior = _digit_patterns()
    patterns, seen = np.roll(patterns, -spec.first % 10, axis=1), measured.shares[:10]
    total = np.clip(1 - measured.shares[10:].sum() / 2 + (seen.sum() - 1) / 2, measured.sigma, 1)
    # A narrow column favours some digits with no rounding, which should not pass for certainty.
    variance = measured.sigma**2 + (total / 100) ** 2
    posterior = softmax(log_prior - np.square(seen - total * patterns).sum(axis=1) / (2 * variance))
    return np.maximum(10 * posterior @ patterns, RAREST_DIGIT)


@cache
def _digit_patterns() -> tuple[Floats, Floats]:
    """The last digits' shares under each mixture of roundings on a grid, and its log prior."""
    grid = np.indices([GRID_STEPS + 1] * len(ROUNDINGS)).reshape(len(ROUNDINGS), -1).T
    mixtures = grid[grid.sum(axis=1) == GRID_STEPS] / GRID_STEPS
    digits = np.array([(np.arange(10) % step == 0) * step / 10 for step in ROUNDINGS])
    # Each set of roundings is as likely as any other, except that most columns are not rounded.
    used = (mixtures > 0) @ 2 ** np.arange(len(ROUNDINGS))
    return mixtures @ digits, np.log(np.where(used == 1, 30, 1) / np.bincount(used)[used])


def exact_axis(column: int, spec: Number, density: Density, most: int) -> Axis:
    """A group for each of the `most` likeliest values and for round ones. Group 0 holds all others."""
    widths = np.diff(density.edges)
    densest = np.argsort(-density.mass / widths, kind="stable")
    room = np.clip(most - (np.cumsum(widths[densest]) - widths[densest]), 0, widths[densest])
    likely = [np.arange(density.edges[i], density.edges[i] + n) for i, n in zip(densest, room, strict=True)]
    step = 10 ** max(0, int(np.ceil(np.log10(spec.levels / MOST_MULTIPLES))))
    codes = np.unique(np.concatenate([*likely, np.arange(-spec.first % step, spec.levels, step)]))
    starts = np.unique(np.r_[0, codes, codes + 1])
    own = np.isin(starts, codes)
    return Axis(column=column, starts=starts, groups=np.cumsum(own) * own)


def with_spikes(cells: Cells, measured: Measurement, rows: float) -> Density:
    """The density, reshaped inside each cell by a histogram along `exact_axis`."""
    (axis,), density = measured.axes, cells.density
    codes = axis.starts[axis.groups > 0]
    expected = density.below(codes + 1) - density.below(codes)
    # A cell of one value is known already, and would make the others seem as well foretold.
    unknown = np.diff(cells.edges)[cells.encode(codes)] > 1
    codes, expected = codes[unknown], expected[unknown]
    found, evidence = shrink(measured.shares[1:][unknown], expected, measured.sigma, rows)
    if evidence < tuning.SPIKE_EVIDENCE:
        return density
    apart = np.abs(found - expected) > STANDS_OUT * measured.sigma
    edges = np.unique(np.r_[density.edges, cells.edges, codes[apart], codes[apart] + 1])
    owners, rest, spikes = cells.encode(edges[:-1]), density.between(edges), np.zeros(len(edges) - 1)
    places = np.searchsorted(edges, codes[apart])
    spikes[places], rest[places] = found[apart], 0
    # The other values of a cell share what its own histograms leave them.
    left = np.maximum(cells.mass - np.bincount(owners, spikes), LEAST_LEFT * np.bincount(owners, rest))
    mass = spikes + rest * (left / (np.bincount(owners, rest) + 1e-12))[owners]
    return density.reweighted(edges, mass + 1e-12).reweighted(cells.edges, cells.mass)
