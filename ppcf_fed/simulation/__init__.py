"""Splits a table among hospitals, runs the parties, and referees the result on real rows."""
