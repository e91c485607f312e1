"""The private encoding: histograms that zoom in on where the values are.

Each round cuts a number's range at the quantiles of the last round's estimate. A skewed column gets
narrow cells where it is dense, and a spike ends up in a cell of its own. A last round counts single values
and long lists of categories.
"""

import numpy as np

from ppcf_fed.data.outcomes import TimeToEvent
from ppcf_fed.data.schema import Category, Column, Number, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.encoding import Cells, Density, Encoding
from ppcf_fed.models.tables import Axis, Table
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.plan import signal_to_noise
from ppcf_server.ctgan.shrinkage import frequencies
from ppcf_server.ctgan.smoothing import smooth
from ppcf_server.ctgan.spikes import digit_weights, exact_axis, last_digit_axis, usual_spikes, with_spikes
from ppcf_server.oracle import MarginalOracle, Measurement

PURPOSE = "column histograms"
PUBLIC_BINS = 16
LEAST_PART = 0.01  # of the share, for a round that is held at all
MOST_VALUES = 40_000  # that the last round counts one by one, about
BINS = (6, 32)  # the fewest and the most


def encode(oracle: MarginalOracle, schema: Schema, share: float) -> tuple[Encoding, list[Measurement]]:
    """Each column's cells, and an estimate of its histogram over them."""
    specs = schema.specs
    numbers = {c: spec for c, spec in enumerate(specs) if isinstance(spec, Number) and not spec.listed}
    importance, fine_share = _last_round(oracle, schema, numbers, share)
    wide = list(importance)
    densities, histograms = _zoom_in(oracle, schema, numbers, share - fine_share)
    encoding = []
    for column, (density, rounds) in enumerate(zip(densities, histograms, strict=True)):
        cells = Cells(edges=np.r_[rounds[-1].axes[0].starts, density.edges[-1]], density=density)
        encoding.append(
            cells.with_mass(smooth(numbers[column], cells, rounds)) if column in numbers else cells
        )

    if fine_share:
        most = MOST_VALUES // max(1, sum(specs[c].levels > MOST_VALUES // len(wide) for c in wide))
        tables: list[Table] = [
            (exact_axis(c, numbers[c], encoding[c].density, most),)
            if c in numbers
            else histograms[c][0].table
            for c in wide
        ]
        counted = oracle.measure(PURPOSE, tables, np.array(list(importance.values())), fine_share)
        for column, measured in zip(wide, counted, strict=True):
            if column in numbers:
                density = with_spikes(encoding[column], measured, oracle.rows)
                edges = _edges(specs[column], density, histograms[column][-1].sigma, first=False)
                encoding[column] = Cells(edges=edges, density=density)
            else:
                histograms[column].append(measured)

    if schema.time and isinstance(outcome := schema.outcome, TimeToEvent):
        # Within a cell, events and censoring share one density, so a survival curve needs narrow ones.
        cuts = np.rint(np.linspace(0, 1, tuning.TIME_CUTS) ** 1.5 * (outcome.last + 1)).astype(np.int64)
        cells = encoding[outcome.time]
        encoding[outcome.time] = Cells(edges=np.union1d(cells.edges, np.r_[1, cuts]), density=cells.density)

    summaries = []
    for column, rounds in enumerate(histograms):
        cells, weights = encoding[column], np.array([histogram.sigma**-2 for histogram in rounds])
        sigma = float(weights.sum() ** -0.5)
        if column not in numbers:
            seen = np.average([histogram.shares for histogram in rounds], axis=0, weights=weights)
            encoding[column] = cells = cells.with_mass(frequencies(seen, sigma))
        summaries.append(Measurement((Axis.cut_at(column, cells.edges[:-1]),), cells.mass, sigma))
    return tuple(encoding), summaries


def _last_round(
    oracle: MarginalOracle, schema: Schema, numbers: dict[int, Number], share: float
) -> tuple[dict[int, float], float]:
    """The importance of each column whose values are counted one by one, and that round's share.

    Spikes show only among many patients. A very long list is worth counting again among any number.
    """
    part = tuning.at(signal_to_noise(oracle.rows, oracle.whole_noise), tuning.EXACT_VALUES)
    least = tuning.LONG_LIST if part else tuning.VERY_LONG_LIST
    lists = {
        c: spec.levels for c, spec in enumerate(schema.specs) if c not in numbers and spec.levels > least
    }
    importance = {column: (levels / 32) ** 0.7 for column, levels in lists.items()}
    very_long = sum(importance[column] for column, levels in lists.items() if levels > tuning.VERY_LONG_LIST)
    for_lists = tuning.MOST_FOR_LISTS * very_long / (very_long + len(schema.specs) / 2)
    if part:
        weight = min(1.0, part / max(for_lists, 1e-9))
        importance |= {column: weight for column, spec in numbers.items() if spec.levels > BINS[1] // 2}
    whole = max(part, for_lists, LEAST_PART) if importance else 0.0
    return importance, share * whole


def _zoom_in(
    oracle: MarginalOracle, schema: Schema, numbers: dict[int, Number], share: float
) -> tuple[list[Density], list[list[Measurement]]]:
    """By column, a rough density and the histograms behind it: three for a number, and one for a category."""
    specs = schema.specs
    densities = [Density.even(spec.levels + spec.missing) for spec in specs]
    histograms: list[list[Measurement]] = [[] for _ in specs]
    rounded = [c for c, spec in numbers.items() if spec.levels > 20]
    for round_, part in enumerate(tuning.ZOOM_ROUNDS if numbers else (1.0,)):
        columns = list(numbers if round_ else range(len(specs)))
        sigma = oracle.sigma(share * part, len(columns))
        edges = [_edges(specs[c], densities[c], sigma, first=not round_) for c in columns]
        tables: list[Table] = [(Axis.cut_at(c, cuts[:-1]),) for c, cuts in zip(columns, edges, strict=True)]
        importance = [tuning.NUMBER_IMPORTANCE if c in numbers else 1.0 for c in columns]
        if schema.time and (time := schema.names.index(schema.time)) in columns:
            importance[columns.index(time)] *= tuning.TIME_IMPORTANCE
        if not round_:
            tables += [(last_digit_axis(c, numbers[c]),) for c in rounded]
            importance += [tuning.DIGITS] * len(rounded)
        measured = oracle.measure(PURPOSE, tables, np.array(importance), share * part)
        for column, digits in zip(rounded, measured[len(columns) :], strict=False):
            weights = digit_weights(numbers[column], digits)
            densities[column] = Density(edges=densities[column].edges, mass=np.ones(1), digits=weights)
        for column, cuts, histogram in zip(columns, edges, measured, strict=False):
            histograms[column].append(histogram)
            if round_:
                mass = _blend(histogram, densities[column].between(cuts), trust=round_ * 1.5)
            elif column in numbers:
                mass = _first_mass(histogram, specs[column], cuts)
            else:
                continue
            densities[column] = densities[column].reweighted(cuts, mass)
    return densities, histograms


def encode_publicly(
    oracle: MarginalOracle, schema: Schema, share: float
) -> tuple[Encoding, list[Measurement]]:
    """Cells of equal width, which cost nothing. Any share of the budget goes to counting the outcomes."""
    encoding = equal_width(schema, PUBLIC_BINS)
    column = [*schema.outcome_columns, 0][0]
    outcomes = (Axis.cut_at(column, encoding[column].edges[:-1]),)
    return encoding, oracle.measure(PURPOSE, [outcomes], np.ones(1), share) if share else []


def equal_width(schema: Schema, bins: int) -> Encoding:
    encoding = []
    for spec in schema.specs:
        cuts = np.linspace(0, spec.levels, 1 + (spec.levels if isinstance(spec, Category) else bins))
        edges = np.unique(np.r_[np.rint(cuts).astype(np.int64), spec.levels + spec.missing])
        encoding.append(Cells(edges=edges, density=Density.even(edges[-1])))
    return tuple(encoding)


def _edges(spec: Column, density: Density, sigma: float, *, first: bool) -> Ints:
    """Where to cut a column, if each bin's share will have this much noise."""
    size, bins = spec.levels + spec.missing, int(np.clip(1 / (tuning.SIGMAS_PER_BIN * sigma), *BINS))
    if isinstance(spec, Category) or spec.listed or spec.levels <= bins // 2:
        return np.arange(size + 1)
    if first:
        spikes = usual_spikes(spec)
        inner = np.linspace(0, spec.levels, bins + 1).astype(np.int64)
    else:
        cuts = density.filled_quantile(np.arange(0.5, 4 * bins) / (4 * bins), spec.levels)
        spikes = np.unique(cuts[density.below(cuts + 1) - density.below(cuts) > 0.7 / bins])
        # A spike takes one bin however large it is, and leaves the rest to the values around it.
        pieces = np.unique(np.r_[0, spikes, spikes + 1, spec.levels, size])
        mass = np.where(np.isin(pieces[:-1], np.r_[spikes, spec.levels]), 0, density.between(pieces))
        steps = int(np.clip(mass.sum() / (tuning.SIGMAS_PER_BIN * sigma), 2, bins))
        steps = max(2, round(bins * mass.sum()), min(steps, bins // 3))
        # The tails get extra cuts, because noise in the first round can leave false mass far out.
        shares = np.r_[0.25, np.arange(1, steps), steps - 0.25] / steps
        inner = density.reweighted(pieces, mass + 1e-12).quantile(shares)
    return np.unique(np.clip(np.r_[0, inner, spikes, spikes + 1, spec.levels, size], 0, size))


def _first_mass(histogram: Measurement, spec: Column, edges: Ints) -> Floats:
    """Most bins of a generous range are empty, and must not keep the noise that fell into them."""
    shares, sigma = histogram.shares, histogram.sigma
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
