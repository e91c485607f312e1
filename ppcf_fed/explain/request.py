"""What one request asks for, beyond its patients."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError

from ppcf_fed.data.readers.cells import fold, parse_cells
from ppcf_fed.data.schema import MAX_CATEGORIES, MAX_COLUMNS, Category, Column, Schema
from ppcf_fed.errors import InputError, suggest
from ppcf_fed.frozen import Frozen, Record
from ppcf_fed.policy import MAX_K, USUAL_CONFIDENCE, Confidence, Dice, Margin, Method, Policy
from ppcf_fed.release.model import Manifest

USUAL_K = 4
MOST_FAULTS = 1_000  # describing each would take more time and memory than an answer does
NO_END = 1e18

_Few = Field(max_length=MAX_COLUMNS)


class Limits(Frozen):
    """What any client may ask for. It can narrow the schema's rules, and never widen them."""

    k: Annotated[int, Field(ge=1, le=MAX_K)] | None = Field(None, description="How many answers to look for")
    fixed: Annotated[list[str], _Few] = Field([], description="Columns that this patient cannot change")
    ranges: Annotated[dict[str, Annotated[list[Any], Field(max_length=MAX_CATEGORIES)]], _Few] = Field(
        {}, description="By column, where answers must lie: [lowest, highest], either null, or categories"
    )
    max_changes: Annotated[int, Field(ge=1, le=MAX_COLUMNS)] = Field(
        MAX_COLUMNS, description="The most columns that an answer may change"
    )
    weights: Annotated[dict[str, Annotated[float, Field(ge=0.001, le=1000)]], _Few] = Field(
        {}, description="By column, how hard a change is for this patient. The usual is 1"
    )
    margin: Margin = Field(0.0, description="How far past the threshold each answer's risk must be")
    confidence: Confidence | None = Field(
        None, description="The chance that an answer must have of holding after retraining. 0: the nearest"
    )


class _Asked(Limits):
    method: Method | None = None
    dice: Dice | None = None


class Request(Frozen):
    """A request that fits the schema and the policy, with columns by position."""

    k: int = USUAL_K
    method: str = "search"
    dice: Dice = Dice()
    fixed: list[int] = Field([])
    ranges: dict[int, list[float]] = Field({})  # the two ends, or the categories' codes
    max_changes: int = MAX_COLUMNS
    weights: dict[int, float] = Field({})
    margin: float = 0.0
    confidence: float = USUAL_CONFIDENCE

    def is_fragile(self, confidence: Any) -> Any:
        """Whether an answer is less sure than was asked for or, where nothing was, than is usual."""
        return confidence < (self.confidence or USUAL_CONFIDENCE) - 1e-9


def read_request(asked: Mapping[str, Any], manifest: Manifest, policy: Policy) -> Request:
    given = checked(_Asked, asked)
    if given.dice and given.method not in (None, "dice"):
        raise InputError(
            f"dice: the {given.method} method does not use these settings. Remove one or the other."
        )
    schema, margin = manifest.table_schema, max(given.margin, policy.margin)
    if given.k and given.k > policy.max_k:
        raise InputError(f"k: this provider gives at most {policy.max_k} answers. Ask for fewer.")
    if policy.hide_risk and given.margin > policy.margin:
        raise InputError("margin: this provider hides the risk, which a margin would show. Remove it.")
    if policy.hide_risk and given.confidence not in (None, 0, policy.confidence):
        raise InputError(
            f"confidence: this provider hides the risk, which a choice of confidence would show. "
            f"Give {policy.confidence:g} or 0."
        )
    room = 1 - manifest.threshold if schema.wanted_decision else manifest.threshold
    if margin >= room:
        raise InputError(
            f"margin: no risk is {margin:g} past the threshold of {manifest.threshold:g}. "
            f"Give less than {room:g}."
        )
    ranges = _by_column("ranges", given.ranges, schema)
    return Request(
        k=given.k or min(USUAL_K, policy.max_k),
        method=given.method or ("dice" if given.dice else policy.method),
        dice=given.dice or policy.dice,
        fixed=[_column("fixed", name, schema) for name in given.fixed],
        ranges={c: _range(schema.names[c], schema.specs[c], values) for c, values in ranges.items()},
        max_changes=given.max_changes,
        weights=_by_column("weights", given.weights, schema),
        margin=margin,
        confidence=policy.confidence if given.confidence is None else given.confidence,
    )


def checked(kind: type[Record], arguments: Mapping[str, Any], *, strict: bool = False) -> Record:
    """A record from a caller's arguments, where None means the default."""
    try:
        return kind.model_validate({k: v for k, v in arguments.items() if v is not None}, strict=strict)
    except ValidationError as error:
        if error.error_count() > MOST_FAULTS:
            raise InputError(
                f"There are over {MOST_FAULTS:,} faults. Check the keys and their types."
            ) from None
        from ppcf_fed.data.documents import Document  # a good request need not wait for YAML

        raise InputError(*(Document("").describe(kind, fault) for fault in error.errors()[:20])) from None


def _column(key: str, name: str, schema: Schema) -> int:
    for column in schema.predictors:
        if fold(schema.names[column]) == fold(name):
            return column
    raise InputError(f"{key}: there is no column {name[:60]!r}. {suggest(name, schema.predictor_columns)}")


def _by_column(key: str, by_name: Mapping[str, Any], schema: Schema) -> dict[int, Any]:
    found = {}
    for name, value in by_name.items():
        if (column := _column(key, name, schema)) in found:
            raise InputError(f"{key}: the column {schema.names[column]!r} appears twice. Remove one.")
        found[column] = value
    return found


def _range(name: str, spec: Column, values: list[Any]) -> list[float]:
    if isinstance(spec, Category):
        # Built anew, so that no setting of the column turns a misspelling into a blank or another category.
        listed = Category.model_construct(categories=spec.categories, missing=True)
        codes, faults = parse_cells(list(map(str, values)), listed, decimal_comma=False)
        if faults:
            raise InputError(f"ranges.{name}: {next(iter(faults.values()))}")
        if not values or np.isnan(codes).any():
            raise InputError(f"ranges.{name}: list at least one category, and no blank.")
        return codes.tolist()
    try:
        ends = zip(values, (-NO_END, NO_END), strict=True)
        low, high = (unlimited if end in (None, "") else float(end) for end, unlimited in ends)
        if low <= high:
            return [min(max(end, -NO_END), NO_END) for end in (low, high)]
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"ranges.{name}: give two numbers, the lowest and then the highest.")
