"""The linkage attack."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from ppcf_fed.data.schema import Category as Category
from ppcf_fed.data.schema import Name, Schema
from ppcf_fed.errors import suggest
from ppcf_fed.evaluation.attacks.keys import K, Variants, require_answers
from ppcf_fed.evaluation.attacks.linkage.report import finding
from ppcf_fed.plugins.attacks import Finding
from ppcf_fed.settings import Section

if TYPE_CHECKING:
    from ppcf_fed.evaluation.attacks.stage import Stage


class Linkage(Section):
    """Whose row is this answer?"""

    variants: Variants[Literal["singling-out", "inference"]] | None = None
    """The variants to run. By default, all."""
    queries: Annotated[int, Field(ge=10, le=100_000)] = 1_000
    """The most patients that the adversary asks about."""
    k: K = 4
    hidden: Name | None = None
    """The column that `inference` must find out. By default, each in turn."""

    def check(self, schema: Schema) -> None:
        require_answers(schema)
        if self.hidden and self.hidden not in (known := schema.predictor_columns):
            raise ValueError(f"hidden: answers have no {self.hidden!r}. {suggest(self.hidden, known)}")

    def run(self, stage: "Stage") -> Finding:
        from ppcf_fed.evaluation.attacks.linkage.game import play  # slow to import

        return finding(play(stage, self))
