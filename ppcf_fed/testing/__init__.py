"""The contracts that every plug-in must meet. Each check raises an `AssertionError` that says what failed."""

from ppcf_fed.testing.training import check_classifier, check_synthesizer

__all__ = ["check_classifier", "check_synthesizer"]
