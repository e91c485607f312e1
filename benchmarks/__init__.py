"""Benchmarks. docs/benchmarks.md says how to run each, and has the current figures."""
