"""What the risk is fitted to."""

import numpy as np

from ppcf_fed.data.outcomes import TimeToEvent
from ppcf_fed.data.schema import Codes, Schema
from ppcf_fed.federation.responses import Curve, Response
from ppcf_fed.frozen import Floats
from ppcf_fed.models.survival import hazards

KNOTS = 64


def risk_response(schema: Schema, synthetic: Codes, risks: Floats) -> Response:
    """Where follow-up is censored, the synthetic rows and their `risks` say how the hazard builds up."""
    outcome = schema.outcome
    if not isinstance(outcome, TimeToEvent):
        return Response()
    times, steps = hazards(synthetic[:, outcome.time], outcome.labels(synthetic), -np.log1p(-risks))
    # A follow-up that ends at the horizon has seen it all.
    knots = np.unique(np.rint(np.linspace(0, 1, KNOTS) ** 2 * outcome.last).astype(np.int64))
    so_far = np.r_[0, np.cumsum(steps)][times.searchsorted(knots, side="right")] + 1e-9 * (knots + 1)
    return Response(seen=Curve(column=outcome.time, knots=knots, heights=so_far / so_far[-1]))
