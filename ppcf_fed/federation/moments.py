"""The query that measures all pairs of columns at once: the sum of each row's products of features.

A row's vector holds f_a ⊗ f_b for every pair of columns a < b, so with s_a = ‖f_a‖² its squared length is
Σ_{a<b} s_a s_b. Each row is scaled down to the length `clip`, as a gradient is in DP-SGD. Common values have
short features, so a usual row is far shorter than the longest, and needs far less noise.
"""

from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ppcf_fed.data.schema import MAX_COLUMNS, Codes
from ppcf_fed.frozen import Floats, Frozen, Ints
from ppcf_fed.models.tables import Axis

MAX_FEATURES = 1_024  # of all columns
MAX_GROUPS = 2_048  # of one column
MAX_FEATURE = 2**12  # so that floats hold every sum of 4,096 rows exactly
MAX_CLIP = 2**18
WEIGHT_STEPS = 2**8  # of a row that is not scaled down


class Moments(Frozen):
    """The products of features of different axes, row by row of their matrix, times each row's weight."""

    kind: Literal["moments"] = "moments"
    axes: Annotated[list[Axis], Field(min_length=2, max_length=MAX_COLUMNS)]
    features: list[Ints]  # for each axis, its groups by its features
    clip: Annotated[int, Field(ge=1, le=MAX_CLIP)]
    free_first: bool = False  # columns are numbered as in `Schema.free_first`

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if len(self.features) != len(self.axes):
            raise ValueError("each axis needs its features")
        for axis, features in zip(self.axes, self.features, strict=True):
            if features.ndim != 2 or not features.size or not len(features) == axis.size <= MAX_GROUPS:
                raise ValueError("each group needs its features")
            if features.min() < -MAX_FEATURE or features.max() > MAX_FEATURE:
                raise ValueError("a feature is too large")
        if self.width > MAX_FEATURES:
            raise ValueError("there are too many features")
        return self

    @property
    def width(self) -> int:
        """The number of features of a row."""
        return sum(features.shape[1] for features in self.features)

    @property
    def columns(self) -> set[int]:
        """The columns that it reads."""
        return {axis.column for axis in self.axes}

    @property
    def sensitivity(self) -> float:
        """With room for the rounding of a row's length."""
        return WEIGHT_STEPS * self.clip + 1

    @cached_property
    def owners(self) -> Ints:
        """The axis of each feature."""
        return np.repeat(np.arange(len(self.axes)), [features.shape[1] for features in self.features])

    def of_rows(self, codes: Codes) -> tuple[Floats, Floats]:
        """Each row's features, and the length of its products."""
        parts, before, squared = [], np.zeros(len(codes)), np.zeros(len(codes))
        for axis, features in zip(self.axes, self.features, strict=True):
            groups = axis.place_rows(codes)
            parts.append(features.astype(float)[groups])
            own = np.square(features).sum(axis=1)[groups]
            squared += before * own
            before += own
        return np.hstack(parts), np.sqrt(squared)

    def weights(self, lengths: Floats) -> Floats:
        """Whole numbers, rounded down so that they cannot lengthen a row."""
        return np.floor(WEIGHT_STEPS * self.clip / np.maximum(lengths, self.clip))

    def total(self, codes: Codes) -> Ints:
        """The exact sum over 4,096 rows at most."""
        features, lengths = self.of_rows(codes)
        products = (features.T * self.weights(lengths)) @ features
        return np.asarray(products[np.less.outer(self.owners, self.owners)].astype(np.int64))
