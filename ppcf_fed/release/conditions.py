"""What `where` asks of synthetic rows: a category, or a range of a number."""

import math
from typing import Any

from ppcf_fed.data.readers.cells import parse_cells
from ppcf_fed.data.schema import Number, Schema
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.models.generator import Condition


def read_condition(schema: Schema, name: str, wanted: object) -> tuple[int, Condition]:
    """The column, and the code or the range of codes that is wanted of it."""
    if name not in schema.columns:
        raise InputError(f"where: {name!r} is not a column. {suggest(name, schema.columns)}")
    column, spec = schema.names.index(name), schema.columns[name]
    if isinstance(spec, Number):
        return column, _range_of_codes(spec, name, wanted)
    values, faults = parse_cells([str(wanted)], spec, decimal_comma=False)
    if faults:
        raise InputError(f"where, column {name!r}: {faults[0]}")
    return column, int(spec.codes(values)[0])


def _range_of_codes(spec: Number, name: str, wanted: object) -> tuple[int, int]:
    """From `"65:80"`, `(65, 80)` or one number. Both ends are included, and a missing one is open."""
    ends = wanted.split(":") if isinstance(wanted, str) else wanted
    ends = list(ends) if isinstance(ends, list | tuple) else [ends]
    try:
        low, high = ends * 2 if len(ends) == 1 and ends[0] not in (None, "") else ends
        first, last = spec.codes_within(_end(low, -math.inf), _end(high, math.inf))
    except (ArithmeticError, TypeError, ValueError):
        advice = "Give the lowest and the highest value, as in 65:80"
        raise InputError(f"where, column {name!r}: {wanted!r} is not a range. {advice}.") from None
    if first > last:
        advice = f"Put the lowest first, and stay within {spec.range[0]:.15g} to {spec.range[1]:.15g}"
        raise InputError(f"where, column {name!r}: no value lies in {wanted!r}. {advice}.")
    return first, last


def _end(given: Any, otherwise: float) -> float:
    if math.isnan(end := otherwise if given is None or given == "" else float(given)):
        raise ValueError("not a number")
    return end
