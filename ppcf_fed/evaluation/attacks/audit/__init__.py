"""The audit attack."""
