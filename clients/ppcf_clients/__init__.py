"""A hospital: the only party that holds patient rows."""
