"""Typed messages between the server and the hospitals, and the grids that carry them."""
