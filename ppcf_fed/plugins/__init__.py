"""The seams at which other people's synthesizers, classifiers, explainers and attacks join.

See docs/plugins.md.
"""

from ppcf_fed.plugins.attacks import Attack, Client, Finding, Stage
from ppcf_fed.plugins.explainers import ExplanationMethod, SearchSpace
from ppcf_fed.plugins.registry import register
from ppcf_fed.plugins.training import Classifier, Marginal, NoisyGradient, Oracle, RiskModel, Synthesizer

__all__ = [
    "Attack",
    "Classifier",
    "Client",
    "ExplanationMethod",
    "Finding",
    "Marginal",
    "NoisyGradient",
    "Oracle",
    "RiskModel",
    "SearchSpace",
    "Stage",
    "Synthesizer",
    "register",
]
