"""Populations that a release could have come from.

A generator leaves out what it did not measure, and shrinks what the noise hid. Reruns on its own rows would
lose little more, and so look exact. Each population therefore gets back some of what may have been shrunk,
and random dependence of the size that could have been missed. What a rerun fails to find is its error.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ppcf_fed.data.schema import Category, Codes, Column
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.release.model import Manifest, Release

# Sizes are standard deviations of correlations. All were chosen on the tables of benchmarks.intervals.
LEAST_PAIR, MOST_PAIR, TRIPLE = 0.012, 0.07, 0.04
# What noise hides of a pair, and of a pair's bearing on the outcome. The unit is the noise in a share when
# all pairs of columns split the whole budget.
PAIR_NOISES, TRIPLE_NOISES = 4.5, 10.0
REGAINED = 0.8  # of a slope that is much smaller than its noise, by each of its two columns
MOST_EFFECT = 0.4  # of a rare category, in standard deviations of the column that it moves
MOST_VARIANCE = 0.15  # that any one kind of term adds to a column's scores, lest a wide table lose its shape
BEND = 0.5  # of a number's effect, against its slope
FURTHEST = 4.0  # that a score lies from the mean, in standard deviations
PRODUCTS = 4  # whose sum stands for all of a column's triples


@dataclass(frozen=True)
class Hidden:
    """The size of the dependence that a release may have lost."""

    noise: float  # in the correlation of two evenly split columns
    least_pair: float
    outcome_triple: float

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        assert manifest.procedure and manifest.patients
        settings, columns = manifest.procedure.synthesizer, len(manifest.table_schema.columns)
        unit = manifest.procedure.noise * math.sqrt(math.comb(columns, 2)) / manifest.patients
        if settings["kind"] != "dp-ctgan" or settings["discriminators"] == "deep":
            return cls(PAIR_NOISES * unit, MOST_PAIR, TRIPLE)  # nothing says that it counted any pair
        return cls(PAIR_NOISES * unit, LEAST_PAIR, min(math.hypot(LEAST_PAIR, TRIPLE_NOISES * unit), TRIPLE))

    def effect(self, shares: Floats) -> Floats:
        """That of belonging to a group. The noise in a count is the same for all, so small ones hide more."""
        most = np.minimum(MOST_PAIR / np.sqrt(2 * shares), MOST_EFFECT)
        return np.minimum(np.hypot(self.least_pair, self.noise / (2 * shares)), most)


def perturbed(release: Release, codes: Codes, random: np.random.Generator) -> Codes:
    """These rows with more dependence. A row that would break a rule stays as it was.

    Each column's normal scores move by a function of the other columns, and its values are dealt out again
    in the new order, which keeps its marginal (Iman and Conover 1982).
    """
    schema, rules, hidden = release.manifest.table_schema, release.rules, Hidden.of(release.manifest)
    free = np.array([column for column in range(len(schema.specs)) if column not in rules.follows])
    columns = [_Ranked(schema.specs[column], codes[:, column], random) for column in free]
    scores = np.column_stack([column.scores for column in columns])
    effects = np.column_stack([column.effect(hidden, random) for column in columns])
    slopes, unexplained = _regressions(scores)
    evenness = np.maximum(np.abs(scores).mean(axis=0), 1 / FURTHEST)  # 1 for halves, less for a rare trait
    noises = hidden.noise / np.outer(evenness, evenness)
    regained = REGAINED * slopes * noises**2 / (noises**2 + slopes**2 + 1e-12)
    is_outcome, moved = np.isin(free, schema.outcome_columns[:1]), codes.copy()
    for place, column in enumerate(free):
        others = (free != column).astype(float)
        # Both columns of a pair move, and all three of a triple, so each takes its part of the variance.
        pairs = effects @ (others * random.choice([-1, 1], len(free))) / math.sqrt(2)
        predictors = others * ~is_outcome / math.sqrt(3)
        if is_outcome[place]:
            triples = hidden.outcome_triple * _products(scores, predictors, random)
        else:
            with_outcome = (scores @ is_outcome) * (scores @ random.normal(0, predictors))
            triples = TRIPLE * _products(scores, predictors, random) + hidden.outcome_triple * with_outcome
        # A column that others all but settle has little room to move.
        shift = _limited(scores @ regained[place]) + _limited(pairs / evenness[place]) + _limited(triples)
        moved[:, column] = columns[place].dealt(shift * math.sqrt(unexplained[place]), random)
    moved = rules.derive(moved, since=codes)
    return np.where(rules.kept(moved)[:, None], moved, codes)


class _Ranked:
    """A column with its values in an order: a number's own, or a random one of the categories."""

    def __init__(self, spec: Column, codes: Ints, random: np.random.Generator) -> None:
        self._codes, self._is_category = codes, isinstance(spec, Category)
        keys = random.permutation(spec.levels + 1)[codes] if self._is_category else codes
        _, self._places, counts = np.unique(keys, return_inverse=True, return_counts=True)
        self._shares = counts / len(codes)
        # A number's blanks have no place in its order, so they stay where they are.
        self._ordered = self._is_category | (codes != spec.levels)
        self._ranks = (np.cumsum(self._shares) - self._shares / 2)[self._places] / max(
            self._ordered.mean(), 1e-9
        )
        self.scores = _standard(ndtri(np.where(self._ordered, self._ranks, 0.5)))

    def effect(self, hidden: Hidden, random: np.random.Generator) -> Floats:
        """A random function of the column. That of a number is mostly a slope."""
        of_groups = random.normal(0, hidden.effect(self._shares))[self._places]
        if self._is_category:
            return of_groups - of_groups.mean()
        bend = _standard(np.cos(2 * np.pi * self._ranks))
        # Where one value holds most rows, only the others tell of the slope.
        size = hidden.effect(np.minimum(0.5, 1 - self._shares.max(keepdims=True) + 1e-9))
        curve = size * np.abs(self.scores).mean() / 0.8 * (self.scores + BEND * random.normal() * bend)
        return np.where(self._ordered, curve, of_groups)

    def dealt(self, shift: Floats, random: np.random.Generator) -> Ints:
        """The same values, in the order of their normal scores plus `shift`. Ties are broken at random."""
        rows = np.flatnonzero(self._ordered)
        rows = rows[np.argsort(self._places[rows] + random.random(len(rows)))]
        scores = ndtri((np.arange(len(rows)) + 0.5) / len(rows)) + shift[rows]
        dealt = self._codes.copy()
        dealt[rows[np.argsort(scores)]] = self._codes[rows]
        return dealt


def _standard(values: Floats) -> Floats:
    return np.clip((values - values.mean()) / max(values.std(), 1e-9), -FURTHEST, FURTHEST)


def _limited(shift: Floats) -> Floats:
    return shift / math.sqrt(max(1, shift.var() / MOST_VARIANCE))


def _regressions(scores: Floats) -> tuple[Floats, Floats]:
    """In row j, column j's slopes on the others; and the variance that they leave.

    With P the inverse of the covariance, these are -P[j, k] / P[j, j] and 1 / P[j, j] (Lauritzen 1996, 5.1).
    """
    identity = np.eye(scores.shape[1])
    precision = np.linalg.inv(scores.T @ scores / len(scores) + 0.01 * identity)
    return identity - precision / np.diag(precision)[:, None], 1 / np.diag(precision)


def _products(scores: Floats, sizes: Floats, random: np.random.Generator) -> Floats:
    """A random sum over all pairs of columns of their products. A few products of sums take far less time."""
    left, right = random.normal(size=(2, PRODUCTS, len(sizes)))
    left, right = (left * sizes).T, (right * (sizes > 0)).T
    squares = np.square(scores) @ (left * right).sum(axis=1)
    return (((scores @ left) * (scores @ right)).sum(axis=1) - squares) / math.sqrt(2 * PRODUCTS)
