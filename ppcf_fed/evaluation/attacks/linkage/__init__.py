"""The linkage attack."""
