"""Which questions follow up on one that a key has paid for.

A follow-up gives more options for the same patient, and so more points near the model's boundary. They are
therefore few. Only digests are kept, in memory, and none can be tested without the client's own secret.
"""

import hashlib
from typing import NamedTuple, Self

from ppcf_fed.frozen import Floats

FOLLOW_UPS = 10
MOST_OPEN = 100  # consultations of one key, after which the oldest is forgotten


class Turn(NamedTuple):
    """One question of a consultation."""

    patient: bytes
    fixed: bytes

    @classmethod
    def of(cls, consultation: str, patient: Floats, fixed: list[int]) -> Self:
        """The digests of a patient's values, and of the columns that they cannot change."""
        who = hashlib.sha256(consultation.encode() + patient.tobytes()).digest()
        return cls(who, hashlib.sha256(who + repr(sorted(set(fixed))).encode()).digest())


class Consultations:
    """The recent consultations of one key."""

    def __init__(self) -> None:
        self._asked: dict[bytes, set[bytes]] = {}

    def covers(self, turn: Turn) -> bool:
        """Whether the question is paid for. One that was asked before tells nothing new."""
        asked = self._asked.get(turn.patient)
        return asked is not None and len(asked | {turn.fixed}) <= 1 + FOLLOW_UPS

    def note(self, turn: Turn) -> None:
        """Count a question. One that had to be paid for starts the count anew."""
        earlier = self._asked[turn.patient] if self.covers(turn) else set()
        self._asked.pop(turn.patient, None)
        self._asked[turn.patient] = earlier | {turn.fixed}
        if len(self._asked) > MOST_OPEN:
            del self._asked[next(iter(self._asked))]
