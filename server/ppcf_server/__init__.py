"""The coordinator: it sees only private sums and weights."""
