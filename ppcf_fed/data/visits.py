"""A hospital's rows, with the patient whom each belongs to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Ints

MAX_VISITS = 100  # of one patient at one hospital, so that nobody adds much to its work


@dataclass(frozen=True)
class Visits:
    """The first `counts[0]` rows of `codes` are one patient's, the next `counts[1]` another's, and so on."""

    codes: Codes
    counts: Ints

    @classmethod
    def of(cls, rows: "Visits | Codes") -> "Visits":
        """Among bare rows, each is a patient."""
        return rows if isinstance(rows, Visits) else cls(rows, np.ones(len(rows), np.int64))

    @classmethod
    def joined(cls, parts: Iterable["Visits | Codes"]) -> "Visits":
        """One after another. A patient who is in two parts counts as two."""
        each = list(map(cls.of, parts))
        return cls(np.concatenate([p.codes for p in each]), np.concatenate([p.counts for p in each]))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def starts(self) -> Ints:
        """Each patient's first row."""
        return np.cumsum(self.counts) - self.counts

    @property
    def patients(self) -> Ints:
        """Each row's patient, by position."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def of_patients(self, chosen: NDArray[np.bool_]) -> "Visits":
        """All visits of the patients who are `chosen`."""
        return Visits(self.codes[chosen.repeat(self.counts)], self.counts[chosen])

    def apart(self) -> Iterator["Visits"]:
        """Each patient alone."""
        return map(Visits, np.split(self.codes, self.starts[1:]), self.counts[:, None])

    def at_most(self, most: int, turn: int) -> "Visits":
        """`most` visits of each patient who has more. The next `turn` takes their next ones."""
        places = np.arange(len(self)) - self.starts.repeat(self.counts)
        chosen = (places - turn * most) % self.counts.repeat(self.counts) < most
        return Visits(self.codes[chosen], np.minimum(self.counts, most))

    def pieces(self, rows: int) -> Iterator["Visits"]:
        """Whole patients, about `rows` rows at a time. There is always at least one piece."""
        cuts = np.searchsorted(self.starts, np.arange(rows, len(self), rows))
        row_cuts = np.r_[self.starts, len(self)][cuts]
        return map(Visits, np.split(self.codes, row_cuts), np.split(self.counts, cuts))
