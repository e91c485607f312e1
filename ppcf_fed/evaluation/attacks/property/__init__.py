"""The property attack."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from ppcf_fed.data.schema import Category, Name, Schema
from ppcf_fed.errors import suggest
from ppcf_fed.evaluation.attacks.keys import K as K
from ppcf_fed.evaluation.attacks.keys import Variants
from ppcf_fed.evaluation.attacks.property.report import finding
from ppcf_fed.plugins.attacks import Finding
from ppcf_fed.settings import Section

if TYPE_CHECKING:
    from ppcf_fed.evaluation.attacks.stage import Stage


class Property(Section):
    """Does the cohort, or this hospital, have many patients of a kind?"""

    variants: Variants[Literal["cohort", "hospital", "hospital-sums"]] | None = None
    """The variants to run. By default, all."""
    column: Name | None = None
    """The column of categories that defines the kind. By default, the target, or else the first."""
    category: Name | None = None
    """The kind's category. By default, the positive outcome, or else the column's first."""
    shadows: Annotated[int, Field(ge=8, le=1_000)] = 16
    """How many runs are trained with the property planted."""

    def subject(self, schema: Schema) -> tuple[str, str]:
        """The column and category whose share is guessed. By default, the positive outcome."""
        known = {name: spec for name, spec in schema.columns.items() if isinstance(spec, Category)}
        column = self.column or (schema.target if schema.target in known else next(iter(known), None))
        if column is None:
            raise ValueError("the schema has no column of categories to define a kind of patient")
        if column not in known:
            raise ValueError(f"column: {column!r} is not a column of categories. {suggest(column, known)}")
        categories = known[column].categories
        category = self.category or (schema.positives if column == schema.target else categories)[0]
        if category not in categories:
            raise ValueError(f"category: {column} has no {category!r}. {suggest(category, categories)}")
        return column, category

    def check(self, schema: Schema) -> None:
        self.subject(schema)

    def run(self, stage: "Stage") -> Finding:
        from ppcf_fed.evaluation.attacks.property.game import play  # slow to import

        return finding(play(stage, self))
