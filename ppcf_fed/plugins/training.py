"""What a synthesizer and a classifier implement, and all that they get to see of the hospitals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppcf_fed.frozen import Floats

if TYPE_CHECKING:
    import pandas as pd

    from ppcf_fed.data.schema import Schema


@dataclass(frozen=True)
class Marginal:
    """The patients of all hospitals, counted by the cells of a few columns, with Gaussian noise."""

    clique: tuple[str, ...]
    counts: Floats  # one axis for each column of the clique; a count may be negative
    sigma: float  # the standard deviation of the noise in each count


@dataclass(frozen=True)
class NoisyGradient:
    """A sum of the patients' gradients, with Gaussian noise."""

    values: Floats
    sigma: float  # the standard deviation of the noise in each value


@dataclass(frozen=True)
class RiskModel:
    """A network with at most one hidden layer, on the vector x that `Oracle.one_hot` gives a patient:

    log-odds = intercept + x @ weights + relu(x @ hidden + hidden_bias) @ output
    """

    intercept: float
    weights: ArrayLike
    hidden: ArrayLike | None = None
    hidden_bias: ArrayLike | None = None
    output: ArrayLike | None = None


class Oracle(Protocol):
    """The hospitals, as noisy sums that they charge for.

    A `share` is a part of the plug-in's own budget, so its shares add up to one at most. A column's *cells*
    are its categories, or bands of its numbers, and then the blank if it may be blank. They count from 0.
    """

    @property
    def schema(self) -> "Schema":
        """The table's public facts, among them `names` and `target`."""

    @property
    def rows(self) -> float:
        """The noisy number of patients."""

    @property
    def sizes(self) -> dict[str, int]:
        """The number of cells of each column."""

    @property
    def left(self) -> float:
        """The share that is not spent yet."""

    def discretize(self, share: float) -> list[Marginal]:
        """Find bands of about equal mass for each number, and give each column's marginal over them.

        Only a synthesizer may, as its first question. Otherwise a number has 16 bands of equal width.
        """

    def marginals(self, cliques: Sequence[Sequence[str]], share: float) -> list[Marginal]:
        """Measure cliques of one to four columns in one exchange, each with the same noise."""

    def noise(self, share: float, cliques: int = 1) -> float:
        """The `sigma` that so many cliques would get for this share. Asking costs nothing."""

    def synthetic(self, rows: int) -> "pd.DataFrame":
        """For a classifier: rows of cells from the trained synthesizer. They cost nothing."""

    def one_hot(self, cells: "pd.DataFrame") -> Floats:
        """Each row's input to a `RiskModel`: all predictors' cells side by side, in the schema's order."""

    def labels(self, cells: "pd.DataFrame") -> NDArray[np.bool_]:
        """Which rows have the outcome whose risk is predicted."""

    def gradient(self, model: RiskModel, share: float, clip: float = 1.0) -> NoisyGradient:
        """The log loss's gradient in `intercept`, `weights` and `output`, in that order, over all patients.

        Each patient is weighted so that their gradient would be within `clip` under either outcome.
        """


class Synthesizer(Protocol):
    """Learns synthetic patients from noisy sums."""

    def fit(self, oracle: Oracle, rows: int, random: np.random.Generator) -> "pd.DataFrame":
        """Give `rows` rows of cells, with a column for each of the schema's. Draw only from `random`."""


class Classifier(Protocol):
    """Learns the risk of the outcome from synthetic rows and noisy sums."""

    def fit(self, oracle: Oracle, random: np.random.Generator) -> RiskModel:
        """Give the trained model. Draw only from `random`."""
