"""A real hospital's ledger file: every run that it took part in, and every reply."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from ppcf_clients.hospital import Memory
from ppcf_fed.data.schema import DraftCost
from ppcf_fed.federation.storage import Stored
from ppcf_fed.federation.transport import Packed
from ppcf_fed.frozen import Frozen, added
from ppcf_fed.privacy.ledger import Charge, Ledger, Limit


class Sent(Frozen):
    """One request that was accepted."""

    time: datetime
    round: int
    charge: Charge | None  # an enrolment reads no row
    kind: str  # of the task, or of a sum's query
    masked_with: list[str]
    size: int  # in bytes; 0 if there is no reply yet
    digest: str | None
    attempts: int = 1  # how often the hospital set out to compute the reply

    @property
    def purpose(self) -> str:
        return self.charge.purpose if self.charge else "enrolment"


class RunRecord(Frozen):
    """What the ledger keeps of one run."""

    memory: Memory
    table_digest: str
    sent: tuple[Sent, ...]

    @property
    def requests(self) -> int:
        """How often the rows were read. A run that only enrolled has used no row and no mask."""
        return sum(sent.attempts for sent in self.sent if sent.charge)

    @property
    def private(self) -> bool:
        return self.memory.ledger.limit.epsilon is not None and self.memory.noise_seed is None


class LedgerFile(Stored):
    """ledger.json in a hospital's folder."""

    format_version: Literal[1] = 1
    runs: tuple[RunRecord, ...] = ()
    drafts: tuple[DraftCost, ...] = ()  # of every schema that was ever pinned
    enrolments: tuple[datetime, ...] = ()  # those of the last day
    # In the same file as its charge, so that no crash can leave the one without the other.
    last_reply: Packed | None = None
    last_keys: bytes = added(b"")  # the members of the last masked sum

    def with_drafts(self, *drafts: DraftCost | None) -> "LedgerFile":
        """This ledger, listing each of these drafts once, and also each that a run was trained under."""
        known = [*self.drafts, *(run.memory.ledger.limit.draft for run in self.runs), *drafts]
        return self.model_copy(update={"drafts": tuple(dict.fromkeys(filter(None, known)))})


def cost(memory: Memory, limit: Limit) -> float:
    """What a run cost its most exposed patient, as `limit` counts. The run may have counted otherwise."""
    return max(Ledger(limit=limit, charges=side.charges).spent for side in (memory.ledger, memory.held_out))


def total_cost(runs: Iterable[RunRecord], limit: Limit) -> float:
    """This holds also for a patient who is trained on in one run and held out in the next."""
    return math.fsum(cost(run.memory, limit) for run in runs)
