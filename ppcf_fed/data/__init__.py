"""Schemas and tables: their public facts, reading them, and drafting a schema privately."""
