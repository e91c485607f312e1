"""The mapping that would make a hospital's export fit the schema, as far as its headings and cells tell."""

from collections.abc import Collection, Mapping
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import yaml

from ppcf_fed.data.readers.cells import (
    Identifier,
    fold,
    is_blank,
    parse_cells,
    plausible,
    quantity,
    slip_for,
    spelling,
    unit_key,
)
from ppcf_fed.data.readers.ids import named_ids, words
from ppcf_fed.data.readers.mapping import TO_FILL_IN, Mapped, MappedSheet, declared
from ppcf_fed.data.readers.miscoding import MOST_CODES, stray_numbers
from ppcf_fed.data.readers.sheet import Cells, loosely
from ppcf_fed.data.readers.units import Unit, conversions, measure
from ppcf_fed.data.schema import Category, Column, Number

ROWS_TRIED = 1_000
MOST_SPARE = 200  # columns of the export that are tried in the place of an absent one
ALIKE = 0.7  # of two headings, as difflib measures it
_POWERS = [Unit("", 10.0**power) for power in (1, -1, 2, -2, 3, -3)]
# Other words for a category, the first of which are the schema's. The digits of sex are ISO 5218's.
_SAME = [
    ("male m", "1 man men männlich h homme hombre"),
    ("female f", "2 w woman women weiblich femme mujer"),
    ("yes y true 1", "1 y yes true j ja oui si sí"),
    ("no n false 0", "0 n no false nein non"),
    ("former", "ex ex-smoker past quit"),
]

Entry = dict[str, Any]


def hints(
    sheet: MappedSheet, columns: Mapping[str, Column | Identifier], doubted: Collection[str]
) -> list[str]:
    """Lines to paste, for the absent and the `doubted` columns. None if there is nothing to suggest."""
    own, known = sheet.own, {name.strip(): column for name, column in columns.items()}
    entries = {name: sheet.mapping.get(name, Mapped()) for name in known}
    headings = {loosely(text): at for at, text in enumerate(own.names) if text.strip()}
    places = {name: headings.get(loosely(entry.heading or name)) for name, entry in entries.items()}
    absent = {
        name: column
        for name, column in known.items()
        if places[name] is None and entries[name].recorded and not getattr(column, "derived", False)
    }
    spare = [at for at in headings.values() if absent and at not in places.values()][:MOST_SPARE]
    tried = {at for name in doubted if (at := places[name]) is not None}
    cells = own.read(sorted({*spare, *tried}), None).cells if spare or tried else {}
    matched = _matches(absent, {at: (own.names[at], _first(cells[at])) for at in spare})
    found: dict[str, Entry] = {}
    for name, column in known.items():
        entry = entries[name].model_dump(exclude_defaults=True)
        if name in matched:
            entry = {"from": own.names[matched[name]].strip()} | entry
        elif name in absent:
            optional = column.missing and not isinstance(column, Identifier)
            entry = {"recorded": False} if optional else {"from": TO_FILL_IN}
        if (at := matched.get(name, places[name])) in cells and not isinstance(column, Identifier):
            entry |= _mending(name, column, cells[at], entries[name])
        if entry != entries[name].model_dump(exclude_defaults=True):
            found[name] = entry
    if not found:
        return []
    lines = [f"    {_flow({name: entry})[1:-1]}" for name, entry in found.items()]
    advice = "this mapping may fit. It is a guess, so check it against the export's code book:"
    return [f"{own.source}: {advice}", "  columns:", *lines]


def namesake(sheet: MappedSheet, name: str, columns: Mapping[str, Column | Identifier]) -> str | None:
    """A spare heading that reads like an absent column's. No cell has a say in this."""
    taken = set(map(loosely, columns))
    spare = [heading for heading in sheet.names if heading.strip() and loosely(heading) not in taken]
    return next((text for text in spare[:MOST_SPARE] if _likeness(name, columns[name], text) >= ALIKE), None)


def _flow(tree: Entry) -> str:
    return yaml.safe_dump(
        tree, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6
    ).strip()


def _first(cells: Cells) -> Cells:
    kept, which = np.unique(cells.which[:ROWS_TRIED], return_inverse=True)
    return Cells([cells.texts[at] for at in kept.tolist()], which)


def _matches(
    absent: Mapping[str, Column | Identifier], spare: dict[int, tuple[str, Cells]]
) -> dict[str, int]:
    """A spare column for each absent one: by its heading, or else as the only one whose cells fit."""
    matched: dict[str, int] = {}
    likeness = [(_likeness(name, absent[name], spare[at][0]), name, at) for name in absent for at in spare]
    for alike, name, at in sorted(likeness, reverse=True):
        if alike >= ALIKE and name not in matched and at not in matched.values():
            matched[name] = at
    fits = {
        name: [at for at in spare if at not in matched.values() and _fits(name, column, spare[at][1])]
        for name, column in absent.items()
        if name not in matched and not isinstance(column, Identifier)
    }
    only = [places[0] for places in fits.values() if len(places) == 1]
    return matched | {name: at[0] for name, at in fits.items() if len(at) == 1 and only.count(at[0]) == 1}


def _likeness(name: str, column: Column | Identifier, heading: str) -> float:
    if isinstance(column, Identifier):
        return float(bool(named_ids([heading])))
    if measure(name) and measure(heading):
        return float(measure(name) is measure(heading))
    theirs, best = words(heading[:200]), 0.0
    for ours in map(words, filter(None, [name, column.label])):
        initials = "".join(word if len(word) < 3 else word[0] for word in ours.split())
        within = set(ours.split()) <= set(theirs.split()) or (len(theirs) > 2 and ours.startswith(theirs))
        best = max(best, SequenceMatcher(None, ours, theirs).ratio(), ALIKE * (within or initials == theirs))
    return best


def _fits(name: str, column: Column, cells: Cells) -> bool:
    filled = np.array([not is_blank(text, column) for text in cells.texts], bool)
    if isinstance(column, Category):
        meanings = _codes(column, cells).values()
        return bool(1 < filled.sum() <= column.levels and TO_FILL_IN not in meanings)
    values = _numbers(cells)
    varied = len(np.unique(values)) >= min(column.levels, MOST_CODES, len(values) / 2)
    numeric = len(values) > 0.9 * filled[cells.which].sum()
    units = [known.unit for known in conversions(name, column)] or [Unit("")]
    strays = (stray_numbers(name, column, values * unit.scale + unit.offset).mean() for unit in units)
    return bool(numeric and varied and min(strays) < 0.05)


def _mending(name: str, column: Column, cells: Cells, given: Mapped) -> Entry:
    """The keys that make the cells fit."""
    left = given.recoded(cells)
    if isinstance(column, Category):
        codes = _codes(column, left)
        return {"values": given.values | codes} if codes else {}
    return {} if column.date else _conversion(name, column, _first(left), given)


def _codes(column: Category, cells: Cells) -> dict[str, str]:
    """A meaning for each undeclared code, if there are few enough to be codes."""
    listed = declared(column)
    strict = Category(categories=listed, prefixes=column.prefixes, missing=True)
    texts = [cells.texts[at].strip() for at in np.unique(cells.which).tolist()]
    texts = sorted({text for text in texts if not is_blank(text, column)})
    if len(texts) > column.levels + MOST_CODES:
        return {}
    unknown = [texts[at] for at in parse_cells(texts, strict, decimal_comma=False, lenient=True)[1]]
    if unknown and all(text.isdecimal() for text in (*texts, *listed)):
        return dict.fromkeys(texts, TO_FILL_IN)  # where 1 and 2 stand for 0 and 1, even the 1 is not theirs
    meanings = {text: _meaning(text, listed) for text in unknown}
    digits = {text: meaning for text, meaning in meanings.items() if text.isdecimal()}
    return meanings | dict.fromkeys(digits if TO_FILL_IN in digits.values() else (), TO_FILL_IN)


def _meaning(text: str, categories: tuple[str, ...]) -> str:
    for ours, theirs in _SAME:
        if str(spelling(text)) in theirs.split():
            for category in (name for name in categories if fold(name) in ours.split()):
                return category
    return slip_for(text, categories) or TO_FILL_IN


def _numbers(cells: Cells) -> Any:
    values = np.array([found.number if (found := quantity(text)) else np.nan for text in cells.texts])
    return values[cells.which][~np.isnan(values[cells.which])]


def _conversion(name: str, column: Number, cells: Cells, given: Mapped) -> Entry:
    """The unit in which the fewest values are strays, and any code for a blank that is left."""
    if not len(values := _numbers(cells)):
        return {}
    written = {found.unit for text in cells.texts if (found := quantity(text)) and found.unit}
    entry: Entry = {}
    if len(written) == 1 and unit_key(unit := written.pop()) != unit_key(column.unit or ""):
        entry["unit"] = unit
    units = [Unit("", given.scale, given.offset), *([c.unit for c in conversions(name, column)] or _POWERS)]
    strays = [stray_numbers(name, column, values * unit.scale + unit.offset).mean() for unit in units]
    fitting = [unit for unit, share in zip(units, strays, strict=True) if share < min(strays) + 0.1]
    _, scale, offset = fitting[0]
    if fitting[0] is not units[0]:
        sure = len(fitting) == 1 or fitting[0].name
        entry |= {"scale": float(f"{scale:.6g}") if sure else TO_FILL_IN}
        entry |= {"offset": float(f"{offset:.6g}")} if offset else {}
    least, most = plausible(column)
    codes, counts = np.unique(values, return_counts=True)
    wild = ((codes * scale + offset < least) | (codes * scale + offset > most)) & (
        counts > 0.05 * len(values)
    )
    if 0 < wild.sum() <= 2:
        entry["values"] = given.values | {f"{code:g}": None for code in codes[wild]}
    return entry
