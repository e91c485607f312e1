"""Dissanayake and Dutta, on model extraction from one-sided counterfactuals."""
