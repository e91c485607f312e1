"""The contracts that every plug-in must meet. Each check raises an `AssertionError` that says what failed."""

from ppcf_fed.testing.attacks import check_attack
from ppcf_fed.testing.explainers import check_explainer
from ppcf_fed.testing.training import check_classifier, check_synthesizer

__all__ = ["check_attack", "check_classifier", "check_explainer", "check_synthesizer"]
