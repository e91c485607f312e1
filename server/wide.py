"""The wide discriminator: which tables of counts to ask for, and how finely to cut them."""

from functools import cache
from itertools import combinations

import numpy as np

from ppcf_fed.frozen import Ints
from ppcf_fed.models.encoding import Cells
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.tables import Axis, Table
from ppcf_fed.schema import Category, Column, Schema
from server.census import Census, Measurement
from server.generator import GeneratorTrainer

PURPOSE = "wide discriminators"
SURVEY_SHARE = 0.55
OUTCOME_IMPORTANCE = 4.0
TRIPLE_IMPORTANCE = 0.15
MOST_PAIRS = 3_000
MOST_TRIPLES = 200
SURVEY_SIGMAS = 6.0
REFINE_SIGMAS = 2.5
MOST_GROUPS = 16
STEPS = (150, 350)


def train_wide(
    census: Census, trainer: GeneratorTrainer, schema: Schema, share: float, random: np.random.Generator
) -> None:
    @cache
    def axis(column: int, groups: int) -> Axis:
        cells = trainer.encoding[column]
        merged = merge_cells(
            schema.specs[column], cells, MOST_GROUPS if column == schema.target_index else groups
        )
        return Axis(column=column, starts=cells.edges[:-1], groups=merged)

    def table(columns: tuple[int, ...], cells: float) -> Table:
        """The finest table of about this many cells."""
        for groups in (16, 12, 8, 6, 5, 4, 3):
            if np.prod([axis(column, groups).size for column in columns]) <= cells:
                return tuple(axis(column, groups) for column in columns)
        return tuple(axis(column, 2) for column in columns)

    # First a coarse look at every pair of columns, and at how each pair bears on the outcome.
    pairs = list(combinations(schema.predictors, 2))
    random.shuffle(pairs)
    with_outcome = [(schema.target_index, column) for column in schema.predictors]
    triples = [(schema.target_index, *pair) for pair in pairs[:MOST_TRIPLES]]
    candidates: list[tuple[int, ...]] = [*with_outcome, *pairs[:MOST_PAIRS], *triples]
    importance = np.repeat(
        [OUTCOME_IMPORTANCE, 1, TRIPLE_IMPORTANCE], [len(with_outcome), len(pairs[:MOST_PAIRS]), len(triples)]
    )
    sigmas = census.sigma(share * SURVEY_SHARE) * np.sqrt(importance.sum() / importance)
    tables = [table(c, 1 / (SURVEY_SIGMAS * sigma)) for c, sigma in zip(candidates, sigmas, strict=True)]
    survey = census.measure(PURPOSE, tables, importance, share * SURVEY_SHARE)
    before = trainer.generator
    trainer.measurements += [m for m in survey if len(m.table) == 2]
    trainer.fit(STEPS[0])
    after = trainer.generator
    trainer.measurements += [m for m in survey if len(m.table) == 3]

    # Then a close look at those that showed most: pairs beyond independence, triples beyond their pairs.
    scores = np.array([_surprise(m, before if len(m.table) == 2 else after) for m in survey])
    scores[: len(with_outcome)] *= 2
    chosen = np.argsort(-scores)[: int(np.clip((scores > 0).sum(), 1, 2 * len(schema.columns)))]
    importance = np.sqrt(np.maximum(scores[chosen], 1e-9))
    rest = share * (1 - SURVEY_SHARE)
    sigmas = census.sigma(rest) * np.sqrt(importance.sum() / importance)
    tables = [table(candidates[i], 1 / (REFINE_SIGMAS * s)) for i, s in zip(chosen, sigmas, strict=True)]
    trainer.measurements += census.measure(PURPOSE, tables, importance, rest)
    trainer.fit(STEPS[1])


def _surprise(measured: Measurement, generator: Generator) -> float:
    """About how far the generator's table lies from the real one in L1, beyond what noise explains."""
    cells = len(measured.shares)
    squares = np.square(measured.shares - generator.table(measured.table)).sum()
    excess = squares - measured.sigma**2 * (cells + 1.5 * np.sqrt(2 * cells) * (len(measured.table) - 1))
    return float(np.sign(excess) * np.sqrt(abs(excess) * cells))


def merge_cells(spec: Column, cells: Cells, groups: int) -> Ints:
    """Each cell's group: bands of equal mass for numbers; for categories, the rare ones together."""
    if isinstance(spec, Category):
        labels = np.where(cells.mass > 0.25 / groups**1.5, np.arange(cells.size), -1)
    else:
        mass = cells.mass[: cells.size - spec.missing]
        # A spike fills one group at most, which leaves the others for the values around it.
        mass = np.minimum(mass, max(np.sort(mass)[:-1].sum() / (groups - 1), 1e-9))
        middles = (np.cumsum(mass) - mass / 2) / mass.sum()
        labels = np.r_[(middles * groups).astype(int), [groups] * spec.missing]
    return np.unique(labels, return_inverse=True)[1]
