"""The wide discriminator: which tables of counts to ask for, and how finely to cut them.

The tables are centred. Each then shows only what its columns do together, for much less noise.
"""

import math
from functools import cache
from itertools import combinations, compress

import numpy as np
from scipy.special import chdtrc

from ppcf_fed.data.schema import Category, Column, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.encoding import Cells
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.tables import Axis, Table, row_length, shape
from ppcf_server.ctgan.generator import GeneratorTrainer
from ppcf_server.ctgan.plan import Plan
from ppcf_server.oracle import MarginalOracle, Measurement

PURPOSE = "wide discriminators"
SURVEY_SHARE = 0.6
# A table's part of the survey, against a pair of predictors'. Single columns share theirs.
WITH_OUTCOME, TRIPLE, ALL_SINGLES = 2.0, 0.1, 0.4
MOST_PAIRS = 2_000
GROUPS = (16, 12, 8, 6, 5, 4, 3, 2)  # into which a column may be cut
SINGLE_GROUPS = 6
MOST_TABLE_CELLS, MOST_CELLS = 1_500, 80_000  # in one table, and in one round
# A table is cut so that its mean cell holds this many times the noise.
SURVEY_SIGMAS, CLOSE_SIGMAS = 5.0, 2.5
RESTARTS, TRAPPED = 2, 0.025  # at most so many, while a cell is off by this share of all rows, beyond noise
FALSE_ALARM = 0.001  # the chance of seeing an interaction where there is none


def train_wide(
    oracle: MarginalOracle, trainer: GeneratorTrainer, schema: Schema, plan: Plan, random: np.random.Generator
) -> bool:
    """Fits the generator, and tells whether some pair of columns bears on the outcome beyond its parts."""

    @cache
    def axis(column: int, groups: int) -> Axis:
        cells = trainer.encoding[column]
        merged = merge_cells(
            schema.specs[column], cells, GROUPS[0] if column == schema.target_index else groups
        )
        return Axis(column=column, starts=cells.edges[:-1], groups=merged, centred=bool(merged.any()))

    def cut(sets: list[tuple[int, ...]], importance: Floats, share: float, sigmas: float) -> list[Table]:
        """For each set of columns, the finest table that its part of the budget can fill."""
        cells = np.sqrt(importance / importance.sum()) / (sigmas * oracle.sigma(share))
        tables = []
        for columns, most in zip(
            sets, np.minimum(cells, min(MOST_TABLE_CELLS, MOST_CELLS / len(sets))), strict=False
        ):
            choices = (tuple(axis(column, groups) for column in columns) for groups in GROUPS)
            fitting = (table for table in choices if math.prod(shape(table)) <= most)
            tables.append(next(fitting, tuple(axis(column, GROUPS[-1]) for column in columns)))
        return tables

    # First a coarse look at each pair of columns, at how each pair bears on the outcome, and at each column.
    pairs: list[tuple[int, ...]] = list(combinations(schema.predictors, 2))
    pairs = [pairs[index] for index in random.permutation(len(pairs))[:MOST_PAIRS]]
    with_outcome: list[tuple[int, ...]] = [(schema.target_index, column) for column in schema.predictors]
    sets = [*with_outcome, *pairs, *((schema.target_index, *pair) for pair in pairs)]
    singles: list[Table] = [(axis(column, SINGLE_GROUPS),) for column in range(len(schema.columns))]
    importance = np.repeat([WITH_OUTCOME, 1, TRIPLE], [len(with_outcome), len(pairs), len(pairs)])
    importance = np.r_[importance, [importance.sum() * ALL_SINGLES / len(singles)] * len(singles)]
    share = plan.wide * SURVEY_SHARE
    measured = oracle.measure(
        PURPOSE, cut(sets, importance, share, SURVEY_SIGMAS) + singles, importance, share
    )
    of_pairs, of_triples = ([m for m in measured if len(m.table) == sides] for sides in (2, 3))
    trainer.measurements += measured[len(sets) :]
    trainer.fit(plan.steps // 12)
    distances = _distances(trainer.generator, of_pairs)
    trainer.measurements += of_pairs
    trainer.fit(plan.steps // 4)
    beyond_pairs = _distances(trainer.generator, of_triples)
    chances = [chdtrc(*_misfit(trainer.generator, m)) for m in compress(of_triples, beyond_pairs > 0)]
    trainer.measurements += compress(of_triples, beyond_pairs > 0)

    # Then a close look at those that showed most: pairs beyond independence, triples beyond their pairs.
    distances = np.r_[distances, beyond_pairs] + 1e-9
    chosen = np.argsort(-distances, kind="stable")[: np.clip((distances > 1e-9).sum(), 1, 2 * len(singles))]
    importance, share = np.sqrt(distances[chosen]), plan.wide - share
    close = cut([sets[index] for index in chosen], importance, share, CLOSE_SIGMAS)
    trainer.measurements += oracle.measure(PURPOSE, close, importance, share)
    # Without deep discriminators, the steps that they would have guided are taken here.
    trainer.fit(plan.steps * 2 // 3 + (0 if plan.deep else plan.late_steps))
    # An outcome such as `a xor b` can trap all components in one of its modes. A fresh start escapes.
    for _ in range(RESTARTS):
        generator = trainer.generator
        gaps = (np.abs(m.shares - generator.table(m.table)).max() - 5 * m.sigma for m in trainer.measurements)
        if max(gaps) < TRAPPED:
            break
        trainer.restart()
        trainer.fit(plan.steps, pace=0.5, simple_first=True)
        trainer.fit(plan.steps // 2, pace=0.3)
    return any(chance * len(of_triples) < FALSE_ALARM for chance in chances)


def _distances(generator: Generator, measurements: list[Measurement]) -> Floats:
    """About how far each of the generator's tables is from the real one in L1, beyond what noise explains."""
    distances = []
    for measured in measurements:
        freedom, squares = _misfit(generator, measured)
        excess = squares - freedom - 1.5 * (len(measured.table) - 1) * math.sqrt(2 * freedom)
        distances.append(measured.sigma * math.sqrt(max(excess, 0) * len(measured.shares)))
    return np.array(distances)


def _misfit(generator: Generator, measured: Measurement) -> tuple[float, float]:
    """The degrees of freedom, and the χ² of the generator's table from the noisy one."""
    residuals = (measured.shares - generator.table(measured.table)).reshape(shape(measured.table))
    for side, axis in enumerate(measured.table):
        residuals = residuals - axis.centred * residuals.mean(axis=side, keepdims=True)
    return residuals.size * row_length(measured.table) ** 2, np.square(residuals / measured.sigma).sum()


def merge_cells(spec: Column, cells: Cells, groups: int) -> Ints:
    """Each cell's group: bands of equal mass for numbers; for categories, the rare ones together."""
    if isinstance(spec, Category):
        rank = np.argsort(np.argsort(-cells.mass, kind="stable"))
        labels = np.where((cells.mass > 0.25 / groups**1.5) & (rank < 3 * groups), np.arange(cells.size), -1)
    else:
        mass = cells.mass[: cells.size - spec.missing]
        # A spike fills one group at most, which leaves the others for the values around it.
        mass = np.minimum(mass, max(np.sort(mass)[:-1].sum() / (groups - 1), 1e-9))
        middles = (np.cumsum(mass) - mass / 2) / mass.sum()
        labels = np.r_[(middles * groups).astype(int), np.full(int(spec.missing), groups)]
    return np.unique(labels, return_inverse=True)[1]
