"""What a real hospital adds: a ledger on disk that outlasts the run, a roster, and a pace for its replies."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib import import_module

from flwr.app import RecordDict

from ppcf_clients.hospital import Hospital, Memory, listed_keys
from ppcf_clients.ledger_file import LedgerFile, RunRecord, Sent, cost, total_cost
from ppcf_clients.settings import Settings
from ppcf_fed.errors import InputError
from ppcf_fed.federation import pacing
from ppcf_fed.federation.messages import CriticWeights, Enrol, Enrolled, Sum, Summand, Task, TrainCritic
from ppcf_fed.federation.queries import Counts, NetworkGradient, OfOutcome
from ppcf_fed.federation.storage import restore, save
from ppcf_fed.federation.transport import Packed, digest_of
from ppcf_fed.models.layers import Layout
from ppcf_fed.plugins import registry
from ppcf_fed.privacy.ledger import Limit, RefusalError

LEAST_EPSILON = 0.001  # of a run
LEAST_SHARE = 1e-6  # of a run's budget, for one reply
RUN_SHARE = 4  # one run may make a quarter of the lifetime's requests
ENROLMENTS_A_DAY = 100


class DeployedHospital(Hospital):
    """A hospital that holds every run to its own lifetime terms."""

    def __init__(self, settings: Settings, state: RecordDict) -> None:
        super().__init__(settings, state)
        assert settings.site
        self._site, self._file = settings.site, restore(LedgerFile, settings.site.ledger)
        self._earlier = self._file.runs[:-1]

    def _recall(self) -> Memory | None:
        return self._file.runs[-1].memory if self._file.runs else None

    def _last_reply(self) -> Packed:
        assert self._file.last_reply
        self._save()  # the first attempt may have died before the disk confirmed it
        return self._file.last_reply

    def _last_keys(self) -> bytes:
        return self._file.last_keys

    def _keep(self, task: Task, reply: Packed | None) -> None:
        before, attempts = ([] if isinstance(task, Enrol) else list(self._file.runs[-1].sent)), 1
        if before and before[-1].round == self.memory.round:  # one entry for one charge
            attempts = before.pop().attempts + (reply is None)
        sent = Sent(
            time=datetime.now(UTC).replace(microsecond=0),
            round=self.memory.round,
            charge=None if isinstance(task, Enrol) else task.charge,
            kind=task.query.kind if isinstance(task, Sum) else task.kind,
            masked_with=sorted({self._site.roster[key] for key in _members(task)} - {self._settings.name}),
            size=sum(map(len, reply or ())),
            digest=digest_of(reply).hex() if reply else None,
            attempts=attempts,
        )
        run = RunRecord(memory=self.memory, table_digest=self._site.table_digest, sent=(*before, sent))
        last = {"last_reply": reply, "last_keys": listed_keys(task) or self._file.last_keys}
        self._file = self._file.model_copy(update={"runs": (*self._earlier, run), **last})
        self._save()
        if reply:
            logging.getLogger(__name__).info(
                "Run %.8s, round %d: %s.", run.memory.run, sent.round, sent.purpose
            )

    def _save(self) -> None:
        save(self._site.ledger, self._file.model_dump_json(indent=1).encode())

    def _enrol(self, run: str, terms: Enrol) -> Enrolled:
        self._earlier = tuple(past for past in self._file.runs if past.requests)
        if any(past.memory.run == run for past in self._earlier):  # its masks would be used again
            raise RefusalError("that run is over")
        if terms.trust in ("local", "alone") and self._site.peers:
            raise RefusalError(f"`trust: {terms.trust}` needs `peers: 0` in this hospital's settings")
        if terms.network:
            self._require_approved(terms.network)
        enrolled = super()._enrol(run, terms)
        self._require_requests(self._site.requests // RUN_SHARE)
        self._count_enrolment()
        site = self._site
        return enrolled.model_copy(
            update={"peers": site.peers, "unit": site.unit, "size_class": site.size_class}
        )

    def _require_approved(self, layout: Layout) -> None:
        """No name in a message is looked up: the hospital builds its own networks, and compares."""
        from ppcf_fed.models.tracing import trial  # torch takes seconds to import

        for name in self._site.networks:
            with suppress(InputError):
                if trial(registry.find("classifiers", name), layout.inputs).layout == layout:
                    return
        raise RefusalError(
            "the run's network is not one that this hospital approved. "
            "Its administrator must install it, and name it under `networks` in hospital.yaml"
        )

    def _count_enrolment(self) -> None:
        now = datetime.now(UTC)
        recent = [then for then in self._file.enrolments if timedelta() <= now - then < timedelta(days=1)]
        if len(recent) >= ENROLMENTS_A_DAY:
            raise RefusalError(f"this hospital enrols in at most {ENROLMENTS_A_DAY} runs a day")
        self._file = self._file.model_copy(update={"enrolments": (*recent, now)})

    def _limit_for(self, terms: Enrol) -> Limit:
        """The run's own limit, if all of it fits. A run that stopped halfway would spend for nothing."""
        lifetime, limit = self._settings.limit, terms.limit
        self._require_true_epsilon(limit)
        if limit.epsilon is not None and limit.epsilon < LEAST_EPSILON:
            raise RefusalError(f"a run needs an ε of {LEAST_EPSILON} or more")
        if lifetime.epsilon is not None:
            if limit.order and not lifetime.order:
                raise RefusalError("sampled training needs `accounting: renyi` in this hospital's limit")
            self._require_room(lifetime.cost(limit.whole_budget))
        return limit

    def _require_true_epsilon(self, limit: Limit) -> None:
        """The release states the run's ε, so the run must count all that this hospital knows to count."""
        needed = self._settings.limit.hospitals_per_patient
        if limit.epsilon is not None and limit.hospitals_per_patient < needed:
            raise RefusalError(
                f"its patients may be at {needed} hospitals, for whom the run's ε would not hold. "
                f"Set privacy.hospitals_per_patient to {needed} or more"
            )
        if limit.draft != self._settings.table_schema.draft:
            raise RefusalError("the run's ε must count the draft of the schema that this hospital agreed to")

    def _admit(self, task: Sum | TrainCritic) -> None:
        if not set(members := _members(task)) <= self._site.roster.keys():
            raise RefusalError("a member's key is not on this hospital's roster")
        super()._admit(task)
        if isinstance(task, Sum) and isinstance(task.query, OfOutcome):
            for network in task.query.networks:
                self._require_approved(network.layout)
        run, limit = self._file.runs[-1], self.memory.ledger.limit
        self._require_true_epsilon(limit)
        if self.memory.noise_seed is not None and not self._settings.rehearsal:
            raise RefusalError("this run has a `noise_seed`, and the hospital is no longer set to rehearse")
        # After an edit, a patient who was trained on could be among the held-out ones.
        if run.table_digest != self._site.table_digest:
            raise RefusalError("this hospital's table was replaced during the run")
        if max(len(members) - 1, 0) < self._site.peers and not _may_go_unmasked(task):
            raise RefusalError(f"this hospital sums only in groups of {self._site.peers + 1} or more")
        # Each reading of the rows is a chance for a side channel, so none is free, however noisy.
        charge = task.charge
        if limit.cost(charge) < LEAST_SHARE * limit.capacity:
            raise RefusalError("a reply must cost at least a millionth of the run's budget")
        if run.requests >= (most := self._site.requests // RUN_SHARE):
            raise RefusalError(f"a run may ask this hospital {most:,} times, a quarter of its limit.requests")

    def _charge(self, task: Sum | TrainCritic) -> None:
        super()._charge(task)
        self._require_room(cost(self.memory, self._settings.limit))

    def _compute(self, task: Sum | TrainCritic, digest: bytes) -> Summand | CriticWeights:
        if not self._site.paced:
            return super()._compute(task, digest)
        # Importing torch and Opacus takes seconds, but reads no row, so it needs no hiding.
        if isinstance(task, TrainCritic):
            import_module("ppcf_clients.deep")
        elif isinstance(task.query, NetworkGradient):
            import_module("ppcf_clients.network")
        with pacing.taking(pacing.allowed_seconds(task, self._site.size_class)):
            return super()._compute(task, digest)

    def _require_requests(self, for_this_run: int) -> None:
        made = sum(run.requests for run in self._earlier)
        if made + for_this_run > self._site.requests:
            raise RefusalError(
                f"earlier runs made {made:,} of the {self._site.requests:,} requests "
                "that this hospital's limit.requests allows, and another might not finish"
            )

    def _require_room(self, for_this_run: float) -> None:
        lifetime = self._settings.limit
        spent = total_cost(self._earlier, lifetime)
        if not spent + for_this_run <= lifetime.capacity:
            raise RefusalError(
                f"this run would pass the hospital's lifetime limit of ε = {lifetime.epsilon:g}; "
                f"earlier runs left {max(0, 1 - spent / lifetime.capacity):.1%} of it"
            )


def _members(task: Task) -> list[str]:
    keys = None if isinstance(task, Enrol) else task.keys
    return [] if keys is None else [key.tobytes().hex() for key in keys]


def _may_go_unmasked(task: Sum | TrainCritic) -> bool:
    """A deep discriminator, and the hospital's size by which it is weighted. Both carry all of the noise."""
    if isinstance(task, TrainCritic) or task.keys is not None:
        return task.keys is None
    return isinstance(task.query, Counts) and all(axis.size == 1 for axis in task.query.axes)
