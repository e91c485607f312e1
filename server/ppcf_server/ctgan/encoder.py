"""The private encoding: histograms that zoom in on where the values are.

Each round cuts a number's range at the quantiles of the last round's estimate. A skewed column gets
narrow cells where it is dense, and a spike ends up in a cell of its own.
"""

import numpy as np

from ppcf_fed.data.schema import Category, Column, Number, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.encoding import Cells, Density, Encoding
from ppcf_fed.models.tables import Axis, Table
from ppcf_server.ctgan.smoothing import smooth
from ppcf_server.oracle import MarginalOracle, Measurement

PURPOSE = "column histograms"
ROUND_SHARES = (0.4, 0.25, 0.35)
PUBLIC_BINS = 16
BINS = (6, 32)  # the fewest and the most
SIGMAS_PER_BIN = 3.0
NUMBER_IMPORTANCE = 2.0  # against a category's; the wide tables will count those again


def encode(oracle: MarginalOracle, schema: Schema, share: float) -> tuple[Encoding, list[Measurement]]:
    """Each column's cells, and a noisy histogram over them."""
    specs = schema.specs
    numbers = [index for index, spec in enumerate(specs) if isinstance(spec, Number)]
    densities = [Density.even(spec.levels + spec.missing) for spec in specs]
    histograms: list[list[Measurement]] = [[] for _ in specs]
    for round_, part in enumerate(ROUND_SHARES if numbers else (1.0,)):
        columns = numbers if round_ else list(range(len(specs)))
        sigma = oracle.sigma(share * part, len(columns))
        bins = int(np.clip(1 / (SIGMAS_PER_BIN * sigma), *BINS))
        edges = [_edges(specs[c], densities[c], bins, first=not round_) for c in columns]
        tables: list[Table] = [(Axis.cut_at(c, cuts[:-1]),) for c, cuts in zip(columns, edges, strict=True)]
        importance = [NUMBER_IMPORTANCE if c in numbers else 1.0 for c in columns]
        if not round_:
            tables += [(_last_digit_axis(c, specs[c]),) for c in numbers]
            importance += [0.5] * len(numbers)
        measured = oracle.measure(PURPOSE, tables, np.array(importance), share * part)
        for column, digits in zip(numbers, measured[len(columns) :], strict=False):
            densities[column] = _with_digits(specs[column], digits)
        for column, cuts, histogram in zip(columns, edges, measured, strict=False):
            if round_:
                mass = _blend(histogram, densities[column].between(cuts), trust=round_ * 1.5)
            else:
                mass = _first_mass(histogram, specs[column], cuts)
            densities[column] = densities[column].reweighted(cuts, mass)
            histograms[column].append(histogram)
    encoding, summaries = [], []
    for spec, density, rounds in zip(specs, densities, histograms, strict=True):
        last = rounds[-1]
        cells = Cells(edges=np.r_[last.table[0].starts, density.edges[-1]], density=density)
        if isinstance(spec, Number):
            cells = cells.with_mass(smooth(spec, cells, rounds))
            last = Measurement(last.table, cells.mass, sum(r.sigma**-2 for r in rounds) ** -0.5)
        encoding.append(cells)
        summaries.append(last)
    return tuple(encoding), summaries


def encode_publicly(
    oracle: MarginalOracle, schema: Schema, share: float
) -> tuple[Encoding, list[Measurement]]:
    """Cells of equal width, which cost nothing. Any share of the budget goes to counting the outcomes."""
    encoding = equal_width(schema, PUBLIC_BINS)
    outcomes = (Axis.cut_at(schema.target_index, encoding[schema.target_index].edges[:-1]),)
    return encoding, oracle.measure(PURPOSE, [outcomes], np.ones(1), share) if share else []


def equal_width(schema: Schema, bins: int) -> Encoding:
    encoding = []
    for spec in schema.specs:
        cuts = np.linspace(0, spec.levels, 1 + (spec.levels if isinstance(spec, Category) else bins))
        edges = np.unique(np.r_[np.rint(cuts).astype(np.int64), spec.levels + spec.missing])
        encoding.append(Cells(edges=edges, density=Density.even(edges[-1])))
    return tuple(encoding)


def _edges(spec: Column, density: Density, bins: int, *, first: bool) -> Ints:
    size = spec.levels + spec.missing
    if isinstance(spec, Category) or spec.levels <= bins // 2:
        return np.arange(size + 1)
    if first:
        spikes = _usual_spikes(spec)
        inner = np.r_[np.linspace(0, spec.levels, bins + 1).astype(np.int64), spikes, spikes + 1]
    else:
        filled = density.below(np.array([spec.levels]))[0]
        steps = max(2, round(bins * filled))
        # The tails get extra cuts, because noise in the first round can leave false mass far out.
        shares = np.r_[0.25, np.arange(1, steps), steps - 0.25] / steps
        cuts = density.quantile(shares * filled)
        spikes = cuts[density.below(cuts + 1) - density.below(cuts) > 0.7 / bins]
        inner = np.r_[cuts, spikes + 1]
    return np.unique(np.clip(np.r_[0, inner, spec.levels, size], 0, size))


def _usual_spikes(spec: Number) -> Ints:
    """Values pile up at zero and at the ends of a range."""
    return np.unique(np.clip([0, -spec.first, spec.levels - 1], 0, spec.levels - 1))


def _last_digit_axis(column: int, spec: Column) -> Axis:
    """Last digits, apart from those of the usual spikes and of blanks."""
    assert isinstance(spec, Number)
    spikes = np.r_[_usual_spikes(spec), spec.levels]
    starts = np.unique(np.r_[spikes, spikes[:-1] + 1])
    return Axis(column=column, starts=starts, groups=np.isin(starts, spikes).astype(int), by_last_digit=True)


def _with_digits(spec: Column, measured: Measurement) -> Density:
    seen = measured.shares[:10]
    even = max(seen.mean(), measured.sigma)
    # James-Stein shrinkage, with room to spare: most columns favour no digit.
    kept = max(0.0, 1 - 18 * measured.sigma**2 / max(10 * seen.var(), 1e-12)) if spec.levels > 20 else 0.0
    digits = np.maximum(1 + kept * (seen - seen.mean()) / even, 0.01)
    return Density.even(spec.levels + spec.missing).model_copy(update={"digits": digits})


def _first_mass(histogram: Measurement, spec: Column, edges: Ints) -> Floats:
    """Most bins of a generous range are empty, and must not keep the noise that fell into them."""
    shares, sigma = histogram.shares, histogram.sigma
    if isinstance(spec, Category):
        return _blend(histogram, np.full(len(shares), 1 / len(shares)), trust=0.1)
    widths = np.diff(edges)
    clear = np.where(shares > min(2.5 * sigma, 0.99 * shares.max()), np.maximum(shares, 1e-9), 0)
    blank, spike = edges[:-1] == spec.levels, widths < widths.max() / 2
    distance = np.abs(np.subtract.outer(*[np.arange(len(shares))] * 2))
    # A faint bin is expected to hold little, and less the further it lies from a clear one.
    sources = np.minimum(clear, 4 * sigma) * np.select([blank, spike], [0, 0.3], 1)
    spill = np.where(blank, sigma, (sources * 0.3**distance).max(axis=1) * widths / widths.max())
    faint = _blend(histogram, spill + 1e-3 * sigma * widths / widths.max(), trust=1.0, normalise=False)
    mass = np.where(clear > 0, clear, faint)
    return np.asarray(mass / mass.sum())


def _blend(histogram: Measurement, expected: Floats, trust: float, *, normalise: bool = True) -> Floats:
    """The likeliest log-mass under Gaussian noise and a gamma prior of shape `trust` around `expected`."""
    variance = histogram.sigma**2
    pulled = histogram.shares - variance * trust / np.maximum(expected, 1e-6 * histogram.sigma)
    root = np.sqrt(pulled**2 + 4 * trust * variance)
    mass = np.where(pulled > 0, (pulled + root) / 2, 2 * trust * variance / (root + np.abs(pulled)))
    return np.asarray(mass / mass.sum() if normalise else mass)
