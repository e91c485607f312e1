"""How many of a patient's visits count, chosen from noisy counts of the patients by their visits."""

import math
from dataclasses import dataclass

import numpy as np

from ppcf_fed.data.visits import MAX_VISITS
from ppcf_fed.federation.queries import VisitCounts
from ppcf_fed.frozen import Floats
from ppcf_fed.privacy.noise import GRID
from ppcf_server.federation import Federation

PURPOSE = "visits"
SHARE = 0.02
STARTS = (1, 2, 3, 4, 5, 7, 10, 15, 25, 45)  # the fewest visits in each band
CLEAR = 4  # sigmas, by which a band's patients must stand out from the noise
# A marginal's error from noise, over that from leaving visits out, for the root of each column.
NOISE_WEIGHT = 100


@dataclass(frozen=True)
class Attendance:
    """The noisy number of `patients` with each number of `visits`."""

    visits: Floats
    patients: Floats

    def counted(self, most: float = MAX_VISITS) -> float:
        """The rows, if each patient has `most` at most."""
        return float(self.patients @ np.minimum(self.visits, most))

    @property
    def mean(self) -> float:
        """A patient's visits."""
        return self.counted() / self.counted(1)

    @property
    def most(self) -> float:
        """The most visits that enough patients have to show."""
        return float(self.visits.max())

    def best_bound(self, noise: float, columns: int) -> int:
        """A higher bound leaves fewer visits out, and needs more noise (Amin et al. 2019)."""
        if not noise:
            return MAX_VISITS

        def error(most: int) -> float:
            rows = self.counted(most)
            return NOISE_WEIGHT * math.sqrt(columns) * noise * most / rows + 1 - rows / self.counted()

        return min(range(1, math.ceil(self.most) + 1), key=error)


ONE_EACH = Attendance(np.ones(1), np.ones(1))


def count_patients(
    federation: Federation, purpose: str, cuts: list[int], share: float
) -> tuple[Floats, float]:
    """The patients in each band of visits, and the noise in each."""
    noisy = federation.sum(purpose, VisitCounts(cuts=cuts), share, visits=1)
    return noisy.values / GRID, noisy.sigma / GRID


def measure_attendance(federation: Federation) -> Attendance:
    """The rounds to come pay for it."""
    federation.add_share(SHARE)
    patients, sigma = count_patients(federation, PURPOSE, list(STARTS[1:]), SHARE)
    middles = np.sqrt(np.array(STARTS) * (np.r_[STARTS[1:], MAX_VISITS + 1] - 1))
    seen = patients > CLEAR * sigma
    return Attendance(middles[seen], patients[seen]) if seen.any() else ONE_EACH
