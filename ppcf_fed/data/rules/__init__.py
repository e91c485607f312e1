"""What every row keeps to: formulas, lookups and rules, whether declared or found."""
