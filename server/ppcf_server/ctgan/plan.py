"""How the synthesizer splits its budget and its effort. The constants are in `tuning`."""

import math
from dataclasses import dataclass

from ppcf_fed.settings import Synthesizer
from ppcf_server.budget import SYNTHESIZER
from ppcf_server.ctgan import tuning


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
    """One run's shares of the whole budget, and the size of its generator."""

    recipe: Recipe
    encoding: float
    wide: float
    refinement: float
    copula: float
    deep: float
    trees: bool  # whether refinement may ask learned discriminators
    members: int
    components: int  # of each member
    steps: int
    dependence_price: float

    @property
    def late_steps(self) -> int:
        """The generator's steps for one round of deep discriminators."""
        return self.steps // 6


def signal_to_noise(rows: float, noise: float) -> float:
    """The patients for each unit of the noise that the whole budget buys."""
    return rows / max(noise, 2)


def make_plan(
    synthesizer: Synthesizer, rows: float, noise: float, hospitals: int, budget: float = SYNTHESIZER
) -> Plan:
    """The plan for so many noisy `rows`, whose shares add up to `budget`."""
    recipe, ratio = RECIPES[synthesizer.kind], signal_to_noise(rows, noise)
    has_wide = synthesizer.parts != "deep"
    # With few patients, most of the error is in single columns.
    encoding = tuning.at(ratio, tuning.ENCODING) if recipe.private_encoding else 0.01 * recipe.conditional
    refinement, copula = has_wide * tuning.at(ratio, tuning.REFINEMENT), has_wide * tuning.COPULA
    rest = budget - encoding - refinement - copula
    # Each deep discriminator carries its hospital's full noise, so it gets more where hospitals are large.
    beside_wide = tuning.at(ratio / math.sqrt(hospitals), tuning.DEEP)
    deep = {"wide": 0.0, "deep": rest, "both": beside_wide}[synthesizer.parts]
    return Plan(
        recipe=recipe,
        encoding=encoding,
        wide=rest - deep,
        refinement=refinement,
        copula=copula,
        deep=deep,
        trees=synthesizer.parts == "both",
        members=round(tuning.at(ratio, tuning.MEMBERS)) if has_wide else 1,
        components=round(tuning.at(ratio, tuning.COMPONENTS)),
        steps=round(tuning.at(ratio, tuning.STEPS)),
        dependence_price=tuning.at(ratio, tuning.DEPENDENCE_PRICE),
    )
