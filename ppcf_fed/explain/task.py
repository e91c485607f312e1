"""What every method of explanation works from: the decision, the rules, and what a change costs."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.frozen import Floats, Ints
from ppcf_fed.release.model import Release
from ppcf_fed.schema import Category, Codes, Number

PER_CHANGE = 0.5  # what one more changed column costs, in median absolute deviations


class Task:
    """Every statistic here comes from the release, never from a table."""

    def __init__(self, release: Release) -> None:
        self.schema = release.manifest.table_schema
        self.threshold = release.manifest.threshold
        self.classifier, self.generator = release.model.classifier, release.model.generator
        self.mutable = [column for column in self.schema.predictors if self.schema.specs[column].mutable]
        self.numeric = np.array([isinstance(spec, Number) for spec in self.schema.specs])

    def flagged(self, risks: Floats) -> NDArray[np.bool_]:
        return risks >= self.threshold

    def wins(self, codes: Codes) -> NDArray[np.bool_]:
        """Which rows get the wanted outcome."""
        return np.asarray(self.flagged(self.classifier.risk(codes)) == self.schema.wanted_decision)

    def lead(self, codes: Codes) -> Floats:
        """How far past the threshold each row is on the wanted side, in log-odds."""
        above = self.classifier.log_odds(codes) - np.log(self.threshold / (1 - self.threshold))
        return np.asarray(above if self.schema.wanted_decision else -above)

    def allows(self, column: int, own: Floats, new: Floats) -> NDArray[np.bool_]:
        """Whether the schema lets a patient's `own` value become the `new` one, which differs."""
        spec = self.schema.specs[column]
        change = new - own
        allowed = ~np.isnan(change) & (column in self.mutable)  # blanks are neither filled in nor made
        if spec.direction:
            allowed &= change > 0 if spec.direction == "up" else change < 0
        if isinstance(spec, Number):
            low, high = spec.values(np.array(spec.advisable_codes))
            allowed &= (low <= new) & (new <= high)
            if spec.max_change is not None:
                allowed &= np.abs(change).round(spec.places + 6) <= spec.max_change
        elif spec.transitions is not None:
            allowed &= np.isin(own * spec.levels + new, self._transitions[column])
        return np.asarray(allowed)

    def quantiles(self, column: int, shares: Floats) -> Ints:
        """Codes at these ranks among the column's filled-in values."""
        return self.generator.encoding[column].density.filled_quantile(
            shares, self.schema.specs[column].levels
        )

    def nearest_advisable(self, codes: Codes) -> Codes:
        ends = [s.advisable_codes if isinstance(s, Number) else (0, s.levels) for s in self.schema.specs]
        return np.clip(codes, *np.array(ends).T)

    @cached_property
    def spreads(self) -> Floats:
        """Each number's median absolute deviation, in codes. Where that is zero, the mean one."""
        spreads = np.ones(len(self.numeric))
        for column in np.flatnonzero(self.numeric).tolist():
            values = self.quantiles(column, np.linspace(0.001, 0.999, 500))
            deviations = np.abs(values - np.median(values))
            spreads[column] = max(1, np.median(deviations) or deviations.mean())
        return spreads

    def distance(self, own: Codes, new: Codes) -> Floats:
        """L1: numbers in median absolute deviations, and 1 for each changed category."""
        return np.asarray(np.where(self.numeric, np.abs(new - own) / self.spreads, new != own).sum(axis=-1))

    def oddness(self, own: Codes, new: Codes) -> Floats:
        """How much less the new values belong together than the patient's own, in nats."""
        before, after = (self.generator.log_affinity(codes, self.schema.predictors) for codes in (own, new))
        return np.maximum(before - after, 0).round(6)

    @cached_property
    def _transitions(self) -> dict[int, list[int]]:
        pairs = {}
        for column, spec in enumerate(self.schema.specs):
            if isinstance(spec, Category) and spec.transitions is not None:
                code = {name: index for index, name in enumerate(spec.categories)}
                moves = spec.transitions.items()
                pairs[column] = [
                    code[start] * spec.levels + code[end] for start, ends in moves for end in ends
                ]
        return pairs
