"""A request in; a charged, noised, masked reply out."""

import hashlib

import numpy as np
from flwr.app import RecordDict

from clients.records import load_records
from clients.settings import Settings
from clients.statistics import statistic
from ppcf_fed.federation.messages import CriticWeights, Enrol, Enrolled, Request, Sum, Summand, TrainCritic
from ppcf_fed.federation.transport import Packed, from_record, to_record
from ppcf_fed.frozen import Bytes, Frozen, pack, unpack
from ppcf_fed.privacy import noise, secure_sum
from ppcf_fed.privacy.ledger import Ledger, RefusalError


class Memory(Frozen):
    private_key: Bytes
    ledger: Ledger
    round: int = -1
    digest: str = ""  # of the last request that was answered


class Hospital:
    """Built anew for each message, from the node's settings and state."""

    def __init__(self, settings: Settings, state: RecordDict) -> None:
        self._settings, self._state = settings, state
        if "memory" in state:
            self.memory = unpack(Memory, *from_record(state.config_records["memory"]))
        else:
            key = np.frombuffer(secure_sum.new_private_key(), np.uint8)
            self.memory = Memory(private_key=key, ledger=Ledger(limit=settings.limit))

    def answer(self, packed: Packed) -> Packed:
        digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in packed)).digest()
        if digest.hex() == self.memory.digest:  # a retry: fresh noise would leak, and cost again
            return from_record(self._state.config_records["reply"])
        request = _read(packed)
        if request.round <= self.memory.round:
            raise RefusalError(f"round {request.round} is over")
        task, reply = request.task, Frozen()
        if isinstance(task, Enrol):
            reply = self._enrol(task)
        else:
            self._admit(task)
            self._remember(ledger=self.memory.ledger.charged(task.charge), round=request.round)
            secret = self._secret(request.round)
            reply = self._add(task, digest, secret) if isinstance(task, Sum) else self._train(task, secret)
        answer = pack(reply)
        self._state["reply"] = to_record(answer)
        self._remember(round=request.round, digest=digest.hex())
        return answer

    def _enrol(self, task: Enrol) -> Enrolled:
        # A schema of the server's choosing would ask, for free, whether any patient falls outside it.
        if pack(task.table_schema) != pack(self._settings.table_schema):
            raise RefusalError("the run's schema is not the one that this hospital agreed to")
        load_records(self._state, self._settings)
        return Enrolled(
            name=self._settings.name,
            public_key=np.frombuffer(secure_sum.public_key(self.memory.private_key.tobytes()), np.uint8),
            repeatable_noise=self._settings.noise_seed is not None,
        )

    def _admit(self, task: Sum | TrainCritic) -> None:
        if self.memory.round < 0:
            raise RefusalError("this hospital has not enrolled")
        if not task.columns or max(task.columns) >= len(self._settings.table_schema.columns):
            raise RefusalError("the request's columns are not the schema's")
        if isinstance(task, Sum) and task.members is not None:
            needed = min(self._settings.colluding, len(task.members) - 1)
            if task.colluding < needed:
                raise RefusalError(f"a sum must stay private with {needed} hospitals colluding")

    def _add(self, task: Sum, digest: bytes, secret: np.random.Generator) -> Summand:
        charge = task.charge
        vector = statistic(task.query, load_records(self._state, self._settings), self._settings.table_schema)
        variance = noise.share_variance(
            charge.noise_multiplier, charge.sensitivity, charge.members, charge.colluding
        )
        if charge.noise_multiplier:
            vector = vector + noise.discrete_gaussian(secret, variance, len(vector))
        if task.members is not None:
            key = self.memory.private_key.tobytes()
            vector = secure_sum.mask(vector, key, task.members, task.colluding, digest)
        return Summand(vector=vector)

    def _train(self, task: TrainCritic, secret: np.random.Generator) -> CriticWeights:
        from clients.deep import train_critic  # torch and Opacus take seconds to import

        return CriticWeights(weights=train_critic(task, load_records(self._state, self._settings), secret))

    def _secret(self, round_: int) -> np.random.Generator:
        seed = self._settings.noise_seed
        return noise.secure_generator(None if seed is None else f"{seed}/{self._settings.name}/{round_}")

    def _remember(self, **changes: object) -> None:
        self.memory = self.memory.model_copy(update=changes)
        self._state["memory"] = to_record(pack(self.memory))


def _read(packed: Packed) -> Request:
    try:
        return unpack(Request, *packed)
    except ValueError:
        raise RefusalError("the request is malformed or too large") from None
