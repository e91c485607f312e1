"""Censored times: the chance of no event so far, and how much a patient who left early counts."""

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.frozen import Floats, Ints


def hazards(times: Ints, events: NDArray[np.bool_], rates: Floats | None = None) -> tuple[Ints, Floats]:
    """Each distinct time, and its events over the patients who are still at risk.

    With each patient's relative rate, this is the baseline of proportional hazards (Breslow 1972).
    """
    distinct, which = np.unique(times, return_inverse=True)
    at_risk = np.cumsum(np.bincount(which, rates)[::-1])[::-1]
    return distinct, np.bincount(which, events) / at_risk


def kaplan_meier(times: Ints, events: NDArray[np.bool_], at: Ints) -> Floats:
    """The chance of no event up to each of these times, that one included (Kaplan and Meier 1958)."""
    distinct, steps = hazards(times, events)
    return np.r_[1, np.cumprod(1 - steps)][distinct.searchsorted(at, side="right")]


def censored_weights(risks: Floats, seen: Floats) -> Floats:
    """What a patient with no event counts as a negative one, given the share `seen` of their hazard.

    Under proportional hazards they got so far with chance (1 - r)^seen, and would still have the event by the
    horizon with chance y = 1 - (1 - r)^(1 - seen). The gradient of the observed log loss is then r - y
    (Dempster, Laird and Rubin 1977), which is that of a negative patient times (r - y) / r.
    """
    weights = (1 - risks) * np.expm1(-seen * np.log1p(-risks)) / risks
    return np.where(seen < 1, weights.clip(0, 1), 1.0)
