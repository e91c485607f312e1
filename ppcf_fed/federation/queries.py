"""The sums that a server may ask for, each with its sensitivity.

A query is checked in full here, before any row is touched, so that no patient can be the cause of an error.
"""

import math
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from ppcf_fed.data.schema import Schema
from ppcf_fed.data.visits import MAX_VISITS
from ppcf_fed.federation.moments import Moments
from ppcf_fed.federation.responses import Response
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.frozen import Floats, Frozen, added
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.heads import Head
from ppcf_fed.models.layers import Network
from ppcf_fed.models.tables import Side, Table, denominator, row_length, shape
from ppcf_fed.models.trees import Trees
from ppcf_fed.privacy.noise import GRID

MAX_CELLS = 2_000_000
MAX_TABLES = 25_000
MAX_AXES = 2_000
MAX_LOOKUPS = 20_000  # of a value in an axis, for each row: a tree makes one for each split
MAX_WIDTH = 1_024  # of a gradient
MAX_HIDDEN = 256
MAX_BANDS = 1_000
MAX_MAGNITUDE = 1e6  # so that no row can overflow a float


def _modest(values: Floats) -> Floats:
    if np.abs(values).max(initial=0) > MAX_MAGNITUDE:
        raise ValueError("a weight is too large")
    return values


Weights = Annotated[Floats, AfterValidator(_modest)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


def require_projection(terms: int, projection: Floats, widest: int) -> None:
    if projection.ndim != 2 or len(projection) != terms or not 0 < projection.shape[1] <= widest:
        raise ValueError("the projection does not fit the features")


class Counts(Frozen):
    """The wide discriminator's gradient on real rows: tables of counts, each times a whole weight."""

    kind: Literal["counts"] = "counts"
    axes: Annotated[list[Side], Field(max_length=MAX_AXES)]
    sides: list[Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1, max_length=4)]]
    weights: Annotated[list[Annotated[int, Field(ge=1, le=GRID)]], Field(min_length=1, max_length=MAX_TABLES)]
    free_first: bool = added(False)  # columns are numbered as in `Schema.free_first`

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if len(self.sides) != len(self.weights) or max(map(max, self.sides)) >= len(self.axes):
            raise ValueError("each table needs its axes and one weight")
        if self.cells > MAX_CELLS:
            raise ValueError("the tables are too large")
        if sum(len(side.axes) for side in self.axes) > MAX_LOOKUPS:
            raise ValueError("the trees are too large")
        if self.sensitivity > 64 * GRID:
            raise ValueError("the counts would not fit in a sum")
        return self

    @classmethod
    def of(cls, tables: list[Table], importance: Floats) -> Self:
        """Each table gets a part of the charge in proportion to its `importance`."""
        axes = {id(axis): axis for table in tables for axis in table}
        index = {key: position for position, key in enumerate(axes)}
        lengths = np.maximum([denominator(table) * row_length(table) for table in tables], 1)
        weights = np.maximum(1, GRID * np.sqrt(importance / importance.sum()) / lengths).astype(int)
        sides = [tuple(index[id(axis)] for axis in table) for table in tables]
        return cls(axes=list(axes.values()), sides=sides, weights=weights.tolist())

    @property
    def cells(self) -> int:
        sizes = shape(tuple(self.axes))
        return sum(math.prod(sizes[side] for side in sides) for sides in self.sides)

    @cached_property
    def tables(self) -> list[Table]:
        return [tuple(self.axes[side] for side in sides) for sides in self.sides]

    @property
    def columns(self) -> set[int]:
        return {axis.column for side in self.axes for axis in side.axes}

    @cached_property
    def sensitivity(self) -> float:
        parts = zip(self.weights, self.tables, strict=True)
        return math.hypot(1, *(weight * denominator(table) * row_length(table) for weight, table in parts))


class _OfClassifier(Frozen):
    classifier: Classifier
    response: Response = added(Response())

    @property
    def classifiers(self) -> list[Classifier]:
        return [self.classifier]

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        for classifier in self.classifiers:
            hidden, weights = _modest(classifier.hidden), _modest(classifier.weights)
            if hidden.ndim != 2 or len(hidden) != classifier.features.size or hidden.shape[1] > MAX_HIDDEN:
                raise ValueError("the hidden layer does not fit the features")
            if weights.shape != (sum(hidden.shape),) or not classifier.features.knots:
                raise ValueError("the weights do not fit the model")
            if classifier.network and len(classifier.network.embedding) != len(hidden):
                raise ValueError("the network does not fit the features")
        return self

    @property
    def columns(self) -> set[int]:
        return self.response.columns.union(*(classifier.features.knots for classifier in self.classifiers))

    @property
    def networks(self) -> list[Network]:
        return [classifier.network for classifier in self.classifiers if classifier.network]

    def fits(self, schema: Schema) -> bool:
        """Whether the schema has the outcome that this asks about."""
        return schema.target is not None

    @property
    def sensitivity(self) -> float:
        return GRID


class Gradient(_OfClassifier):
    """The classifier's gradient along the columns of `projection`, in steps of `clip` / GRID."""

    kind: Literal["gradient"] = "gradient"
    projection: Weights
    clip: Positive

    @model_validator(mode="after")
    def _fits(self) -> Self:
        require_projection(len(self.classifier.weights), self.projection, MAX_WIDTH)
        return self

    @property
    def width(self) -> int:
        return self.projection.shape[1]


class NetworkGradient(Gradient):
    """As `Gradient`, plus the gradient in a user's network. `ppcf_clients.network` explains the aims."""

    kind: Literal["network"] = "network"  # type: ignore[assignment]
    aims: list[Weights]  # for each linear layer, a direction of its outputs
    along: Weights  # from the aimed gradient to the values of the reply

    @model_validator(mode="after")
    def _aims_each_layer(self) -> Self:
        network = self.classifier.network
        if not network or [aim.shape for aim in self.aims] != [a.weight.shape[1:] for a in network.linear]:
            raise ValueError("each linear layer needs one aim")
        if self.along.shape != (network.tangents, self.width):
            raise ValueError("the directions do not fit the network")
        return self


class TreeGradient(Gradient):
    """The gradient along each tree's contrast, in place of a projection."""

    kind: Literal["trees"] = "trees"  # type: ignore[assignment]
    projection: Weights = Field(default_factory=lambda: np.empty(0))
    trees: Trees

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if len(self.trees.splits) != self.classifier.features.size or not 0 < self.width <= MAX_WIDTH:
            raise ValueError("the trees must be few, and fit the features")
        return self

    @property
    def width(self) -> int:
        return len(self.trees.triples)


class Risks(_OfClassifier):
    """The held-out patients by outcome and band of risk, in steps of 1 / GRID.

    Under censoring, what a patient's weight falls short of one counts as a third outcome.
    """

    kind: Literal["risks"] = "risks"
    cuts: Floats  # the lowest risk of each band but the first

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.cuts.ndim != 1 or len(self.cuts) >= MAX_BANDS or (np.diff(self.cuts) <= 0).any():
            raise ValueError("the cuts must be few, and rise")
        return self


class Losses(_OfClassifier):
    """The held-out patients' count, and each of the `head`'s losses as a share of its cap, in `step`s."""

    kind: Literal["losses"] = "losses"
    head: Annotated[Head, Field(discriminator="kind")]
    caps: Floats  # a greater loss counts as this

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.caps.shape != (self.head.LOSSES,) or self.caps.min() <= 0:
            raise ValueError("each loss needs a cap above zero")
        return self

    @property
    def classifiers(self) -> list[Classifier]:
        return [self.classifier, *self.head.classifiers]

    @property
    def step(self) -> int:
        """What a loss at its cap adds."""
        return int(GRID / math.sqrt(1 + len(self.caps)))

    def fits(self, schema: Schema) -> bool:
        return super().fits(schema) and schema.outcome.kind == self.head.kind


class VisitCounts(Frozen):
    """The patients by their number of visits, in steps of 1 / GRID."""

    kind: Literal["visits"] = "visits"
    cuts: Annotated[list[Annotated[int, Field(ge=2, le=MAX_VISITS)]], Field(max_length=MAX_VISITS)]

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.cuts != sorted(set(self.cuts)):
            raise ValueError("the cuts must rise")
        return self

    @property
    def columns(self) -> set[int]:
        return {0}

    @property
    def sensitivity(self) -> float:
        return GRID


OfOutcome = Gradient | NetworkGradient | TreeGradient | Risks | Losses
OfHeldOut = Risks | Losses  # nothing else reads the held-out patients
RowQuery = Counts | Moments | OfOutcome | Tallies  # a sum over rows, whose `sensitivity` is one row's
Query = RowQuery | VisitCounts
