"""The membership attack."""

from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import Field

from ppcf_fed.data.schema import Category as Category
from ppcf_fed.data.schema import Name as Name
from ppcf_fed.data.schema import Schema as Schema
from ppcf_fed.errors import suggest as suggest
from ppcf_fed.evaluation.attacks.findings import membership_finding
from ppcf_fed.evaluation.attacks.keys import K, Variants
from ppcf_fed.plugins.attacks import Finding
from ppcf_fed.settings import Section

if TYPE_CHECKING:
    from ppcf_fed.evaluation.attacks.stage import Stage

Variant = Literal[
    "shadow",
    "thesis",
    "likelihood",
    "confidence",
    "factors",
    "distance",
    "distance-shadow",
    "density",
    "tables",
    "echo",
]
OF_ROWS: tuple[Variant, ...] = ("density", "tables")


class Membership(Section):
    """Was this patient trained on?"""

    variants: Variants[Variant] | None = None
    """The variants to run. By default, all that apply."""
    queries: Annotated[int, Field(ge=30, le=100_000)] = 3_000
    """The most patients that the adversary asks about."""
    k: K = 10
    shadows: Annotated[int, Field(ge=2, le=256)] = 6
    """How many models the adversary trains, each on half of the candidates."""

    def chosen(self, schema: Schema) -> tuple[str, ...]:
        """Without a target there are only the synthetic rows to attack."""
        return tuple(self.variants or (get_args(Variant) if schema.target else OF_ROWS))

    def check(self, schema: Schema) -> None:
        if not schema.target and not set(self.chosen(schema)) <= set(OF_ROWS):
            raise ValueError(
                f"variants: without a target, only {' and '.join(OF_ROWS)} apply. Remove the others"
            )

    def run(self, stage: "Stage") -> Finding:
        from ppcf_fed.evaluation.attacks.membership.game import play  # slow to import

        return membership_finding(play(stage, self))
