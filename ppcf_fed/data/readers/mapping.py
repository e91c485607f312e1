"""From one hospital's headings, codes and units to the shared schema's. Each cell is mapped by itself."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from ppcf_fed.data.readers.cells import Identifier, parse_cells, spelling
from ppcf_fed.data.readers.sheet import Body, Cells, Sheet, loosely
from ppcf_fed.data.schema import MAX_CATEGORIES, MAX_COLUMNS, Category, Column, Name, Number
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Floats, Frozen

TO_FILL_IN = "FILL IN"  # in a suggestion, where only the hospital can know

Code = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]


class Mapped(Frozen):
    """How one hospital's export writes a column of the schema."""

    heading: Name | None = Field(None, alias="from")
    """The column's heading in the export."""
    values: dict[Code, Name | None] = Field({}, max_length=10 * MAX_CATEGORIES)
    """What each code means: a category, a number in the export's unit, or null for a blank."""
    scale: Annotated[float, Field(ge=1e-6, le=1e6)] = 1
    """What the export's number is multiplied by, to be in the schema's unit."""
    offset: Annotated[float, Field(ge=-1e6, le=1e6)] = 0
    """What is added after that."""
    unit: Name | None = None
    """The export's unit, if its cells name it, as in `1.1 mg/dL`."""
    recorded: bool = True
    """False for a column that the hospital does not record. It is then blank for every patient."""
    checked: bool = False
    """States that the column is right, although it looks like other codes or another unit."""

    @model_validator(mode="before")
    @classmethod
    def _has_keys(cls, keys: Any) -> Any:
        if keys is None or isinstance(keys, str):
            raise ValueError(
                "write a heading as {from: KREA}, and a column that is absent as {recorded: false}"
            )
        if isinstance(keys, dict) and keys.get("scale") == TO_FILL_IN:
            raise ValueError(f"replace {TO_FILL_IN} by the factor from the export's unit to the schema's")
        return keys

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if TO_FILL_IN in (self.heading, *self.values.values()):
            raise ValueError(f"replace {TO_FILL_IN} by what the export's code book says")
        if not self.recorded and (self.heading or self.values or self.converts):
            raise ValueError("a column with `recorded: false` has nothing to map. Remove one or the other")
        return self

    @model_validator(mode="after")
    def _has_one_meaning_for_each_code(self) -> Self:
        meanings = self._by_spelling()
        for code, meaning in self.values.items():
            # Letters are exempt, as `m` and `M` may be two codes.
            if not isinstance(key := spelling(code), str) and meanings[key] != meaning:
                raise ValueError(f"values: {code!r} means both {meaning!r} and {meanings[key]!r}. Remove one")
        return self

    @property
    def converts(self) -> bool:
        return (self.scale, self.offset, self.unit) != (1, 0, None)

    def _by_spelling(self) -> dict[object, str | None]:
        return {spelling(code): meaning for code, meaning in self.values.items()}

    def recoded(self, cells: Cells) -> Cells:
        """The cells with each listed code replaced. A statistical file's label or its number counts."""
        if not self.values:
            return cells
        meanings: dict[object, str | None] = self._by_spelling() | self.values
        texts, numbers = list(cells.texts), None if cells.numbers is None else cells.numbers.copy()
        for at, text in enumerate(texts):
            labelled = (
                [] if numbers is None else [spelling(f"{numbers[at]:.15g}")] * (not np.isnan(numbers[at]))
            )
            if found := [key for key in (text.strip(), spelling(text), *labelled) if key in meanings]:
                texts[at] = meanings[found[0]] or ""
                if numbers is not None:
                    numbers[at] = np.nan
        return Cells(texts, cells.which, numbers)

    def parse(self, cells: Cells, column: Column | Identifier, **how: Any) -> tuple[Floats, dict[int, str]]:
        """As `parse_cells`, with numbers in the schema's unit."""
        if not self.converts:
            return parse_cells(cells.texts, column, numbers=cells.numbers, **how)
        assert isinstance(column, Number)
        own, faults = parse_cells(cells.texts, self._in_own_unit(column), numbers=cells.numbers, **how)
        read = np.flatnonzero(~np.isnan(own))
        converted = (own[read] * self.scale + self.offset).round(column.places)
        # A blank's code, such as 999, is the export's own number and not the result of a conversion.
        target, texts = column.model_copy(update={"blanks": ()}), [f"{value:.15g}" for value in converted]
        own[read], outside = parse_cells(texts, target, numbers=converted, **how | {"typed": False})
        return own, faults | {
            int(read[at]): f"{cells.texts[read[at]][:60]!r} is converted, and {fault}"
            for at, fault in outside.items()
        }

    def _in_own_unit(self, column: Number) -> Number:
        """The column as the export has it. Its range only tells what a cell such as 1,234 means."""
        low, high = ((end - self.offset) / self.scale for end in column.range)
        places = int(np.clip(column.places + round(math.log10(self.scale)), 0, 12))
        kept = {key: getattr(column, key) for key in ("missing", "text", "blanks")}
        return Number.model_construct(
            range=(low, high), decimals=places, outside="clip", unit=self.unit, **kept
        )


Mappings = Annotated[dict[Name, Mapped], Field(max_length=MAX_COLUMNS + 1)]


@dataclass(frozen=True, kw_only=True)
class MappedSheet(Sheet):
    """A hospital's export under the schema's headings and codes. `Mapped.parse` converts its numbers."""

    own: Sheet
    mapping: Mappings
    attended: bool


def mapped(own: Sheet, mapping: Mappings, wanted: Collection[str], *, attended: bool) -> MappedSheet:
    """Each mapped column follows the export's own, of which those that it replaces lose their heading."""
    places, faults = dict[str, int](), []
    for name, entry in mapping.items():
        found = [at for at, text in enumerate(own.names) if loosely(text) == loosely(entry.heading or name)]
        found = [at for at in found if own.names[at].strip() == (entry.heading or name)] or found
        if entry.recorded and len(found) == 1:
            places[name] = found[0]
        elif entry.recorded and (found or entry.heading):
            remedy = "Remove all but one." if found else suggest(str(entry.heading), filter(None, own.names))
            fault = f"appears {len(found)} times" if found else "is not there"
            column = f"{entry.heading or name!r}, from which {name!r} is mapped"
            faults.append(f"{own.header_place}: {column}, {fault}. {remedy}")
    if faults:
        raise InputError(*faults)
    replaced = set(map(loosely, mapping))
    replaced |= {loosely(own.names[at]) for at in places.values()} - set(map(loosely, wanted))
    names = ["" if loosely(text) in replaced else text for text in own.names] + list(places)
    sources = [*range(len(own.names)), *places.values()]

    def read(positions: list[int], required: list[int] | None) -> Body:
        # A blank may be a code of the export's, so a column that is mapped may hold one.
        filled = required and [sources[at] for at in required if "" not in entry_at(at).values]
        body = own.read(sorted({sources[at] for at in positions}), filled)
        return body._replace(cells={at: entry_at(at).recoded(body.cells[sources[at]]) for at in positions})

    def entry_at(position: int) -> Mapped:
        return mapping.get(names[position], Mapped())

    return MappedSheet(
        own.source, names, own.header_place, read, own.separator, own=own, mapping=mapping, attended=attended
    )


def mapping_faults(mapping: Mappings, columns: Mapping[str, Column | Identifier]) -> Iterator[str]:
    """What a mapping says that the schema does not allow."""
    known = {name.strip(): column for name, column in columns.items()}
    for name, entry in mapping.items():
        if (column := known.get(name)) is None:
            yield f"columns: {name!r} is neither in the schema nor the patient's id. {suggest(name, known)}"
        elif isinstance(column, Identifier):
            if entry != Mapped.model_validate({"from": entry.heading}):
                yield f"columns.{name}: the patient's id takes only `from`. Remove the rest."
        elif entry.converts and (isinstance(column, Category) or column.date):
            yield f"columns.{name}: only a measurement has a `scale`, an `offset` or a `unit`. Use `values`."
        elif not (entry.recorded or column.missing or column.derived):
            yield f"columns.{name}: the schema allows no blank here. Give the column `missing: true`."
        elif isinstance(column, Category):
            spelled = set(map(spelling, names := declared(column)))
            for meaning in dict.fromkeys(filter(None, entry.values.values())):
                if spelling(meaning) not in spelled:
                    yield f"columns.{name}.values: {meaning!r} is not a category. {suggest(meaning, names)}"


def declared(column: Category) -> tuple[str, ...]:
    """Its categories, without the one that `skip_unknown_outcomes` adds for rows to be left out."""
    return tuple(name for name in column.categories if name != "\0")
