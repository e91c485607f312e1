"""Noisy marginals, as shares of all patients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppcf_fed.federation.queries import Counts
from ppcf_fed.frozen import Floats
from ppcf_fed.models.tables import Axis, Table, denominator, shape
from ppcf_server.budget import SYNTHESIZER
from ppcf_server.federation import Federation
from ppcf_server.visits import ONE_EACH, count_patients, measure_attendance

EVERYONE: Table = (Axis.cut_at(0, np.zeros(1, np.int64)),)
RECOUNT_SHARE = 0.015
RETURNING_SIGMAS = 3  # by which patients with several visits must stand out, to be counted more closely
LEAST_SIGMA = 2.0  # patients; even exact counts are not fitted more closely than this


@dataclass(frozen=True)
class Measurement:
    """A marginal as shares of all patients, flattened, with the standard deviation of the noise in each."""

    table: Table
    shares: Floats
    sigma: float

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The columns' axes, which are the sides themselves in a table with no tree or score."""
        return tuple(axis for side in self.table for axis in side.axes)


class MarginalOracle:
    """A table that is not centred also counts the patients, so `rows` gets more exact with each one."""

    def __init__(self, federation: Federation) -> None:
        self.federation = federation
        self.schema = federation.training.table_schema
        self.whole_noise = federation.sigma(1.0)  # in a count that the whole budget would buy
        self.interactions_possible = True  # until marginals of the outcome and two predictors rule them out
        self.budget = SYNTHESIZER  # the share of the whole that whoever is asking may spend
        self.attendance = ONE_EACH
        self._hospitals = len(federation.members)
        self._weighted_totals = self._weights = self._sigma = 0.0

    @property
    def rows(self) -> float:
        """The noisy number of rows that count, at the hospitals that are still in the run."""
        rows = self._weighted_totals / self._weights * len(self.federation.members) / self._hospitals
        return float(max(rows, self._sigma, 1.0))

    @property
    def patients(self) -> float:
        """The noisy number of patients behind those rows."""
        return self.rows * self.attendance.counted(1) / self.attendance.counted(self.federation.visits)

    def sigma(self, share: float, tables: int = 1) -> float:
        """The noise to expect in each cell's share if `tables` tables split a share of the budget."""
        return math.hypot(self.federation.sigma(share) * math.sqrt(tables), LEAST_SIGMA) / self.rows

    def take_census(self, share: float) -> None:
        """Count the rows, and settle how many of a patient's count. If nobody returns, that is one count."""
        federation = self.federation
        if not any(member.all_visits for member in federation.members.values()):
            return self.count(share)
        (once, returning), sigma = count_patients(federation, "row count", [2], share)
        if returning <= RETURNING_SIGMAS * sigma:
            self._hospitals, self._sigma = len(federation.members), math.hypot(sigma, LEAST_SIGMA)
            self._weighted_totals, self._weights = once / self._sigma**2, 1 / self._sigma**2
            return None
        self.attendance = measure_attendance(federation)
        federation.visits = self.attendance.best_bound(self.whole_noise, len(self.schema.columns))
        federation.add_share(share)
        self.whole_noise *= federation.visits
        return self.count(share)

    def count(self, share: float) -> None:
        self.measure("row count", [EVERYONE], np.ones(1), share)

    def measure(
        self, purpose: str, tables: Sequence[Table], importance: Floats, share: float
    ) -> list[Measurement]:
        query = Counts.of(list(tables), importance)
        noisy = self.federation.sum(purpose, query, share)
        if (hospitals := len(self.federation.members)) != self._hospitals:
            self._hospitals, self._weighted_totals, self._weights = hospitals, 0.0, 0.0
        parts = np.split(noisy.values, np.cumsum([math.prod(shape(table)) for table in tables])[:-1])
        scales = [weight * denominator(table) for weight, table in zip(query.weights, tables, strict=True)]
        counts = [part / scale for part, scale in zip(parts, scales, strict=True)]
        sigmas = [math.hypot(noisy.sigma / scale, LEAST_SIGMA) for scale in scales]
        for table, cells, sigma in zip(tables, counts, sigmas, strict=True):
            if denominator(table) == 1:
                self._weighted_totals += cells.mean() / sigma**2
                self._weights += 1 / (len(cells) * sigma**2)
        if not self._weights:  # a hospital was just lost, and centred tables do not tell how many are left
            self.federation.add_share(RECOUNT_SHARE)
            self.count(RECOUNT_SHARE)
        self._sigma = self._weights**-0.5
        return [
            Measurement(table, cells / self.rows, sigma / self.rows)
            for table, cells, sigma in zip(tables, counts, sigmas, strict=True)
        ]
