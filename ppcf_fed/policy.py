"""The operator's terms: what a provider tells those who ask."""

from typing import Annotated, Literal

from pydantic import Field

from ppcf_fed.frozen import Frozen

MAX_K = 100

Method = Literal["search", "wachter", "dice", "moc", "nearest"]
Margin = Annotated[float, Field(ge=0, lt=1)]  # how far past the threshold an answer's risk must be


class Policy(Frozen):
    method: Method = "search"
    max_k: Annotated[int, Field(ge=1, le=MAX_K)] = MAX_K
    margin: Margin = 0.0  # the least; a request may ask for more
    hide_risk: bool = False
    both_outcomes: bool = False  # also tell those with the wanted outcome what would lose it
