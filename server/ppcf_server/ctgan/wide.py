"""The wide discriminator: which marginals to ask for, and how finely to cut them.

As in AIM (McKenna et al. 2022), a later round measures the cliques that the model fits worst. The marginals
are centred. Each then shows only what its columns do together, for much less noise.
"""

import math
from functools import cache
from itertools import combinations, compress

import numpy as np
from scipy.special import chdtrc

from ppcf_fed.data.outcomes import TimeToEvent
from ppcf_fed.data.schema import Category, Column, Schema
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.encoding import Cells, Encoding
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.tables import Axis, Table, row_length, shape
from ppcf_server.ctgan import tuning
from ppcf_server.ctgan.generator import GeneratorTrainer
from ppcf_server.ctgan.plan import Plan, signal_to_noise
from ppcf_server.ctgan.survey import PURPOSE, Survey
from ppcf_server.oracle import MarginalOracle, Measurement

Clique = tuple[int, ...]  # the columns of a marginal

MOST_TRIPLES = 2_000
GROUPS = (16, 12, 8, 6, 5, 4, 3, 2)  # into which a column may be cut
SINGLE_GROUPS = 6
MOST_TABLE_CELLS, MOST_CELLS = 1_500, 80_000  # in one marginal, and in one round
RESTARTS, TRAPPED = 2, 0.025  # at most so many, while a cell is off by this share of all rows, beyond noise
FALSE_ALARM = 0.001  # the chance of seeing an interaction where there is none


def train_wide(
    oracle: MarginalOracle,
    trainer: GeneratorTrainer,
    plan: Plan,
    focus: list[int],
    random: np.random.Generator,
) -> bool:
    """Fits the generator, and tells whether some pair of columns bears on the outcome beyond its parts."""
    schema, target = oracle.schema, oracle.schema.outcome_columns[:1]

    @cache
    def axis(column: int, groups: int) -> Axis:
        cells, spec = trainer.encoding[column], schema.specs[column]
        whole = column in (*target, *focus) and isinstance(spec, Category)
        merged = merge_cells(spec, cells, GROUPS[0] if whole else groups)
        return Axis(column=column, starts=cells.edges[:-1], groups=merged, centred=bool(merged.any()))

    def cut(cliques: list[Clique], importance: Floats, share: float, sigmas: float) -> list[Table]:
        """For each clique, the finest marginal that its part of the budget can fill."""
        cells = np.sqrt(importance / importance.sum()) / (sigmas * oracle.sigma(share))
        cells = np.minimum(cells, min(MOST_TABLE_CELLS, MOST_CELLS / max(len(cliques), 1)))
        tables: list[Table] = []
        for clique, most in zip(cliques, cells, strict=False):
            choices = (tuple(axis(column, groups) for column in clique) for groups in GROUPS)
            fitting = (table for table in choices if math.prod(shape(table)) <= most)
            tables.append(next(fitting, tuple(axis(column, GROUPS[-1]) for column in clique)))
        return tables

    # First a coarse look at each column, at each with a focus, and at how each pair bears on the outcome.
    pairs: list[Clique] = list(combinations(range(len(schema.columns)), 2))
    focused = [pair for pair in pairs if set(pair) & set(focus)]
    shuffled = (pairs[i] for i in random.permutation(len(pairs)))
    triples = [(*target, *pair) for pair in shuffled if target and target[0] not in pair][:MOST_TRIPLES]
    singles: list[Table] = [(axis(column, SINGLE_GROUPS),) for column in range(len(schema.columns))]
    ratio = signal_to_noise(oracle.rows, oracle.whole_noise)
    for_singles, for_close = tuning.at(ratio, tuning.SINGLES), tuning.at(ratio, tuning.CLOSE)
    kinds = [(len(focused), tuning.FOCUS), (len(triples), tuning.TRIPLES), (len(singles), for_singles)]
    if schema.time:
        by_time = _events_by_time(schema, trainer.encoding)
        singles += by_time
        kinds.append((len(by_time), tuning.EVENT_TIMES))
    importance = np.concatenate([np.full(count, part / max(count, 1)) for count, part in kinds])
    whole = importance.sum() + tuning.SURVEY + for_close
    share = plan.wide * importance.sum() / whole
    tables = cut(focused + triples, importance, share, tuning.COARSE_SIGMAS)
    measured = oracle.measure(PURPOSE, tables + singles, importance, share)
    trainer.measurements += measured[len(tables) :]
    trainer.fit(plan.steps // 12)

    # Then the survey of all pairs.
    survey = Survey(oracle, trainer.generator, plan.wide * tuning.SURVEY / whole, random)
    trainer.measurements += measured[: len(focused)]
    for _ in range(2):
        trainer.products = survey.products(trainer.generator)
        trainer.fit(plan.steps // 8)
    generator, of_triples = trainer.generator, measured[len(focused) : len(tables)]
    trainer.products = survey.products(generator)
    beyond_pairs = _distances(generator, of_triples)
    chances = [chdtrc(*misfit(generator, m)) for m in compress(of_triples, beyond_pairs > 0)]
    trainer.measurements += compress(of_triples, beyond_pairs > 0)

    # Then a close look at those that showed most: pairs beyond independence, triples beyond their pairs.
    cliques = pairs + triples
    distances = np.array([survey.distances[pair] for pair in pairs])
    distances *= np.where(np.isin(pairs, focus).any(axis=1), tuning.FOCUS_DISTANCE, 1)
    distances = np.r_[distances, beyond_pairs] + 1e-9
    most = np.clip((distances > 1e-9).sum(), 1, int(tuning.CLOSE_PER_COLUMN * len(schema.columns)))
    chosen = np.argsort(-distances, kind="stable")[:most]
    importance, share = np.sqrt(distances[chosen]), plan.wide * for_close / whole
    close = cut([cliques[index] for index in chosen], importance, share, tuning.CLOSE_SIGMAS)
    trainer.measurements += oracle.measure(PURPOSE, close, importance, share)
    trainer.fit(plan.steps * 2 // 3 if not plan.refinement else plan.steps // 3)
    _escape_traps(trainer, plan, target)
    return any(chance * len(of_triples) < FALSE_ALARM for chance in chances)


def _events_by_time(schema: Schema, encoding: Encoding) -> list[Table]:
    """A survival curve adds up the events of all earlier times, so they are counted at two resolutions.

    Later times are merged, as noise in many nearly empty cells would draw events past the horizon.
    """
    outcome = schema.outcome
    assert isinstance(outcome, TimeToEvent)
    starts = encoding[outcome.time].edges[:-1]
    early, cells = int(np.sum(starts <= outcome.last)), np.arange(len(starts))
    events = Axis.cut_at(outcome.column, encoding[outcome.column].edges[:-1])
    groupings = (
        np.where(cells < early, cells * groups // early, groups) for groups in (min(3, early), early)
    )
    return [(events, Axis(column=outcome.time, starts=starts, groups=groups)) for groups in groupings]


def _escape_traps(trainer: GeneratorTrainer, plan: Plan, target: list[int]) -> None:
    """An outcome such as `a xor b` can trap all components in one of its modes. A fresh start escapes."""
    watched = [
        m for m in trainer.measurements if len(m.table) == 1 or any(a.column in target for a in m.axes)
    ]
    for _ in range(RESTARTS):
        generator = trainer.generator
        gaps = (np.abs(m.shares - generator.table(m.axes)).max() - 5 * m.sigma for m in watched)
        if max(gaps) < TRAPPED:
            break
        trainer.restart()
        trainer.fit(plan.steps, pace=0.5, simple_first=True)
        trainer.fit(plan.steps // 2, pace=0.3)


def _distances(generator: Generator, measurements: list[Measurement]) -> Floats:
    """About how far each of the generator's marginals is from the real one in L1, beyond noise."""
    distances = []
    for measured in measurements:
        freedom, squares = misfit(generator, measured)
        excess = squares - freedom - 1.5 * (len(measured.table) - 1) * math.sqrt(2 * freedom)
        distances.append(measured.sigma * math.sqrt(max(excess, 0) * len(measured.shares)))
    return np.array(distances)


def misfit(generator: Generator, measured: Measurement) -> tuple[float, float]:
    """The degrees of freedom, and the χ² of the generator's marginal from the noisy one."""
    residuals = (measured.shares - generator.table(measured.axes)).reshape(shape(measured.table))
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
