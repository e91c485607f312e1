"""Fitting the generator's links: each column in turn, on synthetic rows of the columns before it.

This is iterative proportional fitting (Deming and Stephan 1940) towards shrunk marginals. A marginal's own
factors are divided out before it is shrunk again, so its noise is never counted twice.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.sparse import csc_array

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.generator import Generator, Link, invert, stratified_components, stratified_shares
from ppcf_fed.models.tables import Axis, Side, row_length, shape
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.shrinkage import shrink
from ppcf_server.oracle import Measurement

FACTORS = (1e-3, 1e3)  # the least and the most
SCALINGS = 6  # of a column's cells towards its own histogram, in each pass


@dataclass(frozen=True)
class Fitted:
    """A generator, the rows that it was fitted on, and by column each row's chances of the cells."""

    generator: Generator
    rows: Codes
    chances: dict[int, Floats]


def drawing_order(mixture: Generator, groupings: list[Floats], first: list[int]) -> list[int]:
    """The columns, such that those which the others foretell best come last.

    With each column's indicators whitened, the log determinant of a column's block of the precision matrix
    is twice its Gaussian mutual information with the rest. The best foretold is taken out, over and over.
    """
    sides = []
    for chances, groups in zip(mixture.by_column, groupings, strict=True):
        shares = mixture.weights @ chances @ groups
        variances, directions = np.linalg.eigh(np.diag(shares) - np.outer(shares, shares))
        kept = variances > 1e-3
        sides.append((chances @ groups - shares) @ directions[:, kept] / np.sqrt(variances[kept]))
    scores = np.hstack(sides)
    owner = np.repeat(np.arange(len(sides)), [side.shape[1] for side in sides])
    between = (scores.T * mixture.weights) @ scores
    covariance = np.where(np.equal.outer(owner, owner), 0, between) + 1.01 * np.eye(len(owner))
    precision, left, last = np.linalg.inv(covariance), [c for c in range(len(sides)) if c not in first], []
    blocks = [np.flatnonzero(owner == column) for column in range(len(sides))]
    while left:
        column = max(left, key=lambda c: np.linalg.slogdet(precision[np.ix_(blocks[c], blocks[c])])[1])
        shared = precision[blocks[column]]
        precision = precision - shared.T @ np.linalg.solve(shared[:, blocks[column]], shared)
        left.remove(column)
        last.append(column)
    return [*first, *reversed(last)]


def fit_links(
    mixture: Generator,
    order: list[int],
    coarse: list[Measurement],
    fine: list[Measurement],
    patients: float,
    random: np.random.Generator,
) -> Fitted:
    """Links for the columns that a `fine` marginal ends in. The `coarse` ones keep them from drifting."""
    components = stratified_components(mixture.weights, tuning.LINK_ROWS, random)
    rows = np.zeros((len(components), len(order)), np.int64, order="F")
    by_column: dict[int, list[Measurement]] = {column: [] for column in order}
    for measured in [*coarse, *fine]:
        by_column[value_axis(measured, order).column].append(measured)
    linked = {value_axis(measured, order).column for measured in fine}
    links, all_chances, members = [], {}, _Members(rows)
    for column in order:
        cells = mixture.encoding[column]
        chances = cast(Floats, mixture.by_column[column].astype(np.float32)[components])  # twice as fast
        if column in linked:
            terms = [_Term(m, value_axis(m, order), cells.edges[:-1], members) for m in by_column[column]]
            chances, link = _fit_column(column, chances, terms, patients)
            links += [link] if link else []
        found, _ = invert(chances, np.arange(len(rows)), stratified_shares(components, random))
        rows[:, column], all_chances[column] = cells.decode(found, random), chances
    return Fitted(mixture.model_copy(update={"links": tuple(links)}), rows, all_chances)


def value_axis(measured: Measurement, order: list[int]) -> Axis:
    """The side whose column is drawn last. The other is its context."""
    return max(
        (side for side in measured.table if isinstance(side, Axis)), key=lambda a: order.index(a.column)
    )


class _Members:
    """Which of the synthetic rows are in each group of a context, worked out once."""

    def __init__(self, rows: Codes) -> None:
        self._rows, self._known = rows, dict[int, csc_array]()

    def __call__(self, context: Side) -> csc_array:
        if id(context) not in self._known:
            count = len(self._rows)
            parts = (
                np.full(count, 1 / count, np.float32),
                context.place_rows(self._rows),
                np.arange(count + 1),
            )
            self._known[id(context)] = csc_array(parts, shape=(context.size, count))
        return self._known[id(context)]


class _Term:
    """One marginal of a context and a column, and the factors that it has earned so far."""

    def __init__(self, measured: Measurement, value: Axis, starts: Ints, members: _Members) -> None:
        flipped = measured.table[0] is value
        self.context, observed = measured.table[flipped], measured.shares.reshape(shape(measured.table))
        self._observed = observed.T if flipped else observed
        self._centred, self._sigma = value.centred, measured.sigma * row_length(measured.table)
        self._groups, self._members = value.place(starts), members(self.context)
        self._grouping = np.eye(value.size)[self._groups]
        self.factors: Floats | None = None

    def refit(self, chances: Floats, patients: float) -> None:
        """Takes its factors out of `chances`, and puts in new ones if the marginal calls for any."""
        if self.factors is not None:
            self._scale(chances, 1 / self.factors)
        self.factors, expected = None, self._marginal(chances)
        if self._centred:
            gap = self._observed - expected
            gap -= gap.mean(axis=0)
            observed = expected + gap - gap.mean(axis=1, keepdims=True)
            prior = expected
        else:
            # How full each group of the context is, is not this column's doing.
            totals, observed = expected.sum(axis=1), self._observed
            real = shrink(observed.sum(axis=1), totals, self._sigma * observed.shape[1] ** 0.5, patients)
            prior = expected * ((real.shares + 1e-9) / (totals + 1e-9))[:, None]
        lift = prior / (np.outer(prior.sum(1), prior.sum(0)) + 1e-12)
        # A mixture blurs what cannot happen into what seldom does.
        impossible = tuning.IMPOSSIBLE * np.clip(1 - lift / tuning.POSSIBLE_LIFT, 0, 1)
        target, evidence = shrink(observed, prior, self._sigma, patients, impossible)
        if evidence < tuning.LINK_EVIDENCE:
            return
        target = target + 1e-3 * prior + 1e-12
        target *= (expected.sum(axis=1) / target.sum(axis=1))[:, None]
        factors = np.ones((len(target), len(self._groups)))
        for step in range(2):
            current = self._marginal(chances) if step else expected
            ratios = ((target + 1e-10) / (current + 1e-10))[:, self._groups]
            ratios = np.clip(factors * ratios, *FACTORS) / factors
            self._scale(chances, ratios)
            factors *= ratios
        self.factors = factors

    def _marginal(self, chances: Floats) -> Floats:
        return np.asarray(self._members @ chances @ self._grouping)

    def _scale(self, chances: Floats, ratios: Floats) -> None:
        chances *= ratios.astype(np.float32).take(self._members.indices, axis=0)
        _normalise(chances)


def _normalise(chances: Floats) -> None:
    chances += 1e-25
    chances *= (1 / (chances @ np.ones(chances.shape[1], np.float32)))[:, None]


def _fit_column(
    column: int, chances: Floats, terms: list[_Term], patients: float
) -> tuple[Floats, Link | None]:
    """Each row's chances once all marginals have had their say, and the link that gives them."""
    mass, overall = chances.mean(axis=0, dtype=float), np.ones(chances.shape[1])
    for _ in range(tuning.PASSES):
        for term in reversed(terms):
            term.refit(chances, patients)
        # The column's own histogram is known better than any marginal knows it.
        for _ in range(SCALINGS):
            ratios = np.clip(overall * mass / chances.mean(axis=0, dtype=float), *FACTORS) / overall
            chances *= ratios.astype(np.float32)
            _normalise(chances)
            overall *= ratios
    factors = [term.factors for term in terms if term.factors is not None]
    if not factors:
        return chances, None
    factors[0] = factors[0] * overall
    contexts = tuple(term.context for term in terms if term.factors is not None)
    return chances, Link(column=column, contexts=contexts, factors=np.vstack(factors))
