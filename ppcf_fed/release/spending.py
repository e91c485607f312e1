"""ledger.json: everything that was spent, in a form from which anyone can recompute the guarantee."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy.ledger import Charge, Limit
from ppcf_fed.release.model import FORMAT_VERSION

LEDGER = "ledger.json"


class Spending(Frozen):
    format_version: int = FORMAT_VERSION
    private: bool
    epsilon: float | None
    delta: float
    neighbours: Literal["add or remove one patient"] = "add or remove one patient"
    accounting: Literal["gaussian", "renyi"]
    renyi_order: float | None
    hospitals: dict[str, list[Charge]]

    @classmethod
    def of(cls, limit: Limit, hospitals: dict[str, list[Charge]], *, private: bool) -> "Spending":
        return cls(**limit.model_dump(), renyi_order=limit.order, hospitals=hospitals, private=private)

    @classmethod
    def read(cls, release: Path) -> "Spending":
        return cls.model_validate_json((release / LEDGER).read_bytes())

    def shares(self) -> dict[str, float]:
        """The share of the budget that each purpose took, at the hospital that stayed longest."""
        if self.epsilon is None:
            return {}
        limit = Limit(epsilon=self.epsilon, delta=self.delta, accounting=self.accounting)
        costs: dict[str, float] = defaultdict(float)
        for charge in max(self.hospitals.values(), key=len):
            costs[charge.purpose] += limit.cost(charge.noise_multiplier, charge.sample_rate, charge.steps)
        return {purpose: cost / limit.capacity for purpose, cost in costs.items()}
