"""How a scenario's release is served, and the attacks that probe it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ppcf_fed.data.schema import Category, Name, Schema
from ppcf_fed.errors import suggest
from ppcf_fed.policy import MAX_K, Policy
from ppcf_fed.settings import Section

MOST_ANSWERS = 50_000  # to one thief

K = Annotated[int, Field(ge=1, le=MAX_K)]
Listed = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
Some = Field(min_length=1)


class Explanations(Section, Policy):
    source: Literal["synthetic", "real", "real-noised"] = "synthetic"
    noise: Annotated[float, Field(gt=0, le=1)] = 0.1  # of `real-noised`
    model: Literal["released", "overfitted"] = "released"
    query_budget: Annotated[int, Field(ge=10)] | None = None

    @property
    def baseline(self) -> bool:
        """Whether the attacks meet real rows, or a model fitted to them, in place of the release."""
        return self.source != "synthetic" or self.model != "released"

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.model_fields})


MembershipVariant = Literal[
    "shadow", "thesis", "likelihood", "distance", "distance-shadow", "density", "tables", "echo"
]


class Membership(Section):
    variants: Annotated[tuple[MembershipVariant, ...], Listed, Some] | None = None
    queries: Annotated[int, Field(ge=30, le=100_000)] = 3_000
    k: K = 10
    shadows: Annotated[int, Field(ge=2, le=256)] = 6


class Linkage(Section):
    variants: Annotated[tuple[Literal["singling-out", "inference"], ...], Listed, Some] | None = None
    queries: Annotated[int, Field(ge=10, le=100_000)] = 1_000
    k: K = 4
    hidden: Name | None = None  # by default, each column in turn


class Property(Section):
    variants: Annotated[tuple[Literal["cohort", "hospital", "hospital-sums"], ...], Listed, Some] | None = (
        None
    )
    column: Name | None = None
    category: Name | None = None
    shadows: Annotated[int, Field(ge=8, le=1_000)] = 16

    def subject(self, schema: Schema) -> tuple[str, str]:
        """The column and category whose share is guessed. By default, the positive outcome."""
        column = self.column or schema.target
        known = {name: spec for name, spec in schema.columns.items() if isinstance(spec, Category)}
        if column not in known:
            raise ValueError(
                f"attacks.property.column: {column!r} is not a column of categories. {suggest(column, known)}"
            )
        categories = known[column].categories
        category = self.category or (schema.positive if column == schema.target else categories[0])
        if category not in categories:
            raise ValueError(
                f"attacks.property.category: {column} has no {category!r}. {suggest(category, categories)}"
            )
        return column, category


ExtractionVariant = Literal["labels", "ordinary", "dual", "clamping", "boundary", "boundary-risk"]


class Extraction(Section):
    variants: Annotated[tuple[ExtractionVariant, ...], Listed, Some] | None = None
    queries: Annotated[int, Field(ge=10, le=5_000)] = 400
    k: K = 4

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.queries * self.k > MOST_ANSWERS:
            raise ValueError(f"queries times k is over {MOST_ANSWERS:,}. Lower one")
        return self


class Audit(Section):
    canaries: Annotated[int, Field(ge=10, le=2_000)] = 150  # in each run
    shadows: Annotated[int, Field(ge=1, le=100)] = 8


def by_name(attacks: Any) -> Any:
    """A name, or a list of names and mappings, as one mapping."""
    if isinstance(attacks, str):
        attacks = [name.strip() for name in attacks.split(",")]
    if not isinstance(attacks, list | tuple):
        return attacks
    entries = (entry if isinstance(entry, dict) else {str(entry): None} for entry in attacks)
    return {name: settings for entry in entries for name, settings in entry.items()}


def _unless_named() -> Any:
    """A name with no value asks for an attack, so one that is not asked for is left out when written."""
    return Field(default=None, exclude_if=lambda attack: attack is None)


class Attacks(Section):
    over: Literal["process", "http"] = "process"
    membership: Membership | None = _unless_named()
    linkage: Linkage | None = _unless_named()
    property: Property | None = _unless_named()
    extraction: Extraction | None = _unless_named()
    audit: Audit | None = _unless_named()

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone_is_default(cls, keys: Any) -> Any:
        if not isinstance(keys := by_name(keys), dict):
            return keys
        switches = {"none": {}, "true": {}, "yes": {}, "false": None, "no": None}  # type: ignore[var-annotated]
        return {k: v if k == "over" else switches.get(str(v).lower(), v) for k, v in keys.items()}

    def names(self) -> list[str]:
        return [name for name, attack in self if isinstance(attack, Section)]

    def check(self, schema: Schema, explanations: Explanations) -> None:
        """That the attacks fit the rest of the scenario."""
        if self.over == "http" and explanations.baseline:
            raise ValueError("attacks.over: a baseline is never served over HTTP. Use `process`")
        if self.property:
            self.property.subject(schema)
        hidden, known = self.linkage.hidden if self.linkage else None, schema.predictor_columns
        if hidden and hidden not in known:
            raise ValueError(f"attacks.linkage.hidden: answers have no {hidden!r}. {suggest(hidden, known)}")
