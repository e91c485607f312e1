"""Reproductions of the two papers. Nothing here is private, and nothing here writes a release."""
