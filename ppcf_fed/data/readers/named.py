"""What stands where a table's path could: a frame, or a hospital's export with its mapping."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from ppcf_fed.data.readers.mapping import Mappings
from ppcf_fed.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class NamedFrame:
    frame: "pd.DataFrame"
    name: str  # what messages call it

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        """Tells frames apart, and shows no patient."""
        return f"<frame {self.name} at {id(self.frame):#x}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a sweep copies its scenario for each run, and nothing writes to the frame


@dataclass(frozen=True)
class Export:
    """One hospital's table. It is read through its mapping, and refused if it is miscoded."""

    table: Path | NamedFrame
    columns: Mappings
    attended: bool = False  # whether an administrator is there to answer a refusal

    def __str__(self) -> str:
        return str(self.table)


Table = Path | NamedFrame | Export


def is_frame(value: object) -> bool:
    """Whoever holds a frame has imported pandas, and nobody else should wait for it."""
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def as_table(table: Any, name: str) -> Table:
    """A caller's frame or path. A frame is called `name` in messages."""
    if is_frame(table):
        return NamedFrame(table, name)
    if isinstance(table, NamedFrame | Export):
        return table
    if isinstance(table, str | Path):
        return Path(table).expanduser()
    raise InputError(f"{name}: expected a pandas DataFrame or a file's path, not {type(table).__name__}.")


def _or_a_frame(table: Any, as_path: ValidatorFunctionWrapHandler) -> Any:
    return table if isinstance(table, NamedFrame) else as_path(table)


if TYPE_CHECKING:
    TableKey = Path | NamedFrame
else:  # a file can hold only a path, so that is all that editors are told of
    TableKey = Annotated[Path, WrapValidator(_or_a_frame), PlainSerializer(str, return_type=str)]
