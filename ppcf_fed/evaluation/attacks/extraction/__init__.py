"""The extraction attack."""
