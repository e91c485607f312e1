"""Privacy tests of a simulated release. Each gets only what its adversary would have."""
