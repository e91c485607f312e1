"""The operator's terms: what a provider tells those who ask."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ppcf_fed.frozen import Frozen

MAX_K = 100

Method = Literal["search", "wachter", "dice", "moc", "nearest"]
Margin = Annotated[float, Field(ge=0, lt=1)]  # how far past the threshold an answer's risk must be
Weight = Annotated[float, Field(ge=0, le=1000)]


class Dice(Frozen):
    """Which of dice-ml's methods `dice` runs. The weights are those of its gradient method."""

    variant: Literal["random", "genetic", "kdtree", "gradient"] | None = None
    proximity_weight: Weight | None = None
    diversity_weight: Weight | None = None

    @model_validator(mode="after")
    def _weights_have_a_use(self) -> Self:
        if self.weights and self.variant not in (None, "gradient"):
            raise ValueError("only the gradient variant takes weights. Remove them, or the variant")
        return self

    @property
    def weights(self) -> dict[str, float]:
        return self.model_dump(exclude={"variant"}, exclude_none=True)

    @property
    def chosen(self) -> str:
        return self.variant or ("gradient" if self.weights else "random")


class Policy(Frozen):
    method: Method = "search"
    dice: Dice = Dice()
    max_k: Annotated[int, Field(ge=1, le=MAX_K)] = MAX_K
    margin: Margin = 0.0  # the least; a request may ask for more
    hide_risk: bool = False
    both_outcomes: bool = False  # also tell those with the wanted outcome what would lose it
