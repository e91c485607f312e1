"""One run's description, and reading it from a file."""

from ppcf_fed.scenario.loading import BUNDLED, Variant, load_scenario, load_variants
from ppcf_fed.scenario.model import ByColumn, Scenario, Training

__all__ = ["BUNDLED", "ByColumn", "Scenario", "Training", "Variant", "load_scenario", "load_variants"]
