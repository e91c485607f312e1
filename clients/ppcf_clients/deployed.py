"""What a real hospital adds: a ledger on disk that outlasts the run, and a roster that it holds sums to."""

import logging
from datetime import UTC, datetime

from flwr.app import RecordDict

from ppcf_clients.book import Book, Run, Sent, cost, total_cost
from ppcf_clients.hospital import Hospital, Memory
from ppcf_clients.settings import Settings
from ppcf_fed.federation.messages import Counts, Enrol, Enrolled, Sum, Task, TrainCritic
from ppcf_fed.federation.storage import restore, save
from ppcf_fed.federation.transport import Packed, digest_of
from ppcf_fed.privacy.ledger import Limit, RefusalError


class DeployedHospital(Hospital):
    def __init__(self, settings: Settings, state: RecordDict) -> None:
        super().__init__(settings, state)
        assert settings.site
        self._site, self._book = settings.site, restore(Book, settings.site.ledger)
        self._earlier = self._book.runs[:-1]

    def _recall(self) -> Memory | None:
        return self._book.runs[-1].memory if self._book.runs else None

    def _last_reply(self) -> Packed:
        assert self._book.last_reply
        self._save(self._book)  # the first attempt may have died before the disk confirmed it
        return self._book.last_reply

    def _keep(self, task: Task, reply: Packed | None) -> None:
        sent = Sent(
            time=datetime.now(UTC).replace(microsecond=0),
            round=self.memory.round,
            charge=None if isinstance(task, Enrol) else task.charge,
            kind=task.query.kind if isinstance(task, Sum) else task.kind,
            masked_with=sorted({self._site.roster[key] for key in _members(task)} - {self._settings.name}),
            size=sum(map(len, reply or ())),
            digest=digest_of(reply).hex() if reply else None,
        )
        before = () if isinstance(task, Enrol) else self._book.runs[-1].sent
        run = Run(memory=self.memory, table_digest=self._site.table_digest, sent=(*before, sent))
        self._save(Book(runs=(*self._earlier, run), last_reply=reply))
        logging.getLogger(__name__).info("Run %.8s, round %d: %s.", run.memory.run, sent.round, sent.purpose)

    def _save(self, book: Book) -> None:
        save(self._site.ledger, book.model_dump_json(indent=1).encode())

    def _enrol(self, run: str, terms: Enrol) -> Enrolled:
        self._earlier = tuple(past for past in self._book.runs if past.read_rows)
        if any(past.memory.run == run for past in self._earlier):  # its masks would be used again
            raise RefusalError("that run is over")
        if terms.trust in ("local", "alone") and self._site.peers:
            raise RefusalError(f"`trust: {terms.trust}` needs `peers: 0` in this hospital's settings")
        return super()._enrol(run, terms).model_copy(update={"peers": self._site.peers})

    def _limit_for(self, terms: Enrol) -> Limit:
        """The run's own limit, if all of it fits. A run that stopped halfway would spend for nothing."""
        lifetime, limit = self._settings.limit, terms.limit
        if lifetime.epsilon is not None:
            if limit.order and (not lifetime.order or lifetime.hospitals_per_patient > 1):
                raise RefusalError(
                    "sampled training needs `accounting: renyi` and `hospitals_per_patient: 1` "
                    "in this hospital's limit"
                )
            self._require_room(lifetime.cost(limit.noise_for(limit.capacity)))
        return limit

    def _admit(self, task: Sum | TrainCritic) -> None:
        if not set(members := _members(task)) <= self._site.roster.keys():
            raise RefusalError("a member's key is not on this hospital's roster")
        super()._admit(task)
        if self.memory.noise_seed is not None and not self._settings.rehearsal:
            raise RefusalError("this run has a `noise_seed`, and the hospital is no longer set to rehearse")
        # After an edit, a patient who was trained on could be among the held-out ones.
        if self._book.runs[-1].table_digest != self._site.table_digest:
            raise RefusalError("this hospital's table was replaced during the run")
        if max(len(members) - 1, 0) < self._site.peers and not _may_go_unmasked(task):
            raise RefusalError(f"this hospital sums only in groups of {self._site.peers + 1} or more")

    def _charge(self, task: Sum | TrainCritic) -> None:
        super()._charge(task)
        self._require_room(cost(self.memory, self._settings.limit))

    def _require_room(self, for_this_run: float) -> None:
        lifetime = self._settings.limit
        spent = total_cost(self._earlier, lifetime)
        if not spent + for_this_run <= lifetime.capacity:
            raise RefusalError(
                f"this run would pass the hospital's lifetime limit of ε = {lifetime.epsilon:g}; "
                f"earlier runs left {max(0, 1 - spent / lifetime.capacity):.1%} of it"
            )


def _members(task: Task) -> list[str]:
    keys = None if isinstance(task, Enrol) else task.members
    return [] if keys is None else [key.tobytes().hex() for key in keys]


def _may_go_unmasked(task: Sum | TrainCritic) -> bool:
    """A deep discriminator, and the hospital's size by which it is weighted. Both carry all of the noise."""
    if isinstance(task, TrainCritic) or task.members is not None:
        return task.members is None
    return isinstance(task.query, Counts) and all(axis.size == 1 for axis in task.query.axes)
