"""The trained generator, which draws rows with NumPy alone.

A row comes from one component k of a mixture: the output of the generator's network at one latent code and
outcome. Its columns are then drawn in turn,

    p(x_j | k, earlier columns) ∝ q_kj(x_j) · ∏_c ψ_c(group of the earlier columns in context c, x_j),

where q is the component's own distribution and ψ are the factors of the column's `Link`, if it has one. The
uniform draws behind strongly correlated numbers are tied together by a Gaussian `Copula`.
"""

from collections.abc import Mapping
from functools import cache, cached_property
from statistics import NormalDist

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats, Frozen, Ints, added
from ppcf_fed.models.encoding import Encoding, offsets
from ppcf_fed.models.tables import Axis, Tree

Condition = int | tuple[int, int]  # a code, or the first and last of a range of codes

PROPOSED_ROWS = (4_096, 50_000)  # at once, for conditions that are met by rejection: the fewest and the most
LEAST_ACCEPTED = 0.02  # of the proposed rows
UNDERWEIGHTED = 0.005  # the share of the weight that may lie in rows that are kept too seldom


class Link(Frozen):
    """How a column's cells depend on columns that are drawn before it, beyond what the component says."""

    column: int
    contexts: tuple[Axis | Tree, ...]
    factors: Floats  # all contexts' groups, end to end, by the column's cells

    def tilt(self, chances: Floats, codes: Codes) -> Floats:
        """Each row's `chances` of the cells, times the factors of its groups, adding up to one again."""
        start, tilted = 0, chances.copy()
        for context in self.contexts:
            tilted *= self.factors.take(start + context.place_rows(codes), axis=0)
            start += context.size
        return np.asarray(tilted / (tilted @ np.ones(tilted.shape[1]))[:, None])


class Copula(Frozen):
    """The correlations, within a component, between the normal scores of these columns' draws."""

    columns: Ints
    correlations: Floats


class Generator(Frozen):
    """A mixture over the columns' cells, with the links and the copula that tighten it."""

    encoding: Encoding
    weights: Floats  # one for each component
    probabilities: Floats  # components by all columns' cells
    members: int = added(1)  # the components come in so many equal runs, each a whole generator by itself
    links: tuple[Link, ...] = added(())  # drawn in this order, after the columns that have none
    copula: Copula | None = added(None)
    ranges: dict[int, tuple[int, int]] = added({})  # by column, the codes that `given` holds rows to

    @property
    def is_mixture(self) -> bool:
        """Whether the columns are independent within a component."""
        return not self.links and self.copula is None

    @cached_property
    def by_column(self) -> list[Floats]:
        """For each column, components by cells."""
        return np.split(self.probabilities, offsets(self.encoding)[1:-1], axis=1)

    @cached_property
    def _log_lifts(self) -> list[Floats]:
        """By column, cell and component: how much likelier the first member's component makes the cell."""
        weights = self._first_weights
        floored = (np.maximum(chances[: len(weights)], 1e-30) for chances in self.by_column)
        return [np.log(chances / (weights @ chances)).T.copy() for chances in floored]

    @cached_property
    def _first_weights(self) -> Floats:
        return self.members * self.weights[: len(self.weights) // self.members]

    def given(self, conditions: Mapping[int, Condition]) -> "Generator":
        """The generator of rows that have these codes, or lie in these ranges of codes, by column."""
        ranges = {
            column: wanted if isinstance(wanted, tuple) else (wanted, wanted)
            for column, wanted in conditions.items()
        }
        return self.model_copy(update={"ranges": self.ranges | ranges})

    def sample(self, count: int, generator: np.random.Generator) -> Codes:
        """Rows of codes. Conditions are met exactly in a mixture, and otherwise by rejection sampling."""
        if self.is_mixture or not self.ranges:
            return self.draw(count, generator)[1]
        batches, missing = list[Codes](), count
        while missing > 0 or not batches:
            _, rows, weights = self._propose(int(np.clip(4 * missing, *PROPOSED_ROWS)), generator)
            bound = np.quantile(weights, 1 - UNDERWEIGHTED, weights=weights, method="inverted_cdf")
            bound = min(bound, weights.mean() / LEAST_ACCEPTED)
            batches.append(rows[generator.random(len(rows)) * bound < weights])
            missing -= len(batches[-1])
        return np.concatenate(batches)[:count]

    def draw(self, count: int, generator: np.random.Generator) -> tuple[Ints, Codes]:
        """The component of each row, and the rows. Only `sample` meets conditions beyond a mixture's."""
        return self._propose(count, generator)[:2]

    def _propose(self, count: int, generator: np.random.Generator) -> tuple[Ints, Codes, Floats]:
        """Components, rows that meet the conditions, and each row's importance weight."""
        meets = {column: self._interval(column, self.by_column[column])[1] for column in self.ranges}
        components = stratified_components(np.prod([self.weights, *meets.values()], axis=0), count, generator)
        links = {link.column: link for link in self.links}
        order = [*(column for column in range(len(self.encoding)) if column not in links), *links]
        tied = _TiedDraws(self.copula, order, count)
        codes, weights = np.zeros((count, len(order)), np.int64, order="F"), np.ones(count)
        for column in order:
            cells, chances, which = self.encoding[column], self.by_column[column], components
            if column in links:
                chances, which = links[column].tilt(chances[components], codes), np.arange(count)
            shares = stratified_shares(components, generator)
            if column in self.ranges:
                start, length = (part[which] for part in self._interval(column, chances))
                shares = start + shares * length
                weights *= length / meets[column][components]
                weights *= tied.fix(column, shares)
            else:
                shares = tied.tie(column, shares)
            found, depths = invert(chances, which, shares)
            fresh = generator.random(count)
            codes[:, column] = cells.at(found, depths if column in self.ranges or column in tied else fresh)
            if column in self.ranges:
                codes[:, column] = codes[:, column].clip(*self.ranges[column])
        shuffled = generator.permutation(count)
        return components[shuffled], codes[shuffled], np.maximum(weights[shuffled], 1e-300)

    def _interval(self, column: int, chances: Floats) -> tuple[Floats, Floats]:
        """For each line of `chances`, the chance of a code below the column's range, and of one in it."""
        (first, last), cells = self.ranges[column], self.encoding[column]
        before = cells.shares_below(first)
        return chances @ before, np.maximum(chances @ (cells.shares_below(last + 1) - before), 1e-100)

    def table(self, axes: tuple[Axis, ...]) -> Floats:
        """The mixture's share of rows in each cell of a table of distinct columns, flattened."""
        sides = [self.by_column[axis.column] @ grouping(self.encoding, axis) for axis in axes]
        joint = self.weights[:, None]
        for side in sides[:-1]:
            joint = (joint[:, :, None] * side[:, None, :]).reshape(len(side), -1)
        return (joint.T @ sides[-1]).ravel()

    def log_affinity(self, codes: Codes, columns: list[int]) -> Floats:
        """How much likelier the first member makes each row's values together than if independent."""
        joint = np.tile(np.log(np.maximum(self._first_weights, 1e-30)), (len(codes), 1))
        for column in columns:
            joint += self._log_lifts[column][self.encoding[column].encode(codes[:, column])]
        peak = joint.max(axis=1, keepdims=True)
        return np.asarray(np.log(np.exp(joint - peak).sum(axis=1)) + peak[:, 0])


class _TiedDraws:
    """A copula's normal scores z = L e, column by column, for L the Cholesky factor and independent e."""

    def __init__(self, copula: Copula | None, order: list[int], count: int) -> None:
        self._loadings: dict[int, Floats] = {}
        if copula is not None:
            turns = np.argsort([order.index(column) for column in copula.columns])
            factor = np.linalg.cholesky(copula.correlations[np.ix_(turns, turns)])
            self._loadings = dict(zip(copula.columns[turns].tolist(), factor, strict=True))
        self._innovations, self._drawn = np.zeros((len(self._loadings), count)), 0

    def __contains__(self, column: int) -> bool:
        return column in self._loadings

    def tie(self, column: int, shares: Floats) -> Floats:
        """From uniform draws that are independent of the earlier columns' to ones that follow the copula."""
        if column not in self:
            return shares
        scores, below = _normal_table()
        self._innovations[self._drawn] = np.interp(shares, below, scores)
        self._drawn += 1
        return np.asarray(np.interp(self._loadings[column] @ self._innovations, scores, below))

    def fix(self, column: int, shares: Floats) -> Floats | float:
        """Takes these as the column's draws, and gives the copula's density of each: φ(e) / (L_jj φ(z))."""
        if column not in self:
            return 1.0
        (scores, below), loadings = _normal_table(), self._loadings[column]
        fixed, own = np.interp(shares, below, scores), loadings[self._drawn]
        innovations = (fixed - loadings @ self._innovations) / own
        self._innovations[self._drawn] = innovations
        self._drawn += 1
        return np.asarray(np.exp((fixed**2 - innovations**2) / 2) / own)


@cache
def _normal_table() -> tuple[Floats, Floats]:
    """Normal scores, and the share below each. SciPy would take longer to import than sampling takes."""
    scores = np.linspace(-6, 6, 1_201)
    return scores, np.array([NormalDist().cdf(score) for score in scores])


def stratified_components(weights: Floats, count: int, generator: np.random.Generator) -> Ints:
    """Components in ascending order, each as often as its weight asks, to within one."""
    evenly = (np.arange(count) + generator.random()) / max(count, 1)
    return np.searchsorted(np.cumsum(weights)[:-1], evenly * weights.sum(), side="right")


def stratified_shares(components: Ints, generator: np.random.Generator) -> Floats:
    """Uniform draws that are spread evenly within each component: a Latin hypercube (McKay et al. 1979)."""
    sizes = np.bincount(components)
    firsts = (np.cumsum(sizes) - sizes)[components]
    turn = np.argsort(components + generator.random(len(components))) - firsts
    return np.asarray((turn + generator.random(len(components))) / sizes[components])


def invert(chances: Floats, which: Ints, shares: Floats) -> tuple[Ints, Floats]:
    """The cell in which each share falls, on its line `which` of `chances`, and how far into that cell."""
    # Line i's cells tile the interval from i to i + 1, so one search serves all lines.
    cumulative = np.cumsum(chances, axis=1, dtype=float)
    tiling = np.r_[0, (cumulative / cumulative[:, -1:] + np.arange(len(chances))[:, None]).ravel()]
    first, points = which * chances.shape[1], which + shares
    found = np.clip(np.searchsorted(tiling, points, side="right") - 1, first, first + chances.shape[1] - 1)
    return found - first, (points - tiling[found]) / np.maximum(tiling[found + 1] - tiling[found], 1e-300)


def grouping(encoding: Encoding, axis: Axis) -> Floats:
    """The matrix that adds a column's cells up into the groups of an axis that is cut between cells."""
    groups = np.equal.outer(axis.place(encoding[axis.column].edges[:-1]), np.arange(axis.size)).astype(float)
    return groups - axis.centred / axis.size
