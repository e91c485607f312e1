"""Judging a release on real rows: metrics, attacks and reports. None of it is private."""
