"""What a hospital has spent, and the limit that it will not pass.

A limit turns (ε, δ) into one capacity that costs add up to. Both ways of counting stay valid when
each charge is chosen after seeing earlier replies: Gaussian DP (Smith and Thakurta 2022), and Rényi DP
at one order, fixed beforehand (Feldman and Zrnic 2021).
"""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from scipy.optimize import brentq

from ppcf_fed.data.schema import DraftCost
from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy import accounting

# Held back from ε and δ for the correction of integer noise (see noise.py) and for rounding.
MARGIN = 0.001
LEAST_LEFT = 0.02  # of the budget, after the draft
DRAFT = "drafting the schema"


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
    # A δ that the Gaussian mechanism does not account for, to be added to its own.
    threshold_delta: Annotated[float, Field(ge=0, exclude_if=lambda delta: not delta)] = 0.0

    def for_group(self, rows: int) -> "Charge":
        """The same reply, for a patient with so many rows in it. Sampling then earns no credit.

        μ-Gaussian DP for one row is mμ-Gaussian DP for m rows (Dong, Roth and Su 2019, Theorem 2.14).
        """
        if rows == 1:
            return self
        # Each further row brings a count nearer its threshold, where the normal's hazard rate is under 10.
        nearer = min(100, 10 * (rows - 1) / self.noise_multiplier) if self.threshold_delta else 0
        changes = {
            "noise_multiplier": self.noise_multiplier / rows,
            "sensitivity": self.sensitivity * rows,
            "sample_rate": 1.0,
            "threshold_delta": min(1, self.threshold_delta * rows * math.exp(nearer)),
        }
        return self.model_copy(update=changes)


def combined(drafts: Sequence[DraftCost]) -> DraftCost | None:
    """One draft that costs as much as all of these.

    Gaussian mechanisms compose to one, with 1/z² = Σ 1/zᵢ² for their noise multipliers (Dong, Roth and Su
    2019, Corollary 3.3). The chances that a threshold failed add up.
    """
    if len(drafts) < 2:
        return drafts[0] if drafts else None
    noise_multiplier = 1 / math.hypot(*(1 / draft.noise_multiplier for draft in drafts))
    return DraftCost.model_construct(noise_multiplier=noise_multiplier, delta=sum(d.delta for d in drafts))


class Limit(Frozen):
    """An (ε, δ), and the way in which charges are counted against it."""

    epsilon: Annotated[float, Field(gt=0)] | None  # None is no privacy at all
    delta: Annotated[float, Field(gt=0, lt=1)]
    accounting: Literal["gaussian", "renyi"] = "gaussian"
    draft: DraftCost | None = None  # spent before any request
    hospitals_per_patient: Annotated[int, Field(ge=1)] = 1

    @model_validator(mode="after")
    def _covers_the_draft(self) -> Self:
        if self.draft is None or self.epsilon is None:
            return self
        if self.capacity < LEAST_LEFT * self.model_copy(update={"draft": None}).capacity:
            (draft,) = self.published([])
            spent = accounting.gaussian_epsilon(1 / draft.noise_multiplier, self.delta)
            raise ValueError(
                f"drafting the schema spent ε = {spent:.2g} and δ = {draft.threshold_delta:.2g}, which "
                f"leaves too little of ε = {self.epsilon:g} and δ = {self.delta:g}. Raise them, draft "
                "with a lower --epsilon or --delta, or write the schema from public facts"
            )
        return self

    @property
    def order(self) -> float | None:
        """The Rényi order at which costs are counted, or None under Gaussian DP."""
        if self.accounting == "gaussian" or self.epsilon is None:
            return None
        return accounting.best_order(self.epsilon, self.delta)

    @property
    def capacity(self) -> float:
        """What is left for requests after the draft: μ(ε, δ)² in Gaussian DP, or else ε less the overhead."""
        if self.epsilon is None:
            return math.inf
        drafted = self.published([])
        # A threshold that fails with chance p adds p to δ, and under 2p to ε: see docs/privacy.md.
        failure = sum(charge.threshold_delta for charge in drafted)
        epsilon, delta = self.epsilon * (1 - MARGIN) - 2 * failure, self.delta * (1 - MARGIN) - failure
        if min(epsilon, delta) <= 0:
            return 0.0
        order, spent = self.order, sum(self._own_cost(charge.noise_multiplier) for charge in drafted)
        if order is None:
            return accounting.gaussian_mu(epsilon, delta) ** 2 - spent
        return epsilon - accounting.renyi_overhead(order, delta) - spent

    def published(self, charges: Iterable[Charge]) -> list[Charge]:
        """The draft's charge and a hospital's own, as they weigh on a patient at all their hospitals."""
        if self.draft and self.epsilon is not None:  # which may have met them under an id from each hospital
            noise, delta = self.draft.noise_multiplier, self.draft.delta
            charges = [Charge(purpose=DRAFT, noise_multiplier=noise, threshold_delta=delta), *charges]
        return [charge.for_group(self.hospitals_per_patient) for charge in charges]

    @property
    def whole_budget(self) -> Charge:
        """One reply that costs all of the capacity."""
        return Charge(purpose="a whole run", noise_multiplier=self.noise_for(self.capacity))

    def cost(self, charge: Charge) -> float:
        """What a reply takes from the capacity, for a patient at `hospitals_per_patient` hospitals.

        With noise multiplier z, sampling rate q and T steps, that is μ² = T / z² in Gaussian DP (Dong, Roth
        and Su 2019, Corollary 3.3), and T times the divergence of one step in Rényi DP (Mironov 2017,
        Proposition 1).
        """
        return self._cost_of(charge.noise_multiplier, charge.sample_rate, charge.steps)

    def _cost_of(self, noise_multiplier: float, sample_rate: float, steps: int) -> float:
        group = self.hospitals_per_patient  # as in `Charge.for_group`
        return self._own_cost(noise_multiplier / group, sample_rate if group == 1 else 1.0, steps)

    def _own_cost(self, noise_multiplier: float, sample_rate: float = 1.0, steps: int = 1) -> float:
        if noise_multiplier < 1e-6:
            return math.inf
        if (order := self.order) is None:
            return steps / noise_multiplier**2  # Gaussian DP takes no credit for sampling
        return steps * accounting.renyi_divergence(noise_multiplier, sample_rate, order)

    def noise_for(self, cost: float, sample_rate: float = 1.0, steps: int = 1) -> float:
        """The least noise multiplier that costs no more than `cost`."""
        if cost == math.inf:
            return 0.0
        enough = 1.001 * math.sqrt(self._cost_of(1.0, 1.0, steps) / cost)
        least = brentq(
            lambda noise: self._cost_of(noise, sample_rate, steps) - cost, 1e-5, enough, rtol=1e-10
        )
        return float(least) * (1 + 1e-6)


class Ledger(Frozen):
    """The charges so far, under one limit."""

    limit: Limit
    charges: tuple[Charge, ...] = ()

    @property
    def spent(self) -> float:
        """The sum of the charges' costs, to compare with the limit's capacity."""
        return sum(map(self.limit.cost, self.charges))

    def charged(self, charge: Charge) -> "Ledger":
        """This ledger with one more charge, or a refusal if the limit does not cover it."""
        after = Ledger(limit=self.limit, charges=(*self.charges, charge))
        if not after.spent <= self.limit.capacity:
            left = 1 - self.spent / self.limit.capacity
            raise RefusalError(
                f"this would pass the limit of ε = {self.limit.epsilon:g}; {left:.1%} of the budget is left"
            )
        return after
