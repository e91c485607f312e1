"""The audit of ε."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from ppcf_fed.data.schema import Category as Category
from ppcf_fed.data.schema import Name as Name
from ppcf_fed.data.schema import Schema as Schema
from ppcf_fed.errors import suggest as suggest
from ppcf_fed.evaluation.attacks.audit.report import finding
from ppcf_fed.evaluation.attacks.keys import K as K
from ppcf_fed.evaluation.attacks.keys import Variants as Variants
from ppcf_fed.plugins.attacks import Finding
from ppcf_fed.settings import Section

if TYPE_CHECKING:
    from ppcf_fed.evaluation.attacks.stage import Stage


class Audit(Section):
    """Is the stated ε true?"""

    canaries: Annotated[int, Field(ge=10, le=2_000)] = 150
    """How many rows enter each run by coin flip."""
    shadows: Annotated[int, Field(ge=1, le=100)] = 8
    """How many runs are trained with canaries."""

    def run(self, stage: "Stage") -> Finding:
        from ppcf_fed.evaluation.attacks.audit.game import play  # slow to import

        return finding(play(stage, self))
