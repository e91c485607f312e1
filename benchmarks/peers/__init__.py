"""The competing tools, each run centrally with the whole ε for its one task."""
