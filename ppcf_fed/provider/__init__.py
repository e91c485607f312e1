"""The explanation provider: it holds a release, and nothing else."""
