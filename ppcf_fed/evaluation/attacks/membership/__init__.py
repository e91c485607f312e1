"""The membership attack."""
