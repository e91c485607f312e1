"""What a table's file gives, whatever its format: a header, and the texts below it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppcf_fed.data.readers.cells import fold
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Floats

MAX_LINES_ABOVE_HEADER = 50
FAULTS_SHOWN = 10  # of one column, or of lines that cannot be split
MAX_FIELDS = 20_000
MAX_ROWS = 20_000_000
MAX_CELLS = 200_000_000  # in the columns that are read


class Cells(NamedTuple):
    """A column's texts, each to be interpreted once, and which of them each row holds."""

    texts: Sequence[str]
    which: NDArray[np.integer]
    numbers: Floats | None = None  # of those texts that are plainly one or label one, if the file has them


def distinct_cells(texts: Iterable[str]) -> Cells:
    """The cells of a column that is given as one text a row."""
    positions: dict[str, int] = {}
    which = np.array([positions.setdefault(text, len(positions)) for text in texts], np.int32)
    return Cells(list(positions), which)


def cell_text(cell: object) -> str:
    """A cell of a workbook or a statistical file, with the digits that its program shows."""
    return f"{cell:.15g}" if isinstance(cell, float) else "" if cell is None else str(cell)


class Body(NamedTuple):
    """The rows below a header."""

    cells: dict[int, Cells]  # by position in the header
    size: int
    place: Callable[[int], str]  # of a row, as its author would count
    broken: Mapping[int, str] = {}  # the fault of each row whose cells cannot be trusted
    unread: str | None = None  # the fault that ended the reading early

    @property
    def faults(self) -> list[str]:
        """The first faults of the file's form."""
        faults = [self.broken[row] for row in sorted(self.broken)[:FAULTS_SHOWN]]
        if len(self.broken) > FAULTS_SHOWN:
            faults[-1] += f" Another {len(self.broken) - FAULTS_SHOWN:,} could not be read."
        return faults + ([self.unread] if self.unread else [])


@dataclass(frozen=True)
class Sheet:
    """A table whose header has been found."""

    source: str
    names: list[str]
    header_place: str
    # The cells at some positions, given those of them that may hold no blank. Given None in place of
    # those, no row is doubted for being longer than others.
    read: Callable[[list[int], list[int] | None], Body]
    separator: str | None = None  # only where numbers were typed as text


def loosely(heading: str) -> str:
    return re.sub(r"[ _.-]+", " ", fold(heading))


class HeaderSearch:
    """Finds the first row that shows most of the `wanted` columns, or without them, the fullest row of words.

    Where the header will be `published`, a patient's row must never pass for it because one cell is a wanted
    word. It must then be far fuller than any row above it, as a header is below a title.
    """

    def __init__(self, source: str, wanted: Iterable[str] | None, *, published: bool) -> None:
        self._source, self._names, self.published = source, list(wanted or ()), published
        self._any = wanted is None
        self._wanted = set(map(loosely, self._names))
        self._seen: list[str] = []
        self.enough = MAX_FIELDS if self._any else len(self._wanted)

    def candidates(self, rows: Iterable[list[str]]) -> Iterator[tuple[int, list[str]]]:
        """Each of the first rows, after the number of wanted columns that it shows."""
        fullest = 1
        for row in islice(rows, MAX_LINES_ABOVE_HEADER + 1):
            if len(row) > MAX_FIELDS:
                raise InputError(f"{self._source}: over {MAX_FIELDS:,} columns. Remove the unused ones.")
            filled = [name for name in row if name.strip()]
            names = [] if self.published and len(filled) <= 1.5 * fullest else filled
            fullest = max(fullest, len(filled))
            self._seen += names[: 500 - len(self._seen)]
            if self._any:
                yield len(names) * all(any(map(str.isalpha, name)) for name in names), row
            else:
                yield len(self._wanted.intersection(map(loosely, names))), row

    def failure(self) -> InputError:
        if len(self._names) == 1:
            near = suggest(self._names[0], (name[:200] for name in self._seen))
            remedy = (
                near if near.endswith("?") else "Name a column of its header, and remove any rows above that."
            )
            return InputError(f"{self._source}: there is no column {self._names[0]!r}. {remedy}")
        names = ", ".join(islice(self._names, 12)) + (", ..." if len(self._names) > 12 else "")
        return InputError(f"{self._source}: no header row. Start with a line that names {names}.")


def require_size(source: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"{source}: over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Use fewer.")
