"""What a method of explanation implements, and what it is given to search."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppcf_fed.frozen import Floats, Ints

if TYPE_CHECKING:
    from ppcf_fed.data.schema import Schema


class SearchSpace(Protocol):
    """Some patients under one request: where each may go, and which rows would do.

    A row has one whole-number *code* for each column of the schema, the target included. A category's code
    is its position in the list, a number's is its count of steps from the lowest value, and a blank's is
    one past the last. Rows come with their *owners*: for each, the position of its patient in `start`.

    Attributes:
        schema: The columns. `schema.rows(codes)` gives the values of codes.
        k: How many answers a patient has asked for.
        start: One row for each patient: their own, moved into any range that the request sets.
        low: By patient and column, the lowest code to which a value may be changed.
        high: And the highest. It is under `low` where the value may not be changed.
        population: Private synthetic rows. There are no real ones.
    """

    schema: "Schema"
    k: int
    start: Ints
    low: Ints
    high: Ints
    population: Ints

    def project(self, owners: Ints, rows: Ints) -> Ints:
        """The nearest rows in which every change is allowed."""

    def wins(self, owners: Ints, rows: Ints) -> NDArray[np.bool_]:
        """Which rows get the wanted decision, as surely as was asked, once all that follows is added."""

    def lead(self, owners: Ints, rows: Ints) -> Floats:
        """By how much each row wins, in log-odds. It is negative for one that does not."""

    def distance(self, owners: Ints, rows: Ints) -> Floats:
        """How far each row is from its patient."""


class ExplanationMethod(Protocol):
    """Proposes rows. They are then checked, rid of idle changes and ranked, so any may be wrong.

    It is made with no arguments. It gets one patient at a time, unless it sets `batched = True`.

    Example:
        class Borrow:
            def propose(self, space):
                owners = np.zeros(200, int)
                return owners, space.project(owners, space.population[:200])
    """

    def propose(self, space: SearchSpace) -> tuple[ArrayLike, ArrayLike]:
        """The owners and the rows of any number of candidates."""
