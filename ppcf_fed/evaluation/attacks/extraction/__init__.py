"""The extraction attack."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from ppcf_fed.data.schema import Category as Category
from ppcf_fed.data.schema import Name as Name
from ppcf_fed.data.schema import Schema as Schema
from ppcf_fed.errors import suggest as suggest
from ppcf_fed.evaluation.attacks.extraction.report import finding
from ppcf_fed.evaluation.attacks.keys import K, Variants, require_answers
from ppcf_fed.plugins.attacks import Finding
from ppcf_fed.settings import Section

if TYPE_CHECKING:
    from ppcf_fed.evaluation.attacks.stage import Stage

MOST_ANSWERS = 50_000  # to one thief


class Extraction(Section):
    """Can the model be copied?"""

    variants: (
        Variants[Literal["labels", "ordinary", "dual", "clamping", "boundary", "boundary-risk"]] | None
    ) = None
    """The variants to run. By default, all."""
    queries: Annotated[int, Field(ge=10, le=5_000)] = 400
    """The most patients that the adversary asks about."""
    k: K = 4

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.queries * self.k > MOST_ANSWERS:
            raise ValueError(f"queries times k is over {MOST_ANSWERS:,}. Lower one")
        return self

    def check(self, schema: Schema) -> None:
        require_answers(schema)

    def run(self, stage: "Stage") -> Finding:
        from ppcf_fed.evaluation.attacks.extraction.game import play  # slow to import

        return finding(play(stage, self))
