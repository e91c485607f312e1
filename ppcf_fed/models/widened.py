"""A generator that was trained without the derived columns, as one of whole rows."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from ppcf_fed.data.schema import Codes
from ppcf_fed.frozen import Floats, Frozen
from ppcf_fed.models.encoding import Cells, Encoding
from ppcf_fed.models.generator import Condition, Generator
from ppcf_fed.models.pool import Pool


class Widened(Frozen):
    """Its rows have 0 in each derived column, until the rules work that out."""

    inner: Annotated[Generator | Pool, Field(union_mode="left_to_right")]
    derived: dict[int, Cells]  # by column: how the values are spread once they are worked out

    @cached_property
    def _places(self) -> dict[int, int]:
        """Where `inner` has each free column."""
        free = (c for c in range(len(self.inner.encoding) + len(self.derived)) if c not in self.derived)
        return {column: place for place, column in enumerate(free)}

    @cached_property
    def encoding(self) -> Encoding:
        """The cells of every column."""
        cells = dict(zip(self._places, self.inner.encoding, strict=True)) | self.derived
        return tuple(cells[column] for column in range(len(cells)))

    def given(self, conditions: Mapping[int, Condition]) -> "Widened":
        """The generator of rows that meet conditions on free columns."""
        inner = self.inner.given({self._places[column]: wanted for column, wanted in conditions.items()})
        return Widened(inner=inner, derived=self.derived)

    def sample(self, count: int, generator: np.random.Generator) -> Codes:
        """Rows of codes."""
        codes = np.zeros((count, len(self.encoding)), np.int64, order="F")
        codes[:, list(self._places)] = self.inner.sample(count, generator)
        return codes

    def log_affinity(self, codes: Codes, columns: list[int]) -> Floats:
        """That of the free columns, to which the derived ones add nothing."""
        places = [self._places[column] for column in columns if column in self._places]
        return self.inner.log_affinity(codes[:, list(self._places)], places)
