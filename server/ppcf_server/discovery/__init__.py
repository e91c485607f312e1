"""Finding rules that nobody declared: synthetic rows propose them, and noisy counts of breaches decide."""
