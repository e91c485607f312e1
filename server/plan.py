"""How the budget is split. It follows from public and already private quantities, never from tuning."""

from dataclasses import dataclass

import numpy as np

ROW_COUNT = 0.005


@dataclass(frozen=True)
class Plan:
    """Shares of the budget. With `ROW_COUNT` they add up to one."""

    encoding: float
    wide: float
    deep: float
    classifier: float


def make_plan(discriminators: str, hospital_precision: float) -> Plan:
    """`hospital_precision` is a hospital's noisy rows over the noise that the whole budget buys."""
    encoding, classifier = 0.17, 0.30
    rest = 1 - ROW_COUNT - encoding - classifier
    # A deep discriminator carries its hospital's full noise, so it is worth more in a large hospital.
    earned = float(np.interp(hospital_precision, [500, 10_000], [0.02, 0.10]))
    deep = {"wide": 0.0, "deep": rest, "both": earned}[discriminators]
    return Plan(encoding=encoding, wide=rest - deep, deep=deep, classifier=classifier)
