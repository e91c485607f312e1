"""Splits a table among hospitals, runs the parties, and referees the result on real rows."""

from ppcf_fed.claim import claim_parties

claim_parties()
