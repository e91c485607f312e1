"""What an attack is, and what it is given. The built-in attacks are written against the same interface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike
    from pandas import DataFrame

    from ppcf_fed.data.schema import Schema


@dataclass(frozen=True)
class Finding:
    """What an attack found.

    Args:
        figures: Go to metrics.json. Single numbers and texts also go to sweep.csv and the report.
        verdict: One sentence with no figure in it, so that a sweep can group the runs that it fits.
        evidence: The figures that support it, in a few words.
        leaked: Whether patients got out. None if the attack is not about patients, or could not tell.
        refuted: Whether the stated ε was shown to be false.
    """

    figures: Mapping[str, Any]
    verdict: str
    evidence: str = ""
    leaked: bool | None = None
    refuted: bool = False


class Client(Protocol):
    """One adversary's access to a provider. A query is one patient, and `queries` counts them."""

    queries: int

    def affordable(self, queries: int) -> int:
        """How many of these further queries the provider allows. Asking for more raises an error."""

    def predict(self, patients: "DataFrame") -> "DataFrame":
        """Each patient's `decision` and `risk`, which is NaN where the provider hides it."""

    def explain(self, patients: "DataFrame", k: int = 4, **limits: Any) -> "DataFrame":
        """As a release's `explain`: up to k `counterfactuals` each, and all else that an answer tells."""

    def sample(self, n: int) -> "DataFrame":
        """Synthetic rows. The release is public, so they cost no query."""


class Stage(Protocol):
    """The release under attack, and the truth by which the guesses are scored."""

    @property
    def schema(self) -> "Schema":
        """The table's public facts."""

    @property
    def members(self) -> "DataFrame":
        """The patients who were trained on, shuffled."""

    @property
    def outsiders(self) -> "DataFrame":
        """Others from the same population, shuffled."""

    def random(self, purpose: str) -> "np.random.Generator":
        """A generator that follows from the scenario's seed and the `purpose`."""

    def client(self, queries: int | None = None) -> Client:
        """A new adversary, who may ask so many queries, or as many as the provider allows."""

    def shadows(self, tables: "Sequence[DataFrame]") -> Sequence[Client]:
        """Train on each table as the release was trained, and give a client of each result."""

    def judge(self, members: "ArrayLike", outsiders: "ArrayLike") -> Finding:
        """Hold scores of membership, higher for a likely member, against chance and the ledger's limit."""


class Attack(Protocol):
    """A class whose arguments are the attack's keys in a scenario.

    It may also have `check(schema)`, which raises a `ValueError` before any training if they do not fit.

    Example:
        @dataclass
        class Confidence:
            rows: int = 500

            def run(self, stage):
                client = stage.client()
                each = client.affordable(2 * self.rows) // 2
                answers = (client.predict(rows.head(each)) for rows in (stage.members, stage.outsiders))
                return stage.judge(*((told.risk.fillna(0.5) - 0.5).abs() for told in answers))
    """

    def run(self, stage: Stage) -> Finding:
        """Play the attack and score it."""
