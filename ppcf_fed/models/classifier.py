"""The risk model: a piecewise-linear curve for each column, and a hidden layer where columns interact."""

from functools import cached_property
from typing import Any

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats, Frozen, Ints, added
from ppcf_fed.models.features import Features
from ppcf_fed.models.layers import Network

NETWORK_ROWS = 1_024  # at once, since a network holds every layer's units for each


class Classifier(Frozen):
    features: Features
    hidden: Floats  # features by hidden units, of which a logistic model has none
    weights: Floats  # the curves' heights at each knot, and then each hidden unit's weight
    network: Network | None = added(None)  # a user's own, whose output is added

    @property
    def additive(self) -> bool:
        """Whether the curves are all of it."""
        return not self.hidden.size and self.network is None

    def changed(self, **fields: Any) -> "Classifier":
        """With other fields. `model_copy` would keep the cached first layer."""
        return Classifier(**{name: getattr(self, name) for name in Classifier.model_fields} | fields)

    def terms_times(self, codes: Codes, matrix: Floats) -> Floats:
        """The features and the hidden units, side by side, times `matrix`."""
        features = self.features.of(codes)
        product = features @ matrix[: len(self.hidden)]
        if self.hidden.size:
            # As a sparse product, because a dense one rounds differently from one batch to another.
            # Its zeros are stored too, or the time taken would tell how many units the rows set off.
            units = np.maximum(features @ self.hidden, 0)
            rows, width = units.shape
            layout = np.tile(np.arange(width), rows), np.arange(rows + 1) * width
            product += type(features)((units.ravel(), *layout), units.shape) @ matrix[len(self.hidden) :]
        return product

    def log_odds(self, codes: Codes) -> Floats:
        """Free of dense products, so that a row gets the same result in any batch, to the last bit."""
        if self.network is None:
            return self._built_in(codes)
        pieces = np.array_split(codes, 1 + len(codes) // NETWORK_ROWS)
        own = [self.network.run(self.features.of(piece) @ self.network.embedding) for piece in pieces]
        return self._built_in(codes) + np.concatenate(own)

    def _built_in(self, codes: Codes) -> Floats:
        if not self.hidden.size:
            return self._heights(*self.features.place(codes)).sum(axis=1)
        sums = self.features.of(codes) @ self._first_layer
        return sums[:, 0] + (np.maximum(sums[:, 1:], 0) * self.weights[len(self.hidden) :]).sum(axis=1)

    def curve(self, columns: Ints, codes: Ints) -> Floats:
        """What each of these values adds to the log-odds through its column's curve."""
        return self._heights(*self.features.place_values(columns, codes))

    @cached_property
    def _first_layer(self) -> Floats:
        return np.column_stack([self.weights[: len(self.hidden)], self.hidden]).copy(order="C")

    def _heights(self, lower: Ints, upper: Ints, share: Floats) -> Floats:
        return self.weights[lower] * (1 - share) + self.weights[upper] * share

    def risk(self, codes: Codes) -> Floats:
        return sigmoid(self.log_odds(codes))


def sigmoid(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.minimum(np.maximum(log_odds, -30), 30)))


def influence(risks: Floats, norms: Floats, clip: float, reach: float = 1.0) -> Floats:
    """The weight that keeps a row's gradient within `clip` whichever outcome the row has.

    Clipping the gradient itself would shrink rare outcomes most, and so understate every risk.
    """
    return clip / np.maximum(largest_errors(risks, reach) * norms, clip)


def largest_errors(risks: Floats, reach: float) -> Floats:
    """How far a label can be from each risk, if it counts as `reach` away at most."""
    return np.minimum(np.maximum(risks, 1 - risks), reach)
