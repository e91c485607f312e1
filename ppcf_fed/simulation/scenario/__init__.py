"""One run's description, and reading it from a file."""

from ppcf_fed.simulation.scenario.loading import BUNDLED, Variant, load_scenario, load_variants
from ppcf_fed.simulation.scenario.model import ByColumn, Scenario

__all__ = ["BUNDLED", "ByColumn", "Scenario", "Variant", "load_scenario", "load_variants"]
