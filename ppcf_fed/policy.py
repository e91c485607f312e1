"""The operator's terms: what a provider tells those who ask."""

from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ppcf_fed.frozen import Frozen, added
from ppcf_fed.plugins.registry import require

MAX_K = 100
USUAL_CONFIDENCE = 0.9

Method = Annotated[str, AfterValidator(partial(require, "explainers"))]
Confidence = Annotated[float, Field(ge=0, lt=1)]
Margin = Annotated[float, Field(ge=0, lt=1)]  # how far past the threshold an answer's risk must be
Weight = Annotated[float, Field(ge=0, le=1000)]


class Dice(Frozen):
    """Which of dice-ml's methods `dice` runs. The weights are those of its gradient method."""

    variant: Literal["random", "genetic", "kdtree", "gradient"] | None = None
    """By default `random`, or `gradient` if a weight is given."""
    proximity_weight: Weight | None = None
    """How much the gradient method cares that answers are near."""
    diversity_weight: Weight | None = None
    """How much the gradient method cares that answers differ."""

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
    """How explanations are found, and what they tell."""

    method: Method = "search"
    """`search`, `wachter`, `dice`, `moc`, `nearest`, or the name of an installed plug-in."""
    dice: Dice = Dice()
    """The settings of the `dice` method."""
    max_k: Annotated[int, Field(ge=1, le=MAX_K)] = MAX_K
    """The most answers for one patient."""
    confidence: Confidence = added(USUAL_CONFIDENCE)
    """The chance that an answer must have of holding after retraining, unless a request gives another."""
    margin: Margin = 0.0
    """How far past the threshold each answer's risk must be. A request may ask for more."""
    hide_risk: bool = False
    """Give decisions only: no risk, confidence or factors."""
    both_outcomes: bool = False
    """Also tell those with the wanted outcome what would lose it."""
