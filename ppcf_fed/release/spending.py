"""ledger.json: everything that was spent, in a form from which anyone can recompute the guarantee."""

from collections import defaultdict
from typing import Literal

from pydantic import Field

from ppcf_fed.errors import InputError
from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy.ledger import Charge, Limit
from ppcf_fed.release.model import LEDGER, Manifest, Release


class Spending(Frozen):
    format_version: int = 1
    private: bool
    epsilon: float | None
    delta: float
    neighbours: Literal["add or remove one patient", "add or remove one row"] = "add or remove one patient"
    hospitals_per_patient: int = 1  # the entries allow for it already
    accounting: Literal["gaussian", "renyi"]
    renyi_order: float | None
    hospitals: dict[str, list[Charge]]
    # Replies about patients who were not trained on. They are composed by themselves.
    held_out: dict[str, list[Charge]] = Field(default_factory=dict)

    @classmethod
    def of(cls, limit: Limit, hospitals: dict[str, list[Charge]], manifest: Manifest) -> "Spending":
        entries = {name: limit.published(charges) for name, charges in hospitals.items()}
        terms = limit.model_dump(exclude={"draft"})
        return cls(
            **terms,
            renyi_order=limit.order,
            hospitals=entries,
            private=manifest.private,
            neighbours=f"add or remove one {manifest.unit}",
        )

    @classmethod
    def of_release(cls, release: Release) -> "Spending":
        if LEDGER not in release.records:
            raise InputError(f"The release has lost its {LEDGER}. Copy it again, whole.")
        return cls.model_validate_json(release.records[LEDGER])

    def as_json(self) -> bytes:
        return self.model_dump_json(indent=2).encode()

    def shares(self) -> dict[str, float]:
        """The share of the budget that each purpose took, at the hospital that stayed longest."""
        if self.epsilon is None:
            return {}
        charges = max(self.hospitals.values(), key=len)
        delta = self.delta - sum(charge.threshold_delta for charge in charges)
        limit = Limit(epsilon=self.epsilon, delta=delta, accounting=self.accounting)
        costs: dict[str, float] = defaultdict(float)
        for charge in charges:
            costs[charge.purpose] += limit.cost(charge)
        return {purpose: cost / limit.capacity for purpose, cost in costs.items()}
