"""How the budget and the effort are split.

It all follows from the *precision*: the noisy number of patients over the noise that the whole budget
buys. That is public or already private, so nobody has to tune anything on real rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from ppcf_fed.settings import Synthesizer
from ppcf_server.budget import SYNTHESIZER


@dataclass(frozen=True)
class Recipe:
    """What sets the synthesizers apart. Each baseline is `dp-ctgan` with parts left out."""

    private_encoding: bool = False
    conditional: bool = False
    wasserstein: bool = False


RECIPES = {
    "dp-ctgan": Recipe(private_encoding=True, conditional=True),
    "dp-cgan": Recipe(conditional=True),
    "dp-gan": Recipe(),
    "dp-wgan": Recipe(wasserstein=True),
}


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    # Shares of the budget. They add up to `SYNTHESIZER`.
    encoding: float
    wide: float
    deep: float
    # The generator's size and steps: finer tables take more of both to fit.
    components: int
    steps: int
    dependence_price: float  # in log-likelihood, for each nat that a component tells of its columns

    @property
    def late_steps(self) -> int:
        """The generator's steps for one round of deep discriminators."""
        return self.steps // 6


def make_plan(synthesizer: Synthesizer, rows: float, noise: float, hospitals: int) -> Plan:
    recipe, precision = RECIPES[synthesizer.kind], rows / max(noise, 2)
    # With few patients, most of the error is in single columns.
    encoding = _between(precision, {150: 0.34, 1_000: 0.25, 10_000: 0.15})
    if not recipe.private_encoding:
        encoding = 0.01 * recipe.conditional
    rest = SYNTHESIZER - encoding
    # Each deep discriminator carries its hospital's full noise, so it gets more where hospitals are large.
    earned = _between(precision / math.sqrt(hospitals), {1_000: 0.01, 10_000: 0.02})
    deep = {"wide": 0.0, "deep": rest, "both": earned}[synthesizer.parts]
    return Plan(
        recipe=recipe,
        encoding=encoding,
        wide=rest - deep,
        deep=deep,
        components=32 * round(_between(precision, {1_000: 3, 15_000: 8})),
        steps=round(_between(precision, {1_000: 240, 15_000: 520})),
        dependence_price=_between(precision, {150: 25, 1_000: 90}),
    )


def _between(precision: float, points: dict[int, float]) -> float:
    return float(np.interp(math.log(precision), np.log(list(points)), list(points.values())))
