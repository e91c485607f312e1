"""Tight correlations between numbers, from how far apart their normal scores lie in real rows.

For scores a and b, Var(a - b) = Var a + Var b - 2 Cov(a, b). Hospitals count the rows whose gap a - b lies
within ±h, and for a normal gap that share is 2Φ(h / sd) - 1. The noise in it is a share of 1 - r and not of
r, so the tighter a correlation, the better it is measured.
"""

import numpy as np
from scipy.special import ndtri

from ppcf_fed.data.schema import Codes, Number
from ppcf_fed.frozen import Floats
from ppcf_fed.models.encoding import Cells
from ppcf_fed.models.generator import Copula, Generator
from ppcf_fed.models.tables import Axis, Score, Table, count
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.shapes import normal_scores
from ppcf_server.oracle import MarginalOracle

PURPOSE = "correlations"
ROWS = 10_000
BANDS = 128  # of a number, each with its own normal score
POINTS, LEAST_SCORE = 1_000, -3.0  # for each unit of normal score, from this one up
BLANK = 10**6  # points
INSIDE = (0.2, 0.8)  # the quantiles of the synthetic gaps between which real ones are counted
PAIRS_PER_NUMBER = 2
STEPS = 3
LEAST_EIGENVALUE = 0.003


def train_copula(
    oracle: MarginalOracle, generator: Generator, share: float, random: np.random.Generator
) -> Generator:
    """The generator with a copula. If no numbers are strongly correlated, the share is left unspent."""
    specs, encoding = oracle.schema.specs, generator.encoding
    # Normal scores say little about a number that is mostly one value.
    numbers = {c: s for c, s in enumerate(specs) if isinstance(s, Number) and encoding[c].mass.max() < 0.5}
    if len(numbers) < 2:
        return generator
    # Every step draws with one seed, so that only the copula changes between them.
    seed = int(random.integers(2**32))
    rows = generator.sample(ROWS, np.random.default_rng(seed))
    axes = {(c, sign): _points(c, spec, encoding[c], sign) for c, spec in numbers.items() for sign in (1, -1)}
    pairs = _strong_pairs([axes[column, 1] for column in numbers], rows)
    if not pairs:
        return generator
    gaps = [_gap(axes[a, 1], axes[b, -sign], rows) for a, b, sign in pairs]
    tables: list[Table] = [(gap,) for gap in gaps]
    measured = oracle.measure(PURPOSE, tables, np.ones(len(tables)), share)
    low, inside, high, _ = np.array([m.shares for m in measured]).T
    half_widths = np.array([gap.cuts[1] - gap.cuts[0] for gap in gaps]) / (2 * POINTS)

    columns, places = np.unique(np.array(pairs)[:, :2], return_inverse=True)
    (first, second), signs = places.reshape(-1, 2).T, np.array(pairs)[:, 2]
    spreads = np.array([_spread_within(generator, column, numbers[column]) for column in columns])
    slopes = 2 * signs * spreads[first] * spreads[second]  # by which a gap's variance falls as r rises
    correlations = np.eye(len(columns))
    for step in range(STEPS):
        rows = generator.sample(ROWS, np.random.default_rng(seed)) if step else rows
        made = np.array(count(tables, rows)) / ROWS
        filled = np.maximum(made[:, :3].sum(axis=1), 1e-3)
        real, noise = (1 + (inside - low - high) / filled) / 2, measured[0].sigma * 3**0.5 / 2 / filled
        errors = (_variance(half_widths, real - noise) - _variance(half_widths, real + noise)) / 2
        errors = np.where(errors > 0, errors, np.inf)  # a share beyond all sense says nothing
        excess = _variance(half_widths, made[:, 1] / filled) - _variance(half_widths, real)
        # A Gauss-Newton step towards the mode of each correlation's posterior.
        now, prior_precision = correlations[first, second], tuning.CORRELATION_SPREAD**-2
        pull = slopes * excess / errors**2 - prior_precision * now
        moved = np.clip(now + pull / ((slopes / errors) ** 2 + prior_precision), -1, 1)
        correlations[first, second] = correlations[second, first] = moved
        correlations = valid_correlations(correlations)
        copula = Copula(columns=columns, correlations=correlations.copy())
        generator = generator.model_copy(update={"copula": copula})
    return generator


def valid_correlations(matrix: Floats) -> Floats:
    """A correlation matrix near this one, by raising its least eigenvalues (Rebonato and Jäckel 2000)."""
    values, vectors = np.linalg.eigh(matrix)
    covariance = (vectors * np.maximum(values, LEAST_EIGENVALUE)) @ vectors.T
    return np.asarray(covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance))))


def _points(column: int, spec: Number, cells: Cells, sign: int) -> Axis:
    """Points that rise, or fall, with the number's normal score."""
    cuts = cells.density.filled_quantile(np.arange(1, BANDS) / BANDS, spec.levels)
    starts = np.unique(np.r_[0, cuts, spec.levels])
    below = cells.density.below(starts)
    scores = ndtri(np.clip((below[1:] + below[:-1]) / 2 / below[-1], 0.002, 0.998))
    points = np.rint((sign * scores - LEAST_SCORE) * POINTS).astype(np.int64)
    return Axis(column=column, starts=starts, groups=np.r_[points, BLANK])


def _strong_pairs(axes: list[Axis], rows: Codes) -> list[tuple[int, int, int]]:
    """The columns of each pair that synthetic rows show to be strongly correlated, and the sign of that."""
    points = np.array([axis.place_rows(rows) for axis in axes])
    filled = (points < BLANK).astype(float)
    scores = filled * (
        points - (points * filled).sum(axis=1, keepdims=True) / (filled.sum(axis=1)[:, None] + 1)
    )
    covariance = scores @ scores.T / (filled @ filled.T + ROWS / 100)
    variances = np.diag(covariance) + 1
    correlations = np.triu(covariance / np.sqrt(np.outer(variances, variances)), 1)
    strongest = np.argsort(-np.abs(correlations), axis=None, kind="stable")[: PAIRS_PER_NUMBER * len(axes)]
    return [
        (axes[a].column, axes[b].column, int(np.sign(correlations[a, b])))
        for a, b in zip(*np.unravel_index(strongest, correlations.shape), strict=True)
        if abs(correlations[a, b]) > tuning.STRONG_CORRELATION
    ]


def _gap(first: Axis, second: Axis, rows: Codes) -> Score:
    """Bands of the two numbers' gap: low, inside, high, and with a blank."""
    points = first.place_rows(rows) + second.place_rows(rows)
    low, high = np.quantile(points[points < BLANK], INSIDE).astype(np.int64)
    return Score(axes=(first, second), cuts=np.array([low, high + 1, BLANK]))


def _spread_within(generator: Generator, column: int, spec: Number) -> float:
    """The standard deviation of a number's normal score within a component."""
    scores, chances = normal_scores(spec, generator.encoding[column]), generator.by_column[column]
    return float(np.sqrt(generator.weights @ (chances @ scores**2 - (chances @ scores) ** 2) + 1e-4))


def _variance(half_widths: Floats, inside: Floats) -> Floats:
    """Of normal gaps with these shares `inside` ± these half widths."""
    return np.asarray((half_widths / ndtri((1 + inside.clip(0.05, 0.995)) / 2)) ** 2)
