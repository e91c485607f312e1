"""The built-in synthesizers: DP-CTGAN, and the baselines that leave parts of it out."""
