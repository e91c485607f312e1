"""A request in; a charged, noised, masked reply out."""

import secrets
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
import safetensors.numpy
from flwr.app import ConfigRecord, RecordDict
from numpy.typing import NDArray
from safetensors import SafetensorError

from ppcf_clients.records import HELD_OUT, TRAINING, load_records, store_key
from ppcf_clients.settings import Settings
from ppcf_clients.summands import summand
from ppcf_fed.federation.messages import (
    AVERAGE_STEPS,
    VERSION,
    CriticWeights,
    Enrol,
    Enrolled,
    RoundRequest,
    Sum,
    Summand,
    Task,
    TrainCritic,
)
from ppcf_fed.federation.queries import MAX_MAGNITUDE, OfHeldOut, OfOutcome
from ppcf_fed.federation.tallies import Tallies
from ppcf_fed.federation.transport import Packed, digest_of, from_record, to_record
from ppcf_fed.frozen import Frozen, pack, unpack
from ppcf_fed.privacy import noise, secure_aggregation
from ppcf_fed.privacy.ledger import Ledger, Limit, RefusalError

MALFORMED = "the request is malformed or too large"
LEAST_MAGNITUDE = 1e-30  # the square of a product of four such weights is still a normal float


class Memory(Frozen):
    """One run, as a hospital remembers it."""

    run: str
    ledger: Ledger
    held_out: Ledger  # no patient is on both ledgers, so each may spend the run's whole limit
    noise_seed: str | None
    round: int = 0
    digest: str = ""  # of the last request that was accepted
    noise_key: str | None = None  # of that request, for as long as it is paid for and has no reply


class Hospital:
    """Built anew for each message, from the node's settings and state."""

    memory: Memory

    def __init__(self, settings: Settings, state: RecordDict) -> None:
        self._settings, self._state = settings, state

    def answer(self, packed: Packed) -> Packed:
        """The reply to a request. Raises `RefusalError` before any row is read, or not at all."""
        digest, memory = digest_of(packed), self._recall()
        repeated = memory is not None and digest.hex() == memory.digest
        if memory and repeated and memory.noise_key is None:  # fresh noise would leak, and cost again
            return self._last_reply()
        request = _read(packed)
        task = request.task
        if memory and request.run == memory.run:
            if not repeated and (request.round <= memory.round or isinstance(task, Enrol)):
                raise RefusalError(f"round {request.round} is over")
            self.memory = memory
        elif not isinstance(task, Enrol):
            raise RefusalError("this hospital is not enrolled in that run")
        reply: Frozen
        if isinstance(task, Enrol):
            reply = self._enrol(request.run, task)
        else:
            task = task.with_keys(self._last_keys())
            self._admit(task)
            if not repeated:
                self._charge(task)
                self._remember(
                    round=request.round, digest=digest.hex(), noise_key=self._new_key(request.round)
                )
            # Kept before a row is read. If the work fails or is killed, the charge stands, and the same
            # request is then worked out again with the same noise.
            self._keep(task, None)
            reply = self._compute(task, digest)
        self._remember(round=request.round, digest=digest.hex(), noise_key=None)
        self._keep(task, answer := pack(reply))
        return answer

    def _compute(self, task: Sum | TrainCritic, digest: bytes) -> Summand | CriticWeights:
        secret = noise.secure_generator(self.memory.noise_key)
        reply = self._add(task, secret) if isinstance(task, Sum) else self._train(task, secret)
        if isinstance(reply, CriticWeights) or task.keys is None:
            return reply
        masked = secure_aggregation.mask(reply.vector, self._private_key, task.keys, task.colluding, digest)
        return Summand(vector=masked)

    def _last_keys(self) -> bytes:
        return cast(bytes, self._state.config_records["members"]["keys"]) if "members" in self._state else b""

    def _remember(self, **changes: object) -> None:
        self.memory = self.memory.model_copy(update=changes)

    def _recall(self) -> Memory | None:
        records = self._state.config_records
        return unpack(Memory, *from_record(records["memory"])) if "memory" in records else None

    def _last_reply(self) -> Packed:
        return from_record(self._state.config_records["reply"])

    def _keep(self, task: Task, reply: Packed | None) -> None:
        self._state["memory"] = to_record(pack(self.memory))
        if keys := listed_keys(task):
            self._state["members"] = ConfigRecord({"keys": _shared(keys)})
        if reply:
            self._state["reply"] = to_record(reply)

    def _enrol(self, run: str, terms: Enrol) -> Enrolled:
        settings = self._settings
        if terms.version != VERSION:
            raise RefusalError(f"this hospital approved version {VERSION}, and the run has another")
        # A schema of the server's choosing would ask, for free, whether any patient falls outside it.
        if pack(terms.table_schema) != pack(settings.table_schema):
            raise RefusalError("the run's schema is not the one that this hospital agreed to")
        if not settings.rehearsal:
            if terms.noise_seed is not None:
                raise RefusalError("`noise_seed` is only for a hospital that is set to rehearse")
            if terms.trust in ("none", "central") or terms.limit.epsilon is None:
                raise RefusalError(
                    "`trust: none` and `central` are only for a hospital that is set to rehearse"
                )
        ledger, seed = Ledger(limit=self._limit_for(terms)), settings.noise_seed or terms.noise_seed
        self.memory = Memory(run=run, ledger=ledger, held_out=ledger, noise_seed=seed)
        return Enrolled(
            name=settings.name,
            public_key=np.frombuffer(self._public_key, np.uint8),
            repeatable_noise=seed is not None,
            peers=0,
            colluding=settings.colluding,
            unit="patient",  # a simulation knows better, and says so in its training's settings
            all_visits=settings.all_visits,
        )

    def _limit_for(self, terms: Enrol) -> Limit:
        """A simulated hospital lasts for one run, and its own limit is that run's."""
        return self._settings.limit

    def _admit(self, task: Sum | TrainCritic) -> None:
        if not task.columns or max(task.columns) >= len(self._settings.table_schema.columns):
            raise RefusalError("the request's columns are not the schema's")
        if isinstance(task, Sum) and isinstance(task.query, Tallies):
            try:
                task.query.read(self._settings.table_schema)
            except ValueError:
                raise RefusalError("the request's conditions do not fit the schema") from None
        query = task.query if isinstance(task, Sum) else None
        if isinstance(query, OfOutcome) and not query.fits(self._settings.table_schema):
            raise RefusalError("the request is about another outcome than the schema's")
        if task.keys is not None:
            secure_aggregation.position_of(self._public_key, task.keys)  # so that it refuses before it pays
            needed = min(self._settings.colluding, len(task.keys) - 1)
            if task.colluding < needed:
                raise RefusalError(f"a sum must stay private with {needed} hospitals colluding")

    def _charge(self, task: Sum | TrainCritic) -> None:
        side = "held_out" if reads_held_out(task) else "ledger"
        self._remember(**{side: getattr(self.memory, side).charged(task.charge)})

    def _add(self, task: Sum, secret: np.random.Generator) -> Summand:
        charge = task.charge
        visits = load_records(self._state, HELD_OUT if reads_held_out(task) else TRAINING)
        vector = summand(task, visits, self._settings.table_schema)
        if charge.noise_multiplier:
            variance = noise.share_variance(
                charge.noise_multiplier, charge.sensitivity, charge.members, charge.colluding
            )
            vector = vector + noise.discrete_gaussian(secret, variance, len(vector))
        return Summand(vector=vector)

    def _train(self, task: TrainCritic, secret: np.random.Generator) -> CriticWeights | Summand:
        from ppcf_clients.deep import train_critic  # torch and Opacus take seconds to import

        task = task.of_member(self._public_key)
        order = self._settings.table_schema.free_first if task.free_first else slice(None)
        visits = load_records(self._state)
        weights = train_critic(task, replace(visits, codes=visits.codes[:, order]), secret)
        if task.average is None:
            return CriticWeights(weights=weights)
        part = weights.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE) * task.share * AVERAGE_STEPS
        return Summand(vector=np.rint(part).astype(np.int64))

    def _new_key(self, round_: int) -> str:
        seed = self.memory.noise_seed
        return secrets.token_hex(32) if seed is None else f"{seed}/{self._settings.name}/{round_}"

    @property
    def _public_key(self) -> bytes:
        return secure_aggregation.public_key(self._private_key)

    @property
    def _private_key(self) -> bytes:
        if "key" not in self._state:
            store_key(self._state, secure_aggregation.new_private_key())
        return cast(bytes, self._state.config_records["key"]["private"])


def listed_keys(task: Task) -> bytes:
    """The members of a masked sum, to be remembered for the next."""
    return task.keys.tobytes() if not isinstance(task, Enrol) and task.keys is not None else b""


@lru_cache(maxsize=1)
def _shared(keys: bytes) -> bytes:
    """One copy for all the hospitals in a process."""
    return keys


def reads_held_out(task: Task) -> bool:
    """Whether a task is about the held-out patients, who have a budget of their own."""
    return isinstance(task, Sum) and isinstance(task.query, OfHeldOut)


def _read(packed: Packed) -> RoundRequest:
    try:
        arrays = {name: _flushed(array) for name, array in safetensors.numpy.load(packed[1]).items()}
        return RoundRequest.model_validate_json(packed[0], context=arrays)
    except (ValueError, SafetensorError):
        raise RefusalError(MALFORMED) from None


def _flushed(array: NDArray[Any]) -> NDArray[Any]:
    """Tiny weights as zeros. Their products are subnormal, and would slow just the rows that meet them."""
    return np.where(np.abs(array) < LEAST_MAGNITUDE, 0, array) if array.dtype.kind == "f" else array
