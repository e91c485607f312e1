"""The tasks that a server may set a hospital, and all that a hospital may answer.

Like a query, a task is checked in full before any row is touched. Each states its own charge.
"""

import math
from hashlib import sha256
from importlib.metadata import version
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from ppcf_fed.data.schema import Schema
from ppcf_fed.data.visits import MAX_VISITS, Visits
from ppcf_fed.federation.queries import MAX_HIDDEN, Positive, Query, Weights, require_projection
from ppcf_fed.frozen import Bytes, Floats, Frozen, Ints, added
from ppcf_fed.models.features import Features
from ppcf_fed.models.generator import Generator
from ppcf_fed.models.layers import Layout
from ppcf_fed.privacy.ledger import Charge, Limit, RefusalError
from ppcf_fed.privacy.noise import GRID, MAX_SIGMA
from ppcf_fed.privacy.secure_aggregation import KEY_BYTES, position_of
from ppcf_fed.privacy.trust import Trust, Unit

VERSION = version("ppcf-fed")
MAX_CRITIC_INPUTS = 128  # a hospital holds this many small integers for each row
MAX_ROWS = 1e9
LEAST_SAMPLE_RATE = 1e-7  # a coin has 53 bits, and would come up more often than a far lower rate is charged
AVERAGE_STEPS = 2.0**32  # to a unit of weight, in a masked average of networks

Noise = Annotated[float, Field(ge=0)]
Purpose = Annotated[str, Field(pattern=r"^[a-z ]{1,60}$")]


def _require_room(charge: Charge) -> None:
    if charge.noise_multiplier * charge.sensitivity > MAX_SIGMA:
        raise ValueError("the noise would not fit in a sum")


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
        require_projection(self.features.size, self.projection, MAX_CRITIC_INPUTS)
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
