"""What a curious server sees of a run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Schema
from ppcf_fed.data.visits import Visits
from ppcf_fed.federation.messages import AVERAGE_STEPS, Sum, TrainCritic
from ppcf_fed.frozen import Floats, Ints


@dataclass(frozen=True)
class Exchange:
    """One round. Hospitals go by their position, and only the first few's own replies are kept."""

    tasks: dict[int, Sum | TrainCritic]
    replies: dict[int, NDArray[Any]]
    total: Ints | None  # of all replies, where they are masked


@dataclass(frozen=True)
class Message:
    """The least that the server can read by itself: one hospital's reply, or a whole masked sum."""

    tasks: dict[int, Sum | TrainCritic]  # by sender, the first hospital among them
    value: NDArray[Any]

    @property
    def task(self) -> Sum | TrainCritic:
        return self.tasks[0]

    def rows(self, hospitals: list[Visits]) -> Visits:
        return Visits.joined(hospitals[sender] for sender in self.tasks)

    @property
    def sigma(self) -> float:
        """The noise that the ledger's entry implies, in each integer of a sum, or of a step of DP-SGD."""
        charge = self.task.charge
        shares = len(self.tasks) / max(1, charge.members - charge.colluding)
        return float(charge.noise_multiplier * charge.sensitivity * shares**0.5)


View = list[Exchange]


def as_numbered(task: TrainCritic, rows: Visits, schema: Schema) -> Visits:
    """The rows with their columns in the order that the task's network reads them."""
    return replace(rows, codes=rows.codes[:, schema.free_first]) if task.free_first else rows


def network_in(task: TrainCritic, value: NDArray[Any]) -> Floats:
    """The weights in a reply, or in a total of masked ones."""
    return np.asarray(value if task.average is None else value / AVERAGE_STEPS)


def messages_of_first(view: View) -> list[Message]:
    """All that carries the first hospital's rows."""
    return [
        Message({0: e.tasks[0]}, e.replies[0]) if e.total is None else Message(e.tasks, e.total)
        for e in view
        if 0 in e.tasks
    ]
