"""What a hospital has spent, and the limit that it will not pass.

A limit turns (ε, δ) into one capacity that costs add up to. Both ways of counting stay valid when
each charge is chosen after seeing earlier replies: Gaussian DP (Smith and Thakurta 2022), and Rényi DP
at one order, fixed beforehand (Feldman and Zrnic 2021).
"""

import math
from typing import Annotated, Literal

from pydantic import Field
from scipy.optimize import brentq

from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy import accounting

# Held back from ε and δ for the correction of integer noise (see noise.py) and for rounding.
MARGIN = 0.001


class RefusalError(Exception):
    """A hospital's refusal. Its text goes to the server, so it never depends on a patient."""


class Charge(Frozen):
    """One reply. `noise_multiplier` is the noise that the guarantee counts on, over `sensitivity`."""

    purpose: str
    noise_multiplier: Annotated[float, Field(ge=0)]
    sample_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    steps: Annotated[int, Field(ge=1)] = 1
    distribution: Literal["discrete gaussian"] = "discrete gaussian"
    sensitivity: float = 1.0
    members: int = 1
    colluding: int = 0


class Limit(Frozen):
    epsilon: Annotated[float, Field(gt=0)] | None  # None is no privacy at all
    delta: Annotated[float, Field(gt=0, lt=1)]
    accounting: Literal["gaussian", "renyi"] = "gaussian"

    @property
    def order(self) -> float | None:
        if self.accounting == "gaussian" or self.epsilon is None:
            return None
        return accounting.best_order(self.epsilon, self.delta)

    @property
    def capacity(self) -> float:
        if self.epsilon is None:
            return math.inf
        epsilon, delta = self.epsilon * (1 - MARGIN), self.delta * (1 - MARGIN)
        if (order := self.order) is None:
            return accounting.gaussian_mu(epsilon, delta) ** 2
        return epsilon - accounting.renyi_overhead(order, delta)

    def cost(self, noise_multiplier: float, sample_rate: float = 1.0, steps: int = 1) -> float:
        if noise_multiplier < 1e-6:
            return math.inf
        if (order := self.order) is None:
            return steps / noise_multiplier**2  # Gaussian DP takes no credit for sampling
        return steps * accounting.renyi_divergence(noise_multiplier, sample_rate, order)

    def noise_for(self, cost: float, sample_rate: float = 1.0, steps: int = 1) -> float:
        """The least noise multiplier that costs no more than `cost`."""
        if cost == math.inf:
            return 0.0
        enough = 1.001 * math.sqrt(self.cost(1.0, steps=steps) / cost)
        least = brentq(lambda noise: self.cost(noise, sample_rate, steps) - cost, 1e-5, enough, rtol=1e-10)
        return float(least) * (1 + 1e-6)


class Ledger(Frozen):
    limit: Limit
    charges: tuple[Charge, ...] = ()

    @property
    def spent(self) -> float:
        return sum(self.limit.cost(c.noise_multiplier, c.sample_rate, c.steps) for c in self.charges)

    def charged(self, charge: Charge) -> "Ledger":
        """This ledger with one more charge, or a refusal if the limit does not cover it."""
        after = Ledger(limit=self.limit, charges=(*self.charges, charge))
        if not after.spent <= self.limit.capacity:
            left = 1 - self.spent / self.limit.capacity
            raise RefusalError(
                f"this would pass the limit of ε = {self.limit.epsilon:g}; {left:.1%} of the budget is left"
            )
        return after
