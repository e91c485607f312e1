"""Keys that several attacks have."""

from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field

from ppcf_fed.data.schema import Schema
from ppcf_fed.policy import MAX_K

Variant = TypeVar("Variant")

K = Annotated[int, Field(ge=1, le=MAX_K, description="The counterfactuals that a query asks for.")]
Variants = Annotated[
    tuple[Variant, ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
    Field(min_length=1),
]


def require_answers(schema: Schema) -> None:
    """For an attack on a model's answers."""
    if schema.target is None:
        raise ValueError("without a target there are no answers to attack. Use membership, property or audit")
