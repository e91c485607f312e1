"""The same apps at real hospitals: each party's folder, and Flower between them."""

from ppcf_fed.claim import claim_parties

claim_parties()
