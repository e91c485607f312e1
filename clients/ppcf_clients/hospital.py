"""A request in; a charged, noised, masked reply out."""

from typing import cast

import numpy as np
from flwr.app import RecordDict

from ppcf_clients.records import HELD_OUT, TRAINING, load_records, store_key
from ppcf_clients.settings import Settings
from ppcf_clients.statistics import statistic
from ppcf_fed.federation.messages import (
    AVERAGE_STEPS,
    MAX_MAGNITUDE,
    VERSION,
    CriticWeights,
    Enrol,
    Enrolled,
    Request,
    Risks,
    Sum,
    Summand,
    Task,
    TrainCritic,
)
from ppcf_fed.federation.transport import Packed, digest_of, from_record, to_record
from ppcf_fed.frozen import Frozen, pack, unpack
from ppcf_fed.privacy import noise, secure_sum
from ppcf_fed.privacy.ledger import Ledger, Limit, RefusalError

MALFORMED = "the request is malformed or too large"


class Memory(Frozen):
    """One run, as a hospital remembers it."""

    run: str
    ledger: Ledger
    held_out: Ledger  # no patient is on both ledgers, so each may spend the run's whole limit
    noise_seed: str | None
    round: int = 0
    digest: str = ""  # of the last request that was answered


class Hospital:
    """Built anew for each message, from the node's settings and state."""

    memory: Memory

    def __init__(self, settings: Settings, state: RecordDict) -> None:
        self._settings, self._state = settings, state

    def answer(self, packed: Packed) -> Packed:
        digest, memory = digest_of(packed), self._recall()
        if memory and digest.hex() == memory.digest:  # a retry: fresh noise would leak, and cost again
            return self._last_reply()
        request = _read(packed)
        task = request.task
        if memory and request.run == memory.run:
            if request.round <= memory.round or isinstance(task, Enrol):
                raise RefusalError(f"round {request.round} is over")
            self.memory = memory
        elif not isinstance(task, Enrol):
            raise RefusalError("this hospital is not enrolled in that run")
        reply = (
            self._enrol(request.run, task) if isinstance(task, Enrol) else self._pay(request, task, digest)
        )
        self._remember(round=request.round, digest=digest.hex())
        self._keep(task, answer := pack(reply))
        return answer

    def _pay(self, request: Request, task: Sum | TrainCritic, digest: bytes) -> Summand | CriticWeights:
        self._admit(task)
        self._charge(task)
        secret = self._secret(request.round)
        try:
            reply = self._add(task, secret) if isinstance(task, Sum) else self._train(task, secret)
            if isinstance(reply, CriticWeights) or task.members is None:
                return reply
            masked = secure_sum.mask(reply.vector, self._private_key, task.members, task.colluding, digest)
            return Summand(vector=masked)
        except Exception:
            # The server sees the failure, so the charge stands.
            self._remember(round=request.round, digest="")
            self._keep(task, None)
            raise

    def _remember(self, **changes: object) -> None:
        self.memory = self.memory.model_copy(update=changes)

    def _recall(self) -> Memory | None:
        records = self._state.config_records
        return unpack(Memory, *from_record(records["memory"])) if "memory" in records else None

    def _last_reply(self) -> Packed:
        return from_record(self._state.config_records["reply"])

    def _keep(self, task: Task, reply: Packed | None) -> None:
        self._state["memory"] = to_record(pack(self.memory))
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
        )

    def _limit_for(self, terms: Enrol) -> Limit:
        """A simulated hospital lasts for one run, and its own limit is that run's."""
        return self._settings.limit

    def _admit(self, task: Sum | TrainCritic) -> None:
        if not task.columns or max(task.columns) >= len(self._settings.table_schema.columns):
            raise RefusalError("the request's columns are not the schema's")
        if task.members is not None:
            secure_sum.position_of(self._public_key, task.members)  # so that it refuses before it pays
            needed = min(self._settings.colluding, len(task.members) - 1)
            if task.colluding < needed:
                raise RefusalError(f"a sum must stay private with {needed} hospitals colluding")

    def _charge(self, task: Sum | TrainCritic) -> None:
        side = "held_out" if _reads_held_out(task) else "ledger"
        self._remember(**{side: getattr(self.memory, side).charged(task.charge)})

    def _add(self, task: Sum, secret: np.random.Generator) -> Summand:
        charge = task.charge
        codes = load_records(self._state, HELD_OUT if _reads_held_out(task) else TRAINING)
        vector = statistic(task.query, codes, self._settings.table_schema)
        if charge.noise_multiplier:
            variance = noise.share_variance(
                charge.noise_multiplier, charge.sensitivity, charge.members, charge.colluding
            )
            vector = vector + noise.discrete_gaussian(secret, variance, len(vector))
        return Summand(vector=vector)

    def _train(self, task: TrainCritic, secret: np.random.Generator) -> CriticWeights | Summand:
        from ppcf_clients.deep import train_critic  # torch and Opacus take seconds to import

        task = task.of_member(self._public_key)
        weights = train_critic(task, load_records(self._state), secret)
        if task.average is None:
            return CriticWeights(weights=weights)
        part = weights.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE) * task.share * AVERAGE_STEPS
        return Summand(vector=np.rint(part).astype(np.int64))

    def _secret(self, round_: int) -> np.random.Generator:
        seed = self.memory.noise_seed
        return noise.secure_generator(None if seed is None else f"{seed}/{self._settings.name}/{round_}")

    @property
    def _public_key(self) -> bytes:
        return secure_sum.public_key(self._private_key)

    @property
    def _private_key(self) -> bytes:
        if "key" not in self._state:
            store_key(self._state, secure_sum.new_private_key())
        return cast(bytes, self._state.config_records["key"]["private"])


def _reads_held_out(task: Task) -> bool:
    return isinstance(task, Sum) and isinstance(task.query, Risks)


def _read(packed: Packed) -> Request:
    try:
        return unpack(Request, *packed)
    except ValueError:
        raise RefusalError(MALFORMED) from None
