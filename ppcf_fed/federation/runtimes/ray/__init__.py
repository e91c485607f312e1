"""Hospitals and runs on Ray."""
