"""The property attack."""
