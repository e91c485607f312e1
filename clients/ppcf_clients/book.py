"""A real hospital's ledger file: every run that it took part in, and every reply."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from ppcf_clients.hospital import Memory
from ppcf_fed.federation.storage import Stored
from ppcf_fed.federation.transport import Packed
from ppcf_fed.frozen import Frozen
from ppcf_fed.privacy.ledger import Charge, Ledger, Limit


class Sent(Frozen):
    time: datetime
    round: int
    charge: Charge | None  # an enrolment reads no row
    kind: Literal["enrol", "counts", "gradient", "risks", "critic"]
    masked_with: list[str]
    size: int  # in bytes; 0 if only an error was sent
    digest: str | None

    @property
    def purpose(self) -> str:
        return self.charge.purpose if self.charge else "enrolment"


class Run(Frozen):
    memory: Memory
    table_digest: str
    sent: tuple[Sent, ...]

    @property
    def read_rows(self) -> bool:
        """A run that only enrolled has used no row and no mask."""
        return len(self.sent) > 1

    @property
    def private(self) -> bool:
        return self.memory.ledger.limit.epsilon is not None and self.memory.noise_seed is None


class Book(Stored):
    format_version: Literal[1] = 1
    runs: tuple[Run, ...] = ()
    # In the same file as its charge, so that no crash can leave the one without the other.
    last_reply: Packed | None = None


def cost(memory: Memory, limit: Limit) -> float:
    """What a run cost its most exposed patient, as `limit` counts. The run may have counted otherwise."""
    return max(Ledger(limit=limit, charges=side.charges).spent for side in (memory.ledger, memory.held_out))


def total_cost(runs: Iterable[Run], limit: Limit) -> float:
    """This holds also for a patient who is trained on in one run and held out in the next."""
    return math.fsum(cost(run.memory, limit) for run in runs)
