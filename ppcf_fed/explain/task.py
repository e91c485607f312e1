"""What every method of explanation knows: the model's decision, the population, and what a change costs."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.rules.keeping import draw_keeping
from ppcf_fed.data.schema import Codes, Rows
from ppcf_fed.explain.moves import Moves
from ppcf_fed.explain.normal import confidence_of
from ppcf_fed.explain.population import Links, Residuals
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import Classifier, sigmoid
from ppcf_fed.release.model import Release

if TYPE_CHECKING:
    from ppcf_fed.explain.outside import OutsideModel

SYNTHETIC_ROWS = 4_096
LANDMARKS = np.array([0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995])
FILLINGS = np.linspace(0.025, 0.975, 9)
REFERENCES = 8
MOST_CODES = 1_000_000  # of one number, that are tried against its rules


class Task:
    """Every statistic here comes from the release, never from a table.

    The model is the release's own classifier, unless an `outside` one is given with its threshold.
    """

    def __init__(self, release: Release, outside: "OutsideModel | None" = None) -> None:
        self.schema, self.generator = release.manifest.table_schema, release.model.generator
        self.outside = outside
        self.classifier = outside or release.classifier
        self.threshold = outside.threshold if outside else release.manifest.threshold
        self.uncertainty = None if outside else release.model.uncertainty
        self.additive = isinstance(self.classifier, Classifier) and self.classifier.additive
        self.mutable = [column for column in self.schema.predictors if self.schema.specs[column].mutable]
        self.numeric, self.levels = self.schema.numeric, self.schema.levels
        self.rules = release.rules
        self.derived = [step.column for step in self.rules.steps]
        # The columns that a patient can act on.
        self.free = np.isin(np.arange(len(self.levels)), sorted(set(self.mutable) - set(self.derived)))

    @cached_property
    def ruled(self) -> bool:
        """Whether a change can break a rule, beyond those that `grids` see to."""
        conditions = self.rules.conditions
        gridded = {text for text, rule in conditions.items() if rule.columns in [(c,) for c in self.grids]}
        return any(
            self.free[list(rule.columns)].any() and rule.text not in gridded for rule in self.rules.rules
        )

    @cached_property
    def grids(self) -> dict[int, Ints]:
        """For each number with a rule of its own, such as to be a multiple of 5, the codes that keep it."""
        grids: dict[int, Ints] = {}
        for rule in self.rules.rules:
            condition, column = self.rules.conditions.get(rule.text), rule.columns[0]
            alone = condition is not None and condition.columns == (column,)
            if condition and alone and column in self.moves.numbers and self.levels[column] <= MOST_CODES:
                codes = grids.get(column, np.arange(self.levels[column]))
                values = self.schema.specs[column].values(codes)
                grids[column] = codes[
                    condition.of(np.broadcast_to(values[:, None], (len(codes), column + 1))) != 0
                ]
        return {column: codes for column, codes in grids.items() if len(codes)}

    @cached_property
    def moves(self) -> Moves:
        return Moves(self.schema, self.free)

    @cached_property
    def moves_away(self) -> Moves:
        return Moves(self.schema, self.free, away=True)

    @cached_property
    def synthetic(self) -> Codes:
        return draw_keeping(self.rules, self.generator, SYNTHETIC_ROWS, np.random.default_rng(0))

    @cached_property
    def residuals(self) -> Residuals:
        columns = [column for column in self.schema.predictors if column not in self.derived]
        return Residuals(self.schema, self.synthetic, columns, self.moves.numbers)

    @cached_property
    def links(self) -> Links:
        return Links(self.residuals)

    @cached_property
    def groups(self) -> Ints:
        """For each column, the first of those that move as one with it."""
        groups = np.arange(len(self.levels))
        groups[self.links.numbers] = self.links.numbers[self.links.groups]
        return groups

    def scores(self, patients: Rows, own: Codes, owners: Ints, rows: Codes) -> tuple[Floats, Floats]:
        """The risk and the log-odds of rows that are changed forms of their owners.

        An outside model gets each unchanged value as it was given, which may be finer than its code.
        """
        if self.outside:
            return self.outside.scores(rows, np.where(rows == own[owners], patients[owners], np.nan))
        log_odds = self.classifier.log_odds(rows)
        return sigmoid(log_odds), log_odds

    def risks(self, patients: Rows) -> Floats:
        own = self.schema.codes(patients)
        return self.outside.scores(own, patients)[0] if self.outside else self.classifier.risk(own)

    def flagged(self, risks: Floats) -> NDArray[np.bool_]:
        return risks >= self.threshold

    def wins(self, codes: Codes) -> NDArray[np.bool_]:
        """Which rows get the wanted outcome."""
        return np.asarray(self.flagged(self.classifier.risk(codes)) == self.schema.wanted_decision)

    def forecast(self, codes: Codes, log_odds: Floats) -> tuple[Floats, Floats]:
        """How far over its threshold another private run would put each row: the mean and the deviation."""
        assert self.uncertainty is not None
        assert isinstance(self.classifier, Classifier)
        drift, spread = self.uncertainty.forecast(self.classifier, codes)
        return log_odds - logit(self.threshold) + drift, spread.clip(min=1e-9)

    def confidences(self, codes: Codes, risks: Floats, log_odds: Floats) -> Floats:
        """The chance that another private run gives each row the decision that this one does."""
        gap, spread = self.forecast(codes, log_odds)
        return confidence_of(np.where(self.flagged(risks), gap, -gap) / spread)

    def quantiles(self, column: int, shares: Floats) -> Ints:
        """Codes at these ranks among the column's filled-in values."""
        return self.generator.encoding[column].density.filled_quantile(
            shares, self.schema.specs[column].levels
        )

    @cached_property
    def extremes(self) -> Ints:
        """The lowest and the highest code that is not rare, by the numbers that may change."""
        ends = [self.quantiles(column, LANDMARKS[[0, -1]]) for column in self.moves.numbers.tolist()]
        return np.array(ends, np.int64).reshape(-1, 2).T

    @cached_property
    def landmarks(self) -> Ints:
        """For each number that may change, the codes at which the classifier may bend, and both ends."""
        marks = [
            self.classifier.features.knots[column]
            if isinstance(self.classifier, Classifier)
            else np.r_[0, self.quantiles(column, LANDMARKS), self.schema.specs[column].levels]
            for column in self.moves.numbers.tolist()
        ]
        most = max([2, *map(len, marks)])
        padded = [np.pad(codes, (0, most - len(codes)), mode="edge") for codes in marks]
        return np.array(padded, np.int64).reshape(-1, most)

    @cached_property
    def references(self) -> tuple[Ints, Ints, Floats]:
        """A few values that stand for each predictor in the population: their columns, codes and shares."""
        parts = []
        for column in self.schema.predictors:
            values = self.synthetic[:, column]
            if self.numeric[column]:
                values = self.quantiles(column, (np.arange(REFERENCES) + 0.5) / REFERENCES)
            codes, counts = np.unique(values, return_counts=True)
            kept = np.argsort(-counts, kind="stable")[:REFERENCES]
            parts.append((np.full(len(kept), column), codes[kept], counts[kept] / counts[kept].sum()))
        columns, codes, shares = map(np.concatenate, zip(*parts, strict=True))
        return columns, codes, shares

    @cached_property
    def fillings(self) -> tuple[Ints, Ints]:
        """The values that each blank might have had, as columns and codes."""
        parts = {
            column: np.unique(self.quantiles(column, FILLINGS))
            if self.numeric[column]
            else np.arange(spec.levels)
            for column, spec in enumerate(self.schema.specs)
            if spec.missing
        }
        return np.repeat(list(parts), list(map(len, parts.values()))), np.concatenate(list(parts.values()))

    @cached_property
    def spreads(self) -> Floats:
        """Each number's median absolute deviation, in codes. Where that is zero, the mean one."""
        spreads = np.ones(len(self.numeric))
        for column in np.flatnonzero(self.numeric).tolist():
            values = self.quantiles(column, np.linspace(0.001, 0.999, 499))
            deviations = np.sort(np.abs(values - values[249]))
            spreads[column] = max(1, deviations[249] or deviations.mean())
        return spreads

    def efforts(self, own: Codes, new: Codes) -> Floats:
        """By column: a number's change in median absolute deviations, and 1 for any other change."""
        measured = self.numeric & (own < self.levels) & (new < self.levels)
        return np.where(measured, np.abs(new - own) / self.spreads, new != own)

    def distance(self, own: Codes, new: Codes) -> Floats:
        return np.asarray(self.efforts(own, new).sum(axis=-1))

    def affinity(self, codes: Codes) -> Floats:
        """How well each row's values belong together, in nats."""
        return self.generator.log_affinity(codes, self.schema.predictors).round(6)


def logit(risk: float) -> float:
    return math.log(risk / (1 - risk))
