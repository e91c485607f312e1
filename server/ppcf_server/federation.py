"""The hospitals as the protocol sees them: ask a question, pay a share of the budget, get a noisy answer."""

import math
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from flwr.serverapp import Grid
from safetensors import SafetensorError

from ppcf_fed.errors import TrainingError
from ppcf_fed.federation.messages import (
    AVERAGE_STEPS,
    Average,
    Bound,
    Enrol,
    Enrolled,
    RoundRequest,
    SameMembers,
    Sum,
    Summand,
    Task,
    TrainCritic,
)
from ppcf_fed.federation.moments import Moments
from ppcf_fed.federation.queries import Counts, Query
from ppcf_fed.federation.runtimes.flower import address
from ppcf_fed.federation.transport import REFUSED, from_content
from ppcf_fed.frozen import Bytes, Floats, Frozen, Record, pack, unpack
from ppcf_fed.models.layers import Layout
from ppcf_fed.privacy import secure_aggregation
from ppcf_fed.privacy.ledger import Charge
from ppcf_fed.settings import Training

PATIENCE_SECONDS = 600


class BudgetSpentError(TrainingError):
    """Redoing a sum without a lost hospital would cost more than is left."""


class TooFewError(TrainingError):
    """Fewer hospitals are left than one of them will sum with."""


class Deployment(Frozen):
    """What a real coordinator adds to the training's settings."""

    run: str  # with the same name and the same replies, a run repeats its requests byte for byte
    noise_seed: str | None = None


@dataclass(frozen=True)
class Noisy:
    """A sum over the hospitals, with its noise."""

    values: Floats
    sigma: float  # the standard deviation of the noise in each


class Federation:
    """One run's hospitals, and the budget that is left to spend on them."""

    def __init__(
        self,
        grid: Grid,
        run_id: int,
        training: Training,
        on_spend: Callable[[float], None],
        deployment: Deployment | None = None,
    ) -> None:
        self.training = training
        self._grid, self._run_id, self._on_spend = grid, run_id, on_spend
        self._deployment, self._round = deployment or Deployment(run=secrets.token_hex(16)), 0
        self._unspent = training.limit.capacity
        self._shares_to_come = 1.0
        self._listed: SameMembers | None = None  # the keys that every hospital remembers
        self.members: dict[int, Enrolled] = {}
        self.charges: dict[str, list[Charge]] = {}
        self.repeatable_noise = False
        self.unit = training.unit
        self.visits = 1  # how many of one patient count, once the patients' visits are counted
        self.noisy_rows = 0.0  # once they are counted
        self.free_first = False  # whether marginals and critics number columns as `Schema.free_first` does

    def enrol(self, network: Layout | None = None) -> None:
        """Agree the run's terms with every hospital. No row is read, and nothing is spent."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(nodes := list(self._grid.get_node_ids())) < self.training.hospitals:
            if time.monotonic() > deadline:
                raise TrainingError(f"Only {len(nodes)} of {self.training.hospitals} hospitals connected.")
            time.sleep(0.1)
        terms = Enrol(
            table_schema=self.training.table_schema,
            limit=self.training.limit,
            trust=self.training.trust,
            noise_seed=self._deployment.noise_seed,
            network=network,
        )
        replies = self._exchange(dict.fromkeys(nodes, terms), Enrolled)
        # By name, because node ids differ from one runtime to another.
        self.members = dict(sorted(replies.items(), key=lambda item: (len(item[1].name), item[1].name)))
        self.charges = {member.name: [] for member in self.members.values()}
        if len(self.charges) < len(self.members):
            raise TrainingError("Two hospitals have the same name. Rename one.")
        self.repeatable_noise = any(member.repeatable_noise for member in self.members.values())
        if any(member.unit == "row" for member in self.members.values()):
            self.unit = "row"
        self._require_peers()
        wariest = max(self.members.values(), key=lambda member: member.colluding)
        needed = min(wariest.colluding, len(self.members) - 1)
        if self._keys is not None and self.training.colluding < needed:
            raise TrainingError(f"{wariest.name} asks for privacy.colluding of {needed} or more. Raise it.")

    def turn_to_held_out(self) -> None:
        """The held-out patients have had no part in anything so far, so their budget is whole."""
        self._unspent, self._shares_to_come = self.training.limit.capacity, 1.0
        self.charges = {member.name: [] for member in self.members.values()}

    @property
    def exchanges(self) -> int:
        """How many there have been."""
        return self._round

    @property
    def shares_left(self) -> float:
        return self._shares_to_come

    def add_share(self, share: float) -> None:
        """Make room for a question that the plan did not foresee. The rounds to come pay for it."""
        self._shares_to_come += share

    def noise_multiplier(self, share: float, sample_rate: float = 1.0, steps: int = 1) -> float:
        """The noise that a share of the plan buys. What a lost round wasted, all later ones make up for."""
        cost = self._unspent * min(1, share / self._shares_to_come)
        return self.training.limit.noise_for(cost, sample_rate, steps)

    def sigma(self, share: float, visits: float | None = None) -> float:
        """The noise, over one row's sensitivity, in a sum bought with this share."""
        members = len(self.members)
        colluding = members if self._keys is None else self.training.colluding
        shares = members / max(1, members - colluding)
        return self.noise_multiplier(share) * math.sqrt(shares) * (visits or self.visits)

    def sum(self, purpose: str, query: Query, share: float, visits: float | None = None) -> Noisy:
        """The noisy sum of a query, redone without any hospital that is lost.

        A patient adds as much as `visits` rows at most: by default, the run's own bound.
        """
        if isinstance(query, Counts | Moments):
            query = query.model_copy(update={"free_first": self.free_first})
        while True:
            keys, sigma = self._keys, self.sigma(share, visits) * query.sensitivity
            task = Sum(
                purpose=purpose,
                noise_multiplier=self.noise_multiplier(share),
                query=query,
                bound=self.bound(visits),
                members=None if keys is None else self._listing(keys),
                colluding=0 if keys is None else min(self.training.colluding, len(keys) - 1),
            )
            replies = self._exchange(dict.fromkeys(self.members, task), Summand)
            if keys is None or len(replies) == len(keys):
                self._complete(share)
                return Noisy(
                    secure_aggregation.total(r.vector for r in replies.values()).astype(float), sigma
                )
            # The masks did not cancel. A late reply could still complete that sum, so its charge stands.
            if share > 0.99 * self._shares_to_come and math.isfinite(self._unspent):
                raise BudgetSpentError("A hospital was lost when no budget was left to redo the sum.")

    def bound(self, visits: float | None = None) -> Bound:
        """For the next request. Each has a turn of its own, so that every visit comes to count."""
        return Bound(visits=visits or self.visits, turn=self._round)

    def ask_each(self, tasks: Mapping[int, Task], reply: type[Record], share: float) -> dict[int, Record]:
        """Tasks that each hospital answers by itself, with all of the noise."""
        if self.free_first:
            critics = {id(task): task for task in tasks.values() if isinstance(task, TrainCritic)}
            marked = {key: task.model_copy(update={"free_first": True}) for key, task in critics.items()}
            tasks = {node: marked.get(id(task), task) for node, task in tasks.items()}
        replies = self._exchange(tasks, reply)
        self._complete(share)
        return replies

    def average(self, task: TrainCritic, sizes: Mapping[int, float], share: float) -> Floats | None:
        """The mean of the hospitals' networks, by size. None if a lost hospital leaves the masks on."""
        keys = self._keys
        assert keys is not None
        weights = np.array([sizes[node] for node in self.members])
        group = Average(
            members=self._listing(keys),
            colluding=min(self.training.colluding, len(keys) - 1),
            sizes=weights.round(),
        )
        replies = self.ask_each(
            dict.fromkeys(self.members, task.model_copy(update={"average": group})), Summand, share
        )
        total = secure_aggregation.total(reply.vector for reply in replies.values())
        return total / AVERAGE_STEPS if len(replies) == len(keys) else None

    @property
    def masks(self) -> bool:
        """Whether sums go through secure aggregation."""
        return self._keys is not None

    @property
    def _keys(self) -> Bytes | None:
        if self.training.trust == "local" or len(self.members) == 1:
            return None
        return np.array([member.public_key for member in self.members.values()])

    def _listing(self, keys: Bytes) -> SameMembers | Bytes:
        """The keys themselves go out only when they have changed."""
        before, self._listed = self._listed, SameMembers.of(keys.tobytes())
        return self._listed if before == self._listed else keys

    def _complete(self, share: float) -> None:
        self._shares_to_come = max(self._shares_to_come - share, 1e-12)
        self._on_spend(share)

    def _exchange(self, tasks: Mapping[int, Task], kind: type[Record]) -> dict[int, Record]:
        distinct = {id(task): task for task in tasks.values()}
        packed, copies = {}, dict[bytes, bytes]()
        for key, task in distinct.items():
            text, arrays = pack(RoundRequest(run=self._deployment.run, round=self._round, task=task))
            packed[key] = (
                text,
                copies.setdefault(arrays, arrays),
            )  # tasks that differ mostly share their arrays
        messages = [
            address(packed[id(task)], self._run_id, node, self._round) for node, task in tasks.items()
        ]
        self._round += 1
        self._book(tasks)
        replies = {}
        for reply in self._grid.send_and_receive(messages, timeout=PATIENCE_SECONDS):
            node = reply.metadata.src_node_id
            if reply.has_content():
                with suppress(ValueError, KeyError, SafetensorError):  # an unreadable reply is a lost one
                    replies[node] = unpack(kind, *from_content(reply.content))
            elif reply.error.code == REFUSED:
                name = self.members[node].name if node in self.members else f"Node {node}"
                raise TrainingError(f"{name} refused: {reply.error.reason}.")
        if not replies:
            raise TooFewError("No hospital is left.")
        self.members = {node: member for node, member in self.members.items() if node in replies}
        self._require_peers()
        return {node: replies[node] for node in tasks if node in replies}

    def _require_peers(self) -> None:
        for member in self.members.values():
            if member.peers >= len(self.members):
                raise TooFewError(
                    f"Too few hospitals are left: {member.name} sums only in groups of {member.peers + 1} "
                    f"or more, and the group has {len(self.members)}."
                )

    def _book(self, tasks: Mapping[int, Task]) -> None:
        """Record each charge when it is asked for: a hospital may pay although its reply is lost."""
        limit, dearest = self.training.limit, 0.0
        for node, task in tasks.items():
            if not isinstance(task, Enrol):
                charge = task.charge
                self.charges[self.members[node].name].append(charge)
                dearest = max(dearest, limit.cost(charge))
        if limit.epsilon is not None:
            self._unspent -= dearest
