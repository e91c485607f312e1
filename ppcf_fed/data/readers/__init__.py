"""Reading what users write: YAML documents and tables."""
