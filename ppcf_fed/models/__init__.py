"""Encodings and models, with no knowledge of who trains them."""
