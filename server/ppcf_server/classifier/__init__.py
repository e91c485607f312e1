"""The built-in classifier."""
