"""Intervals for any statistic of the synthetic rows, from the release alone."""
