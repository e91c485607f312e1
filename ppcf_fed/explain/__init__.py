"""Counterfactual explanations from a release."""
