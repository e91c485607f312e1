"""What the HTTP interface takes and gives, and its description for one release."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, GetPydanticSchema
from pydantic_core.core_schema import custom_error_schema

from ppcf_fed.data.readers.cells import plausible
from ppcf_fed.data.schema import Category, Column, Schema
from ppcf_fed.explain.records import Explanation
from ppcf_fed.explain.request import Limits
from ppcf_fed.frozen import Frozen
from ppcf_fed.policy import Policy
from ppcf_fed.serving.consultations import FOLLOW_UPS

MAX_BYTES = 8_000_000
MAX_SECONDS_TO_ARRIVE = 60
MAX_PATIENTS = 1_000
MAX_PATIENTS_FOR_SLOW_METHODS = 10
MAX_FIELDS = 1_000  # of one patient; those that the schema does not name are ignored

_NOT_A_CELL = "Input should be a number, a text of up to 1,000 characters, or null"
Cell = Annotated[
    Annotated[str, Field(max_length=1_000)] | int | float | bool | None,
    # One fault, in place of one for each type.
    GetPydanticSchema(
        lambda kind, build: custom_error_schema(build(kind), "cell", custom_error_message=_NOT_A_CELL)
    ),
]


class Patients(Frozen):
    patients: Annotated[
        list[Annotated[dict[str, Cell], Field(max_length=MAX_FIELDS)]],
        Field(max_length=MAX_PATIENTS, fail_fast=True),
    ]


class Question(Patients, Limits):
    words: bool = Field(False, description="Also give each explanation in plain words")
    consultation: Annotated[str, Field(min_length=16, max_length=100)] | None = Field(
        None,
        description="A secret that the client draws at random. Under it, one patient may be asked about "
        f"{FOLLOW_UPS} more times with other `fixed` columns, at no cost to the key's budget",
    )


class Prediction(Frozen):
    """A number also has its `prediction`, and each of three or more classes its chance, as `p_CLASS`."""

    model_config = ConfigDict(extra="allow")

    row: int
    risk: float | None
    decision: int


class Source(Frozen):
    release: str = Field(description="The release's id")
    model: str | None = Field(None, description="The SHA-256 of the operator's own model, if that decides")
    notice: str | None = Field(None, description="That such a model is outside the promise of privacy")


class Predictions(Source):
    results: list[Prediction]


class ChangeInWords(Frozen):
    column: str
    before: str
    after: str
    follows: bool = Field(description="Whether this is a consequence of the other changes")


class OptionInWords(Frozen):
    condition: str
    changes: list[ChangeInWords]
    risk: str | None
    confidence: str | None
    cautions: list[str]


class InWords(Frozen):
    inputs: dict[str, str]
    doubts: list[str] = Field(description="Values that count as others, or that break a rule")
    decision: str
    favourable: bool = Field(description="Whether it is the wanted decision. Its options are then warnings")
    score: str
    risk: str | None
    close_call: str | None
    blanks: str | None
    factors_heading: str
    factors: list[str]
    options_heading: str
    about_confidence: str | None
    options: list[OptionInWords]
    reason: str | None
    promise: str = Field(description="The release's promise of privacy")


class Explanations(Source):
    threshold: float | None = Field(description="The risk from which the decision is 1, unless it is hidden")
    results: list[Explanation]
    words: list[InWords] | None = None


class Problem(Frozen):
    detail: str
    fields: dict[str, str] | None = Field(
        None, description="With `words` and one patient: by column, what to tell that patient"
    )


def most_patients(policy: Policy) -> int:
    return MAX_PATIENTS if policy.method == "search" else MAX_PATIENTS_FOR_SLOW_METHODS


def request_body(kind: type[Patients], schema: Schema, policy: Policy) -> dict[str, Any]:
    """OpenAPI's description of a body, with the release's own columns."""
    columns, body = schema.predictor_columns, kind.model_json_schema()
    keys = body["properties"]
    keys["patients"]["items"] = {
        "type": "object",
        "properties": {name: _value(spec) for name, spec in columns.items()},
        "required": [name for name, spec in columns.items() if not (spec.missing or spec.derived)],
    }
    if kind is Question:
        keys["patients"]["maxItems"] = most_patients(policy)
        keys["k"]["anyOf"][0]["maximum"] = policy.max_k
        if policy.hide_risk:
            keys["confidence"]["anyOf"][0]["enum"] = sorted({0, policy.confidence})
            keys["margin"]["maximum"] = policy.margin
        keys["fixed"]["items"] = keys["weights"]["propertyNames"] = {"type": "string", "enum": list(columns)}
        keys["ranges"] |= {
            "properties": {n: _range(s) for n, s in columns.items()},
            "additionalProperties": False,
        }
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}}


def _value(spec: Column) -> dict[str, Any]:
    value: dict[str, Any]
    if isinstance(spec, Category):
        is_open = spec.other is not None or spec.prefixes is not None
        value = {"type": "string", "examples" if is_open else "enum": list(spec.categories)}
    elif spec.date:
        value = {"type": "string", "format": "date"}
    else:
        value = {"type": "number", "description": spec.unit or ""}
        if spec.outside == "error":
            value |= {"minimum": spec.range[0], "maximum": spec.range[1]}
            value |= {"enum": list(spec.listed)} if spec.listed else {}
        elif spec.outside == "clip":
            value |= dict(zip(("minimum", "maximum"), plausible(spec), strict=True))
    value = {"anyOf": [value, {"type": "null"}]} if spec.missing or spec.derived else value
    return value | ({"title": spec.label} if spec.label else {})


def _range(spec: Column) -> dict[str, Any]:
    if isinstance(spec, Category):
        return {"type": "array", "minItems": 1, "items": {"type": "string", "enum": list(spec.categories)}}
    return {"type": "array", "minItems": 2, "maxItems": 2, "items": {"type": ["number", "null"]}}
