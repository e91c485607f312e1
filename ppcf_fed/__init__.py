"""Counterfactual explanations from federated, differentially private synthetic data."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Flower reads these when it is imported, and calls home without them.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")

if TYPE_CHECKING:
    from ppcf_fed.adapting import adapt
    from ppcf_fed.api import evaluate, fit
    from ppcf_fed.data.drafting.draft import init
    from ppcf_fed.errors import InputError
    from ppcf_fed.evaluation.attacks.direct import attack
    from ppcf_fed.provider import Explainer, load
    from ppcf_fed.running import run
    from ppcf_fed.simulation.checking import check

__all__ = ["Explainer", "InputError", "adapt", "attack", "check", "evaluate", "fit", "init", "load", "run"]

# Imported on first use, so that explaining a decision never waits for torch or Flower.
_HOMES = {
    "Explainer": "provider",
    "InputError": "errors",
    "adapt": "adapting",
    "attack": "evaluation.attacks.direct",
    "check": "simulation.checking",
    "evaluate": "api",
    "fit": "api",
    "init": "data.drafting.draft",
    "load": "provider",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
