"""How far another private run on the same patients would move a row's distance from the threshold."""

from functools import cached_property

import numpy as np

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats, Frozen
from ppcf_fed.models.classifier import Classifier


class Uncertainty(Frozen):
    """With t a row's terms, its log-odds less the threshold's move by N(t · drift, |t factor|² + floor²)."""

    drift: Floats  # one for each of the classifier's weights
    factor: Floats  # a root of their covariance
    floor: float  # for what the weights do not describe, such as other knots

    def forecast(self, classifier: Classifier, codes: Codes) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each row's move."""
        moves = classifier.terms_times(codes, self._matrix)
        return moves[:, 0], np.sqrt(np.square(moves[:, 1:]).sum(axis=1) + self.floor**2)

    @cached_property
    def _matrix(self) -> Floats:
        return np.column_stack([self.drift, self.factor])
