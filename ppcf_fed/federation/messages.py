"""Everything that a server may ask of a hospital, and everything that a hospital may answer.

A request is checked in full here, before any row is touched, so that no patient can be the cause of
an error. Each task states its own charge.
"""

import math
from functools import cached_property
from hashlib import sha256
from importlib.metadata import version
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from ppcf_fed.data.schema import Schema
from ppcf_fed.data.visits import MAX_VISITS, Visits
from ppcf_fed.federation.moments import Moments
from ppcf_fed.federation.responses import Response
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.frozen import Bytes, Floats, Frozen, Ints, added
from ppcf_fed.models.classifier import Classifier
from ppcf_fed.models.features import Features
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.heads import Head
from ppcf_fed.models.layers import Layout, Network
from ppcf_fed.models.tables import Side, Table, denominator, row_length, shape
from ppcf_fed.models.trees import Trees
from ppcf_fed.privacy.ledger import Charge, Limit, RefusalError
from ppcf_fed.privacy.noise import GRID, MAX_SIGMA
from ppcf_fed.privacy.secure_aggregation import KEY_BYTES, position_of
from ppcf_fed.privacy.trust import Trust, Unit

VERSION = version("ppcf-fed")
MAX_CELLS = 2_000_000
MAX_TABLES = 25_000
MAX_AXES = 2_000
MAX_LOOKUPS = 20_000  # of a value in an axis, for each row: a tree makes one for each split
MAX_WIDTH = 1_024  # of a gradient
MAX_CRITIC_INPUTS = 128  # a hospital holds this many small integers for each row
MAX_HIDDEN = 256
MAX_BANDS = 1_000
MAX_ROWS = 1e9
LEAST_SAMPLE_RATE = 1e-7  # a coin has 53 bits, and would come up more often than a far lower rate is charged
AVERAGE_STEPS = 2.0**32  # to a unit of weight, in a masked average of networks
MAX_MAGNITUDE = 1e6  # so that no row can overflow a float


def _modest(values: Floats) -> Floats:
    if np.abs(values).max(initial=0) > MAX_MAGNITUDE:
        raise ValueError("a weight is too large")
    return values


Weights = Annotated[Floats, AfterValidator(_modest)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Noise = Annotated[float, Field(ge=0)]
Purpose = Annotated[str, Field(pattern=r"^[a-z ]{1,60}$")]


def _require_projection(terms: int, projection: Floats, widest: int) -> None:
    if projection.ndim != 2 or len(projection) != terms or not 0 < projection.shape[1] <= widest:
        raise ValueError("the projection does not fit the features")


def _require_room(charge: Charge) -> None:
    if charge.noise_multiplier * charge.sensitivity > MAX_SIGMA:
        raise ValueError("the noise would not fit in a sum")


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
        _require_projection(len(self.classifier.weights), self.projection, MAX_WIDTH)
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


class Bound(Frozen):
    """How many rows' worth one patient may add to a reply. Its sensitivity is that many times a row's."""

    visits: Annotated[float, Field(ge=1, le=MAX_VISITS)] = 1.0
    turn: Annotated[int, Field(ge=0, le=2**31)] = 0  # decides which visits count, of a patient with more

    def counted(self, visits: Visits) -> Visits:
        return visits.at_most(int(self.visits), self.turn)


class Enrol(Frozen):
    """The run's terms. A hospital that accepts them holds the server to them."""

    kind: Literal["enrol"] = "enrol"
    version: str = VERSION
    table_schema: Schema
    limit: Limit
    trust: Trust = "secure"
    noise_seed: str | None = None
    network: Layout | None = added(None)  # so that a hospital can refuse it before anything is spent


class SameMembers(Frozen):
    """Stands for the keys that the last masked sum listed, which would be most of a request's bytes.

    Masks bind the request, and so this digest: hospitals that remember different lists do not unmask.
    """

    count: Annotated[int, Field(ge=0, le=2**31)]
    digest: Annotated[str, Field(max_length=64)]

    @classmethod
    def of(cls, keys: bytes) -> Self:
        return cls(count=len(keys) // KEY_BYTES, digest=sha256(keys).hexdigest())

    def __len__(self) -> int:
        return self.count

    def listed(self, remembered: bytes) -> Bytes:
        """The keys themselves, or a refusal if those that a hospital remembers are others."""
        if self != self.of(remembered):
            raise RefusalError("this hospital does not remember those members")
        return np.frombuffer(remembered, np.uint8).reshape(-1, KEY_BYTES)


def _are_keys(members: SameMembers | Bytes) -> SameMembers | Bytes:
    if isinstance(members, np.ndarray) and members.shape[1:] != (KEY_BYTES,):
        raise ValueError("members must be public keys")
    return members


# Their public keys, one a row.
Members = Annotated[SameMembers | Bytes, Field(union_mode="left_to_right"), AfterValidator(_are_keys)]


class Sum(Frozen):
    """One part of a noisy sum. With no `members`, the hospital adds all the noise and no mask."""

    kind: Literal["sum"] = "sum"
    purpose: Purpose
    noise_multiplier: Noise
    query: Annotated[Query, Field(discriminator="kind")]
    bound: Bound = added(Bound())
    members: Members | None = None
    colluding: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _fits(self) -> Self:
        _require_room(self.charge)
        return self

    def with_keys(self, remembered: bytes) -> Self:
        """With the keys in the place of any `SameMembers`."""
        if not isinstance(self.members, SameMembers):
            return self
        return self.model_copy(update={"members": self.members.listed(remembered)})

    @property
    def keys(self) -> Bytes | None:
        assert not isinstance(self.members, SameMembers)
        return self.members

    @property
    def columns(self) -> set[int]:
        return self.query.columns

    @property
    def charge(self) -> Charge:
        return Charge(
            purpose=self.purpose,
            noise_multiplier=self.noise_multiplier,
            sensitivity=self.bound.visits * self.query.sensitivity,
            members=1 if self.members is None else len(self.members),
            colluding=self.colluding,
        )


class Average(Frozen):
    """The hospitals whose networks are averaged under masks, since one by itself describes its hospital."""

    members: Members
    colluding: Annotated[int, Field(ge=0)]
    sizes: Floats  # each one's `noisy_rows`, and its weight in the average

    @model_validator(mode="after")
    def _sizes_each_member(self) -> Self:
        if self.sizes.ndim != 1 or len(self.members) != len(self.sizes):
            raise ValueError("each member needs a public key and a size")
        if not ((self.sizes >= 1) & (self.sizes <= MAX_ROWS)).all():
            raise ValueError("a size is out of range")
        return self


class TrainCritic(Frozen):
    """DP-SGD on the deep discriminator, against the generator's rows, with all of the noise."""

    kind: Literal["critic"] = "critic"
    purpose: Purpose
    noise_multiplier: Noise
    sample_rate: Annotated[float, Field(ge=LEAST_SAMPLE_RATE, le=1)]
    steps: Annotated[int, Field(ge=1, le=100_000)]
    clip: Positive
    learning_rate: Positive
    momentum: Annotated[float, Field(ge=0, le=0.99)]
    noisy_rows: Annotated[float, Field(ge=1, le=MAX_ROWS)]  # stands in for the private, exact count
    generator: Generator
    features: Features
    projection: Weights
    hidden: Annotated[int, Field(ge=1, le=MAX_HIDDEN)]
    wasserstein_limit: Positive | None = None  # with one, a Wasserstein critic whose weights are cut to it
    weights: Weights
    seed: Annotated[int, Field(ge=0)]  # for the generator's rows alone
    average: Average | None = None  # with one, the reply is a masked part of it
    free_first: bool = added(False)  # as in `Counts`
    bound: Bound = added(Bound())

    @model_validator(mode="after")
    def _fits(self) -> Self:
        _require_projection(self.features.size, self.projection, MAX_CRITIC_INPUTS)
        if self.weights.shape != ((self.projection.shape[1] + 2) * self.hidden + 1,):
            raise ValueError("the weights do not fit the network")
        if not self.generator.is_mixture or self.generator.ranges:
            raise ValueError("the generator must be a plain mixture")
        _require_room(self.charge)
        return self

    def of_member(self, key: bytes) -> Self:
        """Masks cancel only where all got the same request, so each member finds its own size in it."""
        if self.average is None or self.keys is None:
            return self
        position = position_of(key, self.keys)
        own = {"noisy_rows": float(self.average.sizes[position]), "seed": self.seed + position}
        return self.model_copy(update=own)

    def with_keys(self, remembered: bytes) -> Self:
        """As `Sum.with_keys`."""
        if self.average is None or not isinstance(self.average.members, SameMembers):
            return self
        average = self.average.model_copy(update={"members": self.average.members.listed(remembered)})
        return self.model_copy(update={"average": average})

    @property
    def keys(self) -> Bytes | None:
        members = None if self.average is None else self.average.members
        assert not isinstance(members, SameMembers)
        return members

    @property
    def colluding(self) -> int:
        return 0 if self.average is None else self.average.colluding

    @property
    def share(self) -> float:
        """A member's weight in the average."""
        return 1.0 if self.average is None else self.noisy_rows / float(self.average.sizes.sum())

    @property
    def sensitivity(self) -> float:
        """In steps of `clip` / GRID, with room for floating point and for rounding the sum to those steps."""
        return self.bound.visits * 1.01 * GRID + math.sqrt(len(self.weights))

    @property
    def columns(self) -> set[int]:
        return set(self.features.knots)

    @property
    def charge(self) -> Charge:
        return Charge(
            purpose=self.purpose,
            noise_multiplier=self.noise_multiplier,
            sample_rate=self.sample_rate,
            steps=self.steps,
            sensitivity=self.sensitivity,
        )


Task = Enrol | Sum | TrainCritic


class RoundRequest(Frozen):
    """A task, with its place in a run."""

    run: Annotated[str, Field(pattern=r"^[0-9a-z]{1,64}$")]
    round: Annotated[int, Field(ge=0)]
    task: Annotated[Task, Field(discriminator="kind")]


class Enrolled(Frozen):
    name: str
    public_key: Bytes
    repeatable_noise: bool
    peers: int  # the fewest others that it will sum with
    colluding: int  # the fewest that a sum must allow for
    unit: Unit = "row"  # what it can vouch that each of its rows stands for
    size_class: Annotated[int, Field(ge=0, le=2**31)] = 0  # the number of rows for which it allows time
    all_visits: bool = added(False)  # whether its settings let a patient have several rows


class Summand(Frozen):
    vector: Ints


class CriticWeights(Frozen):
    weights: Floats
