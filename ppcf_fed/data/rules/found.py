"""A rule that nobody declared, as a release stores it."""

from typing import Annotated

from pydantic import Field

from ppcf_fed.data.schema import ExpressionText, Lookup, Name
from ppcf_fed.frozen import Frozen, added


class Found(Frozen):
    """Either a `rule`, or a `column` with its `formula` or `lookup`. Each is written as in a schema.

    Unlike a declared one, a formula or lookup leaves a blank as it is, and says nothing where it gives one.
    """

    words: str
    rule: ExpressionText | None = added(None)
    column: Name | None = added(None)
    formula: ExpressionText | None = added(None)
    lookup: Lookup | None = added(None)
    tolerance: Annotated[float, Field(ge=0)] = added(0.0)  # for inputs that were rounded afterwards
