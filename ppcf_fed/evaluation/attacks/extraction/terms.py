"""The terms of our surrogate, which is linear in them: slopes, bends, and hidden units that are aimed."""

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.evaluation.attacks.population import Population
from ppcf_fed.frozen import Floats

UNITS = 250
KNOT_SHARES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.995)
# Prior variances, in log-odds.
SLOPE, BEND, INTERACTION, CONSTANT = 0.3, 0.05, 1.0, 10.0
UNAIMED = 0.1  # the part of a unit's variance that goes to all directions alike
ROWS_AIMED_BY = 1_000


class Terms:
    def __init__(self, population: Population, random: np.random.Generator) -> None:
        self.population, predictors = population, population.schema.predictors
        self._known = population.inputs(population.draw(ROWS_AIMED_BY, random))
        widths = [population.column(population.rows[:1], column).shape[1] for column in predictors]
        bends = [
            (place, knot)
            for place in np.cumsum([0, *widths[:-1]])[population.numeric[predictors]]
            for knot in np.unique(np.quantile(self._known[:, place], KNOT_SHARES))
        ]
        self._bent, self._knots = np.array([p for p, _ in bends], int), np.array([knot for _, knot in bends])
        self._draws = random.normal(0, 1, (sum(widths), UNITS))
        self._point(self._draws)
        self.families = np.repeat(np.arange(len(widths) + 3), [*widths, len(bends), UNITS, 1])
        self.variances = np.array([*[SLOPE] * len(widths), BEND, INTERACTION / UNITS, CONSTANT])

    def of(self, codes: Codes | Floats) -> Floats:
        inputs = self.population.inputs(codes)
        bends, units = inputs[:, self._bent] - self._knots, inputs @ self._hidden + self._biases
        return np.c_[inputs, np.abs(bends) / 2, np.abs(units), np.ones(len(codes))]

    def aim(self, weights: Floats) -> None:
        """Turn the units to the directions in which the surrogate's slope varies: a model has few."""
        bends, units = np.split(weights[len(self._hidden) : len(self.families) - 1], [len(self._bent)])
        slopes = np.sign(self._known @ self._hidden + self._biases) * units @ self._hidden.T
        np.add.at(slopes.T, self._bent, (np.sign(self._known[:, self._bent] - self._knots) * bends / 2).T)
        _, sizes, directions = np.linalg.svd(slopes - slopes.mean(axis=0), full_matrices=False)
        sizes = np.sqrt(sizes**2 / (np.mean(sizes**2) + 1e-30) + UNAIMED)
        self._point(directions.T * sizes @ directions @ self._draws)

    def _point(self, hidden: Floats) -> None:
        """Each unit has unit variance, and bends at one of the known rows."""
        self._hidden = hidden / ((self._known @ hidden).std(axis=0) + 1e-6)
        self._biases = -np.einsum("ui,iu->u", self._known[:UNITS], self._hidden)
