"""Helping a user to a scenario: drafting one privately from a table, and checking one."""
