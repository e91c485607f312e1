"""What a patient is asked for, and what they are told about what they entered.

The reader's own messages are for whoever keeps a file or a schema, so these are worded from the column.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ppcf_fed.data.readers.cells import fold, is_blank, parse_cells, quantity, thousands_mark
from ppcf_fed.data.readers.dates import readings
from ppcf_fed.data.schema import Category, Column, Number, Schema
from ppcf_fed.frozen import Floats

A_DATE = "a date with the year first, like 1980-12-31"
UNCOVERED = " If yours is right as it is, the model does not cover it: tell your clinician."


class Field(NamedTuple):
    """How the form asks for one column."""

    name: str
    label: str
    unit: str | None
    required: bool
    hint: str  # in an empty field
    choices: tuple[str, ...]
    typed: bool  # otherwise only the choices may be given
    keypad: bool  # a phone's keypad has no letters and no minus
    mutable: bool


def fields(schema: Schema) -> Iterator[Field]:
    """The form's fields. A column that follows from others is not asked for, unless its rule was learned."""
    for name, spec in schema.predictor_columns.items():
        if spec.derived and not (spec.lookup and spec.lookup.learned):
            continue
        number, choices = spec if isinstance(spec, Number) else None, _choices(spec)
        typed = spec.prefixes is not None if isinstance(spec, Category) else spec.outside != "error"
        typed = typed or not choices
        yield Field(
            name=name,
            label=schema.title(name),
            unit=number.unit if number and not number.date else None,
            required=not (spec.missing or spec.derived),
            hint=_hint(spec, typed=typed),
            choices=choices,
            typed=typed,
            keypad=bool(number and not number.date and number.range[0] >= 0),
            mutable=spec.mutable,
        )


def faults(schema: Schema, entered: Mapping[str, object]) -> dict[str, str]:
    """By column, how to put right a patient whom the reader refused."""
    found = {}
    for name, spec, text in _texts(schema, entered):
        unclear = (
            isinstance(spec, Number) and spec.date and len(set(readings(fold(text), spec.date_order))) > 1
        )
        if not spec.derived and (unclear or _refuses(spec, text)):
            problem = f"“{text[:40]}” cannot be used." if text else "This is needed."
            found[name] = f"{problem} Give {_wanted(spec, text)}{', or leave it empty' * spec.missing}."
            found[name] += UNCOVERED * _is_beyond(spec, text)
    return found


def doubts(schema: Schema, entered: Mapping[str, object], patient: Floats) -> list[str]:
    """Where the schema let pass what may be a slip: a value that counts as another, or a broken rule."""
    codes = schema.codes(patient[None])
    found = [
        f"For {schema.title(name)} you gave “{text[:40]}”, which counts as {counted}. Check that it is right."
        for name, spec, text in _texts(schema, entered)
        if text and (counted := _counted(spec, text, patient[[schema.names.index(name)]]))
    ]
    for rule, broken in zip(schema.rulebook.rules, schema.rulebook.broken(codes)[0], strict=True):
        if broken and set(rule.columns) <= set(schema.predictors):  # the patient's outcome is only a stand-in
            names = ", ".join(schema.title(schema.names[column]) for column in rule.columns)
            found.append(f"These details do not fit together: {names}. Check that they are right.")
    return list(dict.fromkeys(found))


def _texts(schema: Schema, entered: Mapping[str, object]) -> Iterator[tuple[str, Column, str]]:
    for name, spec in schema.predictor_columns.items():
        if name in entered:
            yield name, spec, "" if entered[name] is None else str(entered[name]).strip()


def _counted(spec: Column, text: str, value: Floats) -> str | None:
    """What a text counts as, if that is not what it says."""
    if math.isnan(own := value.item()):
        return None if is_blank(text, spec) else "not known"
    if isinstance(spec, Category):
        category = spec.categories[int(own)]
        return f"“{category}”" if category == spec.other and fold(text) != fold(category) else None
    if spec.holds(value).item():
        return None
    return f"{spec.values(spec.codes(value)).item():.15g} {spec.unit or ''}".strip()


def _choices(spec: Column) -> tuple[str, ...]:
    if isinstance(spec, Category):
        return spec.categories
    return () if spec.date else tuple(f"{value:.15g}" for value in spec.listed or ())


def _hint(spec: Column, *, typed: bool) -> str:
    if spec.derived:
        return "Work it out for me"
    if not typed:
        return "Not known" if spec.missing else "Choose"
    if isinstance(spec, Category):
        hint = "a code or a name"
    else:
        hint = "YYYY-MM-DD" if spec.date else "usually " * (spec.outside == "clip") + _span(spec)
    return hint + ", if known" * spec.missing


def _wanted(spec: Column, text: str) -> str:
    if isinstance(spec, Category):
        return (
            "one of the choices"
            if spec.prefixes is None
            else "the code in your record, or one of the choices"
        )
    if spec.date:
        return f"{A_DATE}, for {'an age' if spec.date == 'age' else 'a year'} from {_span(spec)}"
    if (number := quantity(text)) and thousands_mark(number.digits) == ",":
        return f"a number from {_span(spec)} with no comma, and a point before any decimals"
    if spec.listed and spec.outside == "error":
        return "one of the choices"
    usually = ", usually" * (spec.outside == "clip")
    return f"a number{usually} from {_span(spec)} {spec.unit or ''}".strip()


def _is_beyond(spec: Column, text: str) -> bool:
    """Whether a value is outside the range but could be true, so that a patient might give a false one."""
    if isinstance(spec, Category):
        return False
    return _refuses(spec, text) and not _refuses(spec.model_copy(update={"outside": "clip"}), text)


def _refuses(spec: Column, text: str) -> bool:
    return bool(parse_cells([text], spec, decimal_comma=False, typed=False)[1])


def _span(spec: Number) -> str:
    return "{:.15g} to {:.15g}".format(*spec.range)
