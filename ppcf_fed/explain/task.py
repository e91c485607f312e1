"""What every method of explanation knows of a release: the decision, and what a change costs."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes
from ppcf_fed.explain.rules import Rules
from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.release.model import Release

SYNTHETIC_ROWS = 4_096
LANDMARKS = np.array([0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995])


class Task:
    """Every statistic here comes from the release, never from a table.

    The classifier may be any object with `log_odds` and `risk`. Our own is searched faster.
    """

    def __init__(self, release: Release) -> None:
        self.schema = release.manifest.table_schema
        self.threshold = release.manifest.threshold
        self.classifier, self.generator = release.model.classifier, release.model.generator
        self.additive = isinstance(self.classifier, Classifier) and not self.classifier.hidden.size
        self.mutable = [column for column in self.schema.predictors if self.schema.specs[column].mutable]
        self.numeric, self.levels = self.schema.numeric, self.schema.levels

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.schema)

    @cached_property
    def synthetic(self) -> Codes:
        return self.generator.sample(SYNTHETIC_ROWS, np.random.default_rng(0))

    def flagged(self, risks: Floats) -> NDArray[np.bool_]:
        return risks >= self.threshold

    def wins(self, codes: Codes) -> NDArray[np.bool_]:
        """Which rows get the wanted outcome."""
        return np.asarray(self.flagged(self.classifier.risk(codes)) == self.schema.wanted_decision)

    def quantiles(self, column: int, shares: Floats) -> Ints:
        """Codes at these ranks among the column's filled-in values."""
        return self.generator.encoding[column].density.filled_quantile(
            shares, self.schema.specs[column].levels
        )

    @cached_property
    def landmarks(self) -> Ints:
        """For each number that may change, the codes at which the classifier may bend, and both ends."""
        marks = [
            self.classifier.features.knots[column]
            if isinstance(self.classifier, Classifier)
            else np.r_[0, self.quantiles(column, LANDMARKS), self.schema.specs[column].levels]
            for column in self.rules.numbers.tolist()
        ]
        most = max([2, *map(len, marks)])
        padded = [np.pad(codes, (0, most - len(codes)), mode="edge") for codes in marks]
        return np.array(padded, np.int64).reshape(-1, most)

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
        """By column: a number's change in median absolute deviations, and 1 for a changed category."""
        return np.where(self.numeric, np.abs(new - own) / self.spreads, new != own)

    def distance(self, own: Codes, new: Codes) -> Floats:
        return np.asarray(self.efforts(own, new).sum(axis=-1))

    def affinity(self, codes: Codes) -> Floats:
        """How well each row's values belong together, in nats."""
        return self.generator.log_affinity(codes, self.schema.predictors).round(6)
