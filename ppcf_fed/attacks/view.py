"""What a curious server sees of a run."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ppcf_fed.federation.messages import Sum, TrainCritic
from ppcf_fed.frozen import Ints


@dataclass(frozen=True)
class Exchange:
    """One round. Hospitals go by their position, and only the first few's own messages are kept."""

    senders: list[int]
    tasks: dict[int, Sum | TrainCritic]
    replies: dict[int, NDArray[Any]]
    total: Ints | None  # of all replies, where they are masked


@dataclass(frozen=True)
class Message:
    """The least that the server can read by itself: one hospital's reply, or a whole masked sum."""

    task: Sum | TrainCritic
    senders: list[int]
    value: NDArray[Any]

    @property
    def sigma(self) -> float:
        """The noise that the ledger's entry implies, in each integer of a sum or of a step of DP-SGD."""
        charge = self.task.charge
        shares = len(self.senders) / max(1, charge.members - charge.colluding)
        return float(charge.noise_multiplier * charge.sensitivity * shares**0.5)


View = list[Exchange]


def messages_of_first(view: View) -> list[Message]:
    """All that carries the first hospital's rows."""
    return [
        Message(e.tasks[0], *(([0], e.replies[0]) if e.total is None else (e.senders, e.total)))
        for e in view
        if 0 in e.senders
    ]
