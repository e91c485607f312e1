"""How a scenario's release is served, and the attacks that probe it."""

from typing import Literal

from ppcf_fed.policy import Policy
from ppcf_fed.scenario.section import Section


class Explanations(Section, Policy):
    source: Literal["synthetic"] = "synthetic"


class Attacks(Section):
    pass
