"""What noisy gradients tell of the best weights, and what another run's would tell.

Near the best weights θ of these patients, a gradient taken at w reads g = S (w - θ) + noise, with the slope S
from synthetic rows. So all readings come to one linear observation, `evidence` = J θ + N(0, J), of precision
J = Σ Sᵀ S / variance (Bishop 2006, section 2.3.3).
"""

from dataclasses import dataclass

import numpy as np

from ppcf_fed.frozen import Floats, Ints
from ppcf_server.classifier.tuned import SLOPE_ERROR, TAILS


@dataclass(frozen=True)
class Reading:
    """A noisy gradient: about `slope @ (weights - best)`."""

    weights: Floats
    gradient: Floats
    slope: Floats
    sigma: float

    def variance(self, best: Floats) -> float:
        """The slope comes from synthetic rows, so a reading is less exact the further off it was taken."""
        return float(self.sigma**2 + SLOPE_ERROR**2 * np.mean((self.slope @ (self.weights - best)) ** 2))


@dataclass(frozen=True)
class Posterior:
    """Of the population's weights. The mean is `gain @ evidence`."""

    mean: Floats
    covariance: Floats
    gain: Floats
    precision: Floats  # J
    evidence: Floats
    sample_prior: Floats  # the covariance of θ before any reading
    shift: Floats | float = 0.0  # that was added afterwards, as another run would add it

    def rerun(self) -> tuple[Floats, Floats]:
        """The mean and covariance of what another run would estimate, on the same patients.

        Here θ ~ N(V evidence, V), with V = (J + sample_prior⁻¹)⁻¹. That run gives gain (J θ + N(0, J)).
        """
        prior, precision = self.sample_prior, self.precision
        sample = np.linalg.solve(np.eye(len(prior)) + prior @ precision, prior)
        evidence_covariance = precision @ sample @ precision + precision
        mean = self.gain @ precision @ sample @ self.evidence + self.shift
        return mean, self.gain @ evidence_covariance @ self.gain.T


def posterior(readings: list[Reading], curvature: Floats, families: Ints) -> Posterior:
    """Under a Student-t prior on each family of weights, as few columns matter much.

    A family's variance is (TAILS + Σ E[w²]) / (TAILS + size), by variational Bayes (Bishop, section 10.6.3).
    """
    mean, variances, identity = readings[-1].weights, np.ones(len(curvature)), np.eye(len(curvature))
    for _ in range(2):
        precision, evidence = np.zeros_like(curvature), np.zeros(len(curvature))
        for reading in readings:
            scaled = reading.slope.T / reading.variance(mean)
            precision += scaled @ reading.slope
            evidence += scaled @ (reading.slope @ reading.weights - reading.gradient)
        # These patients are only a sample: θ lies about the population's weights with covariance H⁻¹.
        both = precision + curvature
        ridge = 1e-10 * np.trace(both) * identity
        discount = np.linalg.solve(both + ridge, curvature).T
        discounted = discount @ precision
        for _ in range(6):
            covariance = np.linalg.inv((discounted + discounted.T) / 2 + np.diag(1 / variances))
            mean = covariance @ (discount @ evidence)
            squares = np.bincount(families, mean**2 + np.diag(covariance))
            variances = ((TAILS + squares) / (TAILS + np.bincount(families)))[families]
    sample_prior = np.diag(variances) + np.linalg.inv(curvature + np.diag(1 / variances))
    return Posterior(
        mean, np.asarray(covariance, float), covariance @ discount, precision, evidence, sample_prior
    )
