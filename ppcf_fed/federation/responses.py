"""What a classifier is fitted to or judged by: each row's label and its weight, both from 0 to 1.

Those bounds hold for any request that passes validation, so no number or time can raise a sensitivity.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ppcf_fed.data.schema import MAX_COLUMNS, Codes, Schema
from ppcf_fed.frozen import Floats, Frozen, Ints
from ppcf_fed.models.survival import censored_weights

MAX_KNOTS = 256
LEAST_REACH = 0.01


class Curve(Frozen):
    """A piecewise-linear function of one column's code, which is level beyond its outer knots."""

    column: Annotated[int, Field(ge=0, lt=MAX_COLUMNS)]
    knots: Ints
    heights: Floats

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if self.knots.ndim != 1 or self.heights.shape != self.knots.shape:
            raise ValueError("each knot needs one height")
        if not 0 < len(self.knots) <= MAX_KNOTS or (np.diff(self.knots.astype(float)) <= 0).any():
            raise ValueError("the knots must be few, and rise")
        if self.heights.min() < 0 or self.heights.max() > 1:
            raise ValueError("the heights must be from 0 to 1")
        return self

    def of(self, codes: Codes) -> Floats:
        return np.interp(codes[:, self.column], self.knots, self.heights).clip(0, 1)


class Response(Frozen):
    """By default, whether each row is positive, with every row counting alike."""

    labels: Curve | None = None
    weights: Curve | None = None
    seen: Curve | None = None  # the share of the hazard by the horizon that a follow-up of this length sees
    # A label counts as this far from the model at most: Huber's loss, which needs less noise.
    reach: Annotated[float, Field(ge=LEAST_REACH, le=1)] = 1.0

    @property
    def columns(self) -> set[int]:
        return {curve.column for curve in (self.labels, self.weights, self.seen) if curve}

    def of(self, schema: Schema, codes: Codes, risks: Floats) -> tuple[Floats, Floats]:
        """The rows' labels and weights, given the model's `risks` for them."""
        labels = self.labels.of(codes) if self.labels else schema.labels(codes).astype(float)
        weights = self.weights.of(codes) if self.weights else np.ones(len(codes))
        if self.seen:
            weights *= np.where(labels > 0, 1, censored_weights(risks, self.seen.of(codes)))
        return labels.clip(risks - self.reach, risks + self.reach), weights
