"""The rounds that look for what the mixture missed, with fine marginals and with learned discriminators.

A learned discriminator is a decision tree that foretells one column from others. The server grows it on
synthetic rows, which is free. Its last layer, the odds of real against synthetic for each leaf and value, is
fitted on real rows: the hospitals count them, and the mixture and that column's link learn the odds.
"""

from itertools import combinations

import numpy as np
from scipy.special import entr, rel_entr

from ppcf_fed.data.schema import Category, Codes
from ppcf_fed.frozen import Floats
from ppcf_fed.models.generator import Generator, grouping
from ppcf_fed.models.tables import Axis, Table, count
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.generator import GeneratorTrainer
from ppcf_server.ctgan.links import Fitted, drawing_order, fit_links, value_axis
from ppcf_server.ctgan.plan import Plan
from ppcf_server.ctgan.shrinkage import shrink
from ppcf_server.ctgan.trees import TreeGrower
from ppcf_server.ctgan.wide import GROUPS, merge_cells
from ppcf_server.oracle import MarginalOracle, Measurement

PURPOSE = "refinement"
MOST_GROUPS = 100  # of a list of categories
MOST_LINKED_CELLS = 300
SPLIT_GROUPS, VALUE_GROUPS = 8, 8  # of a number that a tree splits on, and of one that it foretells
MOST_SPLITS = 12  # on one list of categories


class Refinement:
    """Spends `plan.refinement`, and then gives the generator its links."""

    def __init__(
        self,
        oracle: MarginalOracle,
        trainer: GeneratorTrainer,
        plan: Plan,
        focus: list[int],
        random: np.random.Generator,
    ) -> None:
        self._oracle, self._trainer, self._plan, self._random = oracle, trainer, plan, random
        self._specs, encoding = oracle.schema.specs, trainer.encoding
        columns = range(len(encoding))
        self._pairs = max(1, round(tuning.PAIRS_PER_COLUMN * len(columns)))
        self._trees = max(1, round(tuning.TREES_PER_COLUMN * len(columns)))
        self._share = plan.refinement / tuning.ROUNDS
        self._sigma = oracle.sigma(self._share, self._pairs + self._trees)
        self._axes: dict[tuple[int, int], Axis] = {}
        self._coarse = [measured for measured in trainer.measurements if len(measured.table) == 2]
        self._fine: list[Measurement] = []

        # A link's factors are steps, which would show in a number whose cells are bands.
        discrete = [c for c in columns if encoding[c].are_values and encoding[c].size <= MOST_LINKED_CELLS]
        first = dict.fromkeys(
            [*oracle.schema.outcome_columns, *focus, *(c for c in columns if c not in discrete)]
        )
        mixture = trainer.generator
        self._linkable = [c for c in discrete if c not in first]
        groupings = [grouping(encoding, self._axis(c, 6)) for c in columns]
        self._order = drawing_order(mixture, groupings, list(first))
        self._information = {
            pair: self._mutual_information(mixture, pair) for pair in combinations(columns, 2)
        }
        # Large marginals of closely linked columns hide the most from the coarse rounds.
        promise = {pair: nats * self._cells(pair) ** 0.5 for pair, nats in self._information.items()}
        self._ranked = sorted(promise, key=promise.__getitem__, reverse=True)

    def train(self) -> None:
        """The trees' part of each round after the first follows from what they earned in the one before."""
        tree_part = tuning.TREE_PART
        for round_ in range(tuning.ROUNDS):
            fitted = self._fit() if self._plan.trees else None
            trees, for_trees = self._grow_trees(fitted) if fitted else ([], np.zeros(0))
            pairs, for_pairs = self._next_pairs(round_)
            importance = np.r_[for_pairs * (1 - tree_part), for_trees * tree_part]
            measured = self._oracle.measure(PURPOSE, pairs + trees, importance, self._share)
            if fitted and trees:
                earned = earnings(measured, fitted.rows, self._oracle.rows)
                tree_part = np.clip(earned[len(pairs) :].sum() / (earned.sum() + 1e-12), *tuning.TREE_PARTS)
            self._fine += measured
            self._trainer.measurements += measured
            self._trainer.fit(self._plan.steps // 3 // tuning.ROUNDS, pace=0.6)

    def linked(self) -> Generator:
        """The finished mixture, with its links."""
        return self._fit().generator

    def _fit(self) -> Fitted:
        fine = [m for m in self._fine if value_axis(m, self._order).column in self._linkable]
        mixture = self._trainer.finished()
        return fit_links(mixture, self._order, self._coarse, fine, self._oracle.rows, self._random)

    def _axis(self, column: int, groups: int) -> Axis:
        """A number in so many bands, or each category that stands out of the noise by itself."""
        if (column, groups) not in self._axes:
            cells, spec = self._trainer.encoding[column], self._specs[column]
            if isinstance(spec, Category):
                common = (cells.mass > 1.5 * self._sigma) & (
                    np.argsort(np.argsort(-cells.mass)) < MOST_GROUPS
                )
                merged = np.unique(np.where(common, np.arange(cells.size), -1), return_inverse=True)[1]
            else:
                merged = merge_cells(spec, cells, groups)
            self._axes[column, groups] = Axis(column=column, starts=cells.edges[:-1], groups=merged)
        return self._axes[column, groups]

    def _cells(self, pair: tuple[int, int], groups: int = SPLIT_GROUPS) -> int:
        return self._axis(pair[0], groups).size * self._axis(pair[1], groups).size

    def _mutual_information(self, mixture: Generator, pair: tuple[int, int]) -> float:
        first, second = (self._axis(column, SPLIT_GROUPS) for column in pair)
        joint = mixture.table((first, second)).reshape(first.size, second.size)
        return max(float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()), 1e-9)

    def _next_pairs(self, round_: int) -> tuple[list[Table], Floats]:
        """The most promising pairs that no round has had, and their parts of the pairs' share."""
        tables: list[Table] = []
        importance = []
        for place in range(round_ * self._pairs, (round_ + 1) * self._pairs):
            pair, most = self._ranked[place % len(self._ranked)], 1 / (tuning.PAIR_SIGMAS * self._sigma)
            groups = next((groups for groups in GROUPS if self._cells(pair, groups) <= most), GROUPS[-1])
            tables.append(tuple(self._axis(column, groups) for column in pair))
            importance.append(self._information[pair] ** 0.25 * self._cells(pair, groups) ** 0.6)
        return tables, np.array(importance) / sum(importance)

    def _grow_trees(self, fitted: Fitted) -> tuple[list[Table], Floats]:
        """The trees that tell most about their columns, and their parts of the trees' share."""
        grower = TreeGrower([split for column in self._order for split in self._splits(column)], fitted.rows)
        grown: list[tuple[float, Table]] = []
        for column in self._linkable:
            value = self._axis(column, VALUE_GROUPS)
            chances = fitted.chances[column] @ grouping(self._trainer.encoding, value).astype(np.float32)
            classes = np.exp(entr(chances.mean(axis=0)).sum())  # in effect
            leaves = int(np.clip(1 / (tuning.TREE_SIGMAS * self._sigma * classes), 3, tuning.MOST_LEAVES))
            earlier = self._order[: self._order.index(column)]
            tree, nats = grower.grow(chances, earlier, leaves, 2 * self._sigma * classes**0.5)
            if tree and nats > tuning.LEAST_INFORMATION and len({axis.column for axis in tree.axes}) > 1:
                grown.append((nats, (tree, value)))
        grown = sorted(grown, key=lambda found: -found[0])[: self._trees]
        importance = np.sqrt([nats for nats, _ in grown])
        return [table for _, table in grown], importance / max(importance.sum(), 1e-9)

    def _splits(self, column: int) -> list[Axis]:
        """How a tree may split on a column: at a band of a number, or on one common category."""
        whole = self._axis(column, SPLIT_GROUPS)
        if isinstance(self._specs[column], Category) and whole.size > 2:
            shares = np.bincount(whole.groups, self._trainer.encoding[column].mass)
            sides = [whole.groups == group for group in np.argsort(-shares)[:MOST_SPLITS]]
        else:
            sides = [whole.groups >= group for group in range(1, max(whole.size, 2))]
        return [Axis(column=column, starts=whole.starts, groups=side.astype(int)) for side in sides]


def earnings(measurements: list[Measurement], synthetic: Codes, patients: float) -> Floats:
    """How wrong each marginal showed the synthetic rows to be: their squared Hellinger distance from it."""
    earned = []
    for measured, counts in zip(measurements, count([m.table for m in measurements], synthetic), strict=True):
        expected = (counts + 0.5) / len(synthetic)
        real = shrink(measured.shares, expected, measured.sigma, patients).shares
        earned.append(np.square(np.sqrt(real) - np.sqrt(expected)).sum() / 2)
    return np.array(earned)
