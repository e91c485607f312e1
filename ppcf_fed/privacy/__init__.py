"""The privacy core: what a reply costs, the ledger that pays for it, the noise, and secure aggregation."""
