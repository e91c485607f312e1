"""Trees of three soft splits, each as the one contrast of its leaves that no pair of its splits shows."""

from typing import Self

import numpy as np
from pydantic import model_validator

from ppcf_fed.data.schema import MAX_COLUMNS, Codes
from ppcf_fed.frozen import Floats, Frozen, Ints
from ppcf_fed.models.features import Features


class Trees(Frozen):
    """A tree's contrast is the product of its splits."""

    splits: Floats  # features by splits: each split's side, from -1 to 1, at each knot
    triples: Ints  # trees by their three splits

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if self.splits.ndim != 2 or self.splits.shape[1] > MAX_COLUMNS or (np.abs(self.splits) > 1).any():
            raise ValueError("the splits must be few, and from -1 to 1")
        if self.triples.shape[1:] != (3,) or not np.isin(self.triples, range(self.splits.shape[1])).all():
            raise ValueError("each tree needs three of the splits")
        return self

    def contrasts(self, features: Features, codes: Codes) -> Floats:
        """Rows by trees."""
        sides = features.of(codes) @ self.splits
        first, second, third = (sides.take(splits, axis=1) for splits in self.triples.T)
        return first * second * third
